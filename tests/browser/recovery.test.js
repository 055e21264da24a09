// A lost device is replaced, on Dawn. The CPU backend gives what is expected.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { globals } from 'webgpu';
import { load } from 'weft-llm';
import { assertClose, expected, fixtures, flat, readNpy } from './fixtures.js';
import { patched } from './page/faults.js';
import { rejects } from './rejects.js';
import { logitsOf, rowsWith } from './vision.js';

/** `work` is given the model, and what it takes to destroy its device after some more submissions. */
function withLosses(name, options, work, replacements = {}) {
  const state = { devices: [], notices: [], countdown: Infinity, isDoomed: false };
  const destroy = () => state.devices.at(-1).destroy();
  const hooks = {
    'GPUAdapter.requestDevice': async (call, wanted) => state.devices[state.devices.push(await call(wanted)) - 1],
    'GPUQueue.submit'(call, buffers) {
      call(buffers);
      if (--state.countdown === 0) destroy();
    },
    ...replacements,
  };
  return patched(globals, hooks, async () => {
    const onNotice = (text) => state.notices.push(text);
    const onProgress = ({ phase }) => phase === 'load' && options.isLostInLoad && state.devices[0].destroy();
    const { isLostInLoad, ...own } = options;
    const llm = await load(`${fixtures}/${name}`, { baseline: true, kv: 'f32', onNotice, onProgress, ...own });
    assert.equal(state.devices.length, isLostInLoad ? 2 : 1);
    return work(llm, Object.assign(state, { destroy })).finally(llm.dispose);
  });
}

async function onCpu(name, work) {
  const llm = await load(`${fixtures}/${name}`, { backend: 'cpu', kv: 'f32' });
  return work(llm).finally(llm.dispose);
}

async function streamedText(llm, request, onChunk = () => {}, options = {}) {
  const pieces = [];
  for await (const { choices } of await llm.completions.create({ ...request, stream: true }, options)) {
    onChunk(pieces.push(choices[0].text));
  }
  return pieces.join('');
}

const MOVED = /^the model moves to a new device, since the GPU device was lost/;
const greedy = { temperature: 0, max_tokens: 40, logit_bias: { 2: -100 } };

for (const name of ['llama', 'qwen35']) {
  test(`${name} writes the same, whether its device is lost in the load, the prompt or the answer`, async () => {
    const request = { ...greedy, prompt: expected(name).input.slice(0, 20) };
    const other = { ...greedy, prompt: [7, 8, 9], temperature: 0.8, seed: 5, frequency_penalty: 0.5 };
    const texts = await onCpu(name, (llm) => Promise.all([request, other].map((own) => streamedText(llm, own))));
    await withLosses(name, { isLostInLoad: true }, async (llm, state) => {
      state.countdown = 1;
      const onChunk = (count) => count === 3 && state.destroy();
      assert.deepEqual(await Promise.all([streamedText(llm, request, onChunk), streamedText(llm, other)]), texts);
      assert.equal(state.devices.length, 4);
      assert.equal(state.notices.length, 3);
      for (const text of state.notices) assert.match(text, MOVED);
    });
  });
}

test('a device that is lost between the mapping of a result and its reading is named as lost', async () => {
  let onMapped = () => {};
  const replacements = {
    'GPUBuffer.getMappedRange'(call, ...range) {
      onMapped();
      return call(...range);
    },
  };
  const wanted = await onCpu('llama', (llm) => llm.logits([9]));
  const work = async (llm, state) => {
    onMapped = () => state.devices[0].destroy();
    assertClose(await llm.logits([9]), wanted[0]);
    assert.equal(state.notices.length, 1);
    assert.match(state.notices[0], MOVED);
  };
  await withLosses('llama', {}, work, replacements);
});

test('an adapter, logits, saved state, pictures and embeddings outlive a loss', async () => {
  await withLosses('qwen3', { lora: `${fixtures}/lora/first.gguf` }, async (llm, state) => {
    const input = expected('qwen3').input.slice(0, 1);
    await llm.scaleAdapter(0.5);
    state.countdown = 1;
    assertClose(await llm.logits(input), readNpy(`${fixtures}/lora/first-0.5.npy`).subarray(0, 330));
    const saved = await llm.saveState();
    state.destroy();
    assert.deepEqual(await llm.saveState(), saved);
    assert.equal(state.devices.length, 3);
  });
  await withLosses('qwen3vl', {}, async (llm, state) => {
    // The first is lost as the projector loads, and the second with the projector on it.
    state.countdown = 1;
    assertClose(await llm.logits(rowsWith()), logitsOf('qwen3vl'));
    await llm.logits([5]);
    state.countdown = 1;
    assertClose(await llm.logits(rowsWith()), logitsOf('qwen3vl'));
    assert.equal(state.devices.length, 3);
  });
  await withLosses('bert', {}, async (llm, state) => {
    const { texts, models } = expected('embeddings');
    state.countdown = 1;
    const { data } = await llm.embeddings.create({ input: texts });
    assertClose([flat(data.map(({ embedding }) => embedding))], models.bert.mean.flat());
    assert.equal(state.devices.length, 2);
  });
});

test('it gives up after three new devices in a row, or with no adapter, and a later call tries again', async () => {
  const request = { ...greedy, prompt: [9], max_tokens: 4 };
  const text = await onCpu('llama', (llm) => streamedText(llm, request));
  let hasAdapter = true;
  const replacements = { 'GPU.requestAdapter': (call, wanted) => (hasAdapter ? call(wanted) : Promise.resolve(null)) };
  const work = async (llm, state) => {
    const fatal = { onPromptProgress: state.destroy };
    await rejects(streamedText(llm, request, undefined, fatal), 'device', /lost.*3 new devices in a row/);
    assert.equal(state.devices.length, 4);
    hasAdapter = false;
    await rejects(streamedText(llm, request), 'device', /no other can be opened: no GPU adapter/);
    hasAdapter = true;
    assert.equal(await streamedText(llm, request), text);
  };
  await withLosses('llama', {}, work, replacements);
});

test('after running out of memory it says what would fit, and that does', async () => {
  const within = (limit, options) => {
    const sizes = new Map();
    const replacements = {
      'GPUDevice.createBuffer'(call, wanted) {
        const used = [...sizes.values()].reduce((sum, size) => sum + size, 0);
        if (used + wanted.size > limit) return call({ ...wanted, size: 2 ** 40 });
        const buffer = call(wanted);
        sizes.set(buffer, wanted.size);
        return buffer;
      },
      'GPUBuffer.destroy'(call) {
        sizes.delete(this);
        call();
      },
    };
    return patched(globals, replacements, async () => {
      const llm = await load(`${fixtures}/llama`, { baseline: true, onNotice() {}, ...options });
      await llm.completions.create({ prompt: [9], max_tokens: 1 }).finally(llm.dispose);
    });
  };
  const { code, message } = await within(40e6, { ctx: 500_000 }).catch((error) => error);
  const ctx = Number(/a context of (\d+) would fit \(the option ctx\)/.exec(message)?.[1]);
  assert.ok(code === 'out_of_memory' && ctx > 10_000, message);
  await within(40e6, { ctx });
  await rejects(within(40e6, { ctx: 2 * ctx + 2 }), 'out_of_memory');
  await rejects(within(100e3, {}), 'out_of_memory', /a smaller model or quantisation of up to 0 MiB would fit/);
});
