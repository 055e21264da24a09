// The wasm build on Dawn, under Node.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { create, globals } from 'webgpu';
import * as weft from 'weft-llm';
import { testFaults } from './fault-tests.js';
import { answer, assertClose, expected, fixtures, modelOf, nmse, question, readNpy } from './fixtures.js';
import { faults, patched } from './page/faults.js';
import { logitsOf, rowsWith } from './vision.js';

// Dawn crashes if this is collected.
const gpu = create([]);

async function nmseOn(model, input, reference, options) {
  const llm = await weft.load(model, { backend: 'gpu', ...options });
  assert.equal(llm.info.backend, 'gpu');
  const rows = await llm.logits(input).finally(llm.dispose);
  return nmse(
    rows.flatMap((row) => [...row]),
    readNpy(reference),
  );
}

// scripts/acceptance runs every conformance model here.
test('the recurrences that Chromium is not given match their references', async () => {
  for (const name of ['rwkv6qwen2', 'rwkv7']) {
    const error = await nmseOn(`${fixtures}/${modelOf(name)}`, expected(name).input, `${fixtures}/${name}/logits.npy`);
    assert.ok(error <= 1e-5, `${name}: ${error}`);
  }
});

// With the options of the next test, whose compiled kernels the driver can reuse.
// One row needs only the quick ones of decoding.
test('pictures, a table in its file, an adapter and an encoder match their references', async () => {
  const { texts, models } = expected('embeddings');
  const embed = async (llm) => (await llm.embeddings.create({ input: texts })).data.map(({ embedding }) => embedding);
  const first = (llm, name) => llm.logits(expected(name).input.slice(0, 1));
  const firstOf = (name) => readNpy(`${fixtures}/${name}.npy`).subarray(0, 330);
  const halved = (llm) => llm.scaleAdapter(0.5).then(() => first(llm, 'qwen3'));
  for (const [name, options, run, reference] of [
    ['qwen3vl', {}, (llm) => llm.logits(rowsWith()), logitsOf('qwen3vl')],
    ['gemma4', { tables: 'file' }, (llm) => first(llm, 'gemma4'), firstOf('gemma4/logits')],
    ['qwen3', { lora: `${fixtures}/lora/first.gguf` }, halved, firstOf('lora/first-0.5')],
    ['bert', {}, embed, models.bert.mean.flat()],
  ]) {
    const llm = await weft.load(`${fixtures}/${name}`, { baseline: true, kv: 'f32', ...options });
    assertClose(await run(llm).finally(llm.dispose), reference);
  }
});

test('a chat is the same with no optional feature, with log probabilities or without', async () => {
  const llm = await weft.load(`${fixtures}/llama`, { baseline: true, kv: 'f32' });
  for (const logprobs of [false, true]) {
    assert.equal(
      (await llm.chat.completions.create({ ...question, logprobs })).choices[0].message.content,
      answer('llama'),
    );
  }
  await llm.dispose();
  assert.ok(!('WorkerGlobalScope' in globalThis) && !globalThis.navigator?.gpu);
});

test('the cases for shards, wide grids, extremes and odd rows pass', async () => {
  for (const only of [
    'in shards',
    '65535',
    '262144 outputs',
    'extremes',
    'activations of 70000',
    'twice',
    'gather q',
  ]) {
    const { checks } = await weft.checkDevice({ only, benchmark: false });
    assert.deepEqual(
      checks.filter(({ passed, portable }) => !passed || typeof portable !== 'number'),
      [],
    );
  }
});

test('a prompt of 8,000 tokens is cut into many submissions, with few in flight', async () => {
  const seen = await faults(weft, globals, `${fixtures}/qwen2`).longPrompt(8000);
  assert.equal(seen.tokens, 8001);
  assert.ok(seen.mostInPiece * 10 <= seen.dispatches && seen.mostFlying <= 9, JSON.stringify(seen));
});

test('submissions are cut smaller while a page is visible, unless pacing is off', async (t) => {
  globalThis.document = Object.assign(new EventTarget(), { hidden: true });
  t.after(() => delete globalThis.document);
  // No time has been measured by then, so the first is always of the same size.
  const firstSubmission = async (isHiddenLater, pacing) => {
    document.hidden = !isHiddenLater;
    const llm = await weft.load(`${fixtures}/qwen2`, { backend: 'gpu', kv: 'f32', pacing });
    document.hidden = isHiddenLater;
    document.dispatchEvent(new Event('visibilitychange'));
    const sizes = [0];
    const replacements = {
      'GPUComputePassEncoder.dispatchWorkgroups': (call, ...counts) => (sizes[0]++, call(...counts)),
      'GPUQueue.submit': (call, buffers) => (sizes.unshift(0), call(buffers)),
    };
    const prompt = Array(250).fill(9);
    await patched(globals, replacements, () => llm.completions.create({ prompt, max_tokens: 1 }).finally(llm.dispose));
    return sizes.findLast((size) => size > 0);
  };
  const [visible, hidden, off] = [await firstSubmission(false), await firstSubmission(true), await firstSubmission(false, 'off')];
  assert.ok(visible < hidden && hidden === off, `${visible}, ${hidden} and ${off} dispatches`);
});

const runFault = (name, argument) => faults(weft, globals, `${fixtures}/gpt2`)[name](argument);
await testFaults(runFault, [0, 9, 22, 31, 40], gpu);
