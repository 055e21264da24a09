// Requests that overlap, under Node. Kernels are slow to compile, so the soak is what takes a hybrid model to Dawn.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { globals } from 'webgpu';
import { load } from 'weft-llm';
import { END, agentModel, asSchema, joined, person, user } from './agent.js';
import { answer, fixtures, question } from './fixtures.js';
import { mockServer } from './mock-server.js';
import { patched } from './page/faults.js';
import { rejects } from './rejects.js';
import * as vision from './vision.js';

const cpu = { backend: 'cpu', kv: 'f32' };
const endless = { prompt: 'a', logit_bias: { 0: -100, [END]: -100 } };
const textOf = ({ choices }) => choices[0].message.content;

async function open(t, source, options) {
  const llm = await load(source, { onNotice() {}, ...options });
  t.after(llm.dispose);
  return llm;
}

/** A recurrent model, whose answers can outlast any test. */
const openEndless = (t, options) => open(t, `${fixtures}/rwkv7/model.gguf`, { ...cpu, ctx: 1e6, ...options });

/** Resolves, to the way to stop it, once an answer that will not end is being written. */
async function occupy(llm) {
  const chunks = (await llm.completions.create({ ...endless, stream: true }))[Symbol.asyncIterator]();
  await chunks.next();
  return () => chunks.return();
}

for (const [name, backend] of Object.entries({ llama: 'gpu', qwen35: 'cpu' })) {
  test(`on the ${backend}, eight answers of ${name} equal their solo results, beside one that is aborted`, async (t) => {
    const llm = await open(t, `${fixtures}/${name}`, { backend, baseline: backend === 'gpu', kv: 'f32' });
    const requests = Array.from({ length: 8 }, (_, index) => ({
      ...question,
      ...(index > 0 && { messages: [user(`${index} warp`.repeat(1 + (index % 3)))], max_tokens: 8 + index }),
      ...(index === 7 && { response_format: asSchema(person) }),
    }));
    let dispatches = 0;
    const counting = {
      'GPUComputePassEncoder.dispatchWorkgroups': (call, ...counts) => (dispatches++, call(...counts)),
    };
    const solo = [];
    await patched(globals, counting, async () => {
      for (const request of requests) solo.push(textOf(await llm.chat.completions.create(request)));
    });
    assert.deepEqual([solo[0], new Set(solo).size], [answer(name), 8]);

    const alone = dispatches;
    const together = await patched(globals, counting, async () => {
      const controller = new AbortController();
      const doomed = await llm.completions.create({ ...endless, stream: true }, { signal: controller.signal });
      const all = Promise.all(
        requests.map((request) => joined(llm.chat.completions.create({ ...request, stream: true }))),
      );
      const chunks = doomed[Symbol.asyncIterator]();
      for (let count = 0; count < 3; count++) await chunks.next();
      controller.abort();
      await rejects(chunks.next(), 'aborted');
      return all;
    });
    assert.deepEqual(
      together.map(({ message }) => message.content),
      solo,
    );
    if (backend === 'cpu') return;
    t.diagnostic(`${alone} dispatches one at a time, and ${dispatches - alone} together`);
    assert.ok(dispatches - alone < 0.75 * alone);
  });

  test(`with ${name}, a system prompt of 500 tokens is computed once, whether its requests overlap or not`, async (t) => {
    const llm = await open(t, agentModel(name), cpu);
    for (const [digit, isTogether] of [
      ['7', false],
      ['8', true],
    ]) {
      const system = { role: 'system', content: digit.repeat(500) };
      assert.equal((await llm.tokenize(system.content)).length, 500);
      const ask = (text) => llm.chat.completions.create({ messages: [system, user(text)], max_tokens: 4 });
      const answers = isTogether
        ? [ask('One'), ask('Two'), ask('Six')]
        : [await ask('One'), await ask('Two'), ask('Six')];
      const cached = (await Promise.all(answers)).map(({ usage }) => usage.prompt_tokens_details.cached_tokens);
      assert.ok(cached[0] < 20 && cached[1] >= 500 && cached[2] >= 500, String(cached));
    }
  });
}

test('an abort ends its own request alone, waiting or running, and frees its place', async (t) => {
  const llm = await openEndless(t, { concurrency: 2 });
  const [running, waiting] = [new AbortController(), new AbortController()];
  const stop = await occupy(llm);
  const first = llm.completions.create(endless, { signal: running.signal });
  const second = llm.completions.create(endless, { signal: waiting.signal });
  const third = llm.chat.completions.create(question);
  waiting.abort('waiting');
  await assert.rejects(second, { code: 'aborted', cause: 'waiting' });
  running.abort('running');
  await assert.rejects(first, { code: 'aborted', cause: 'running' });
  assert.equal(textOf(await third), answer('rwkv7'));
  await stop();
});

test('a stream that nobody reads holds up no other answer, and keeps its text in few chunks', async (t) => {
  const llm = await openEndless(t);
  await llm.completions.create({ ...endless, stream: true }, { signal: t.signal });
  const request = { ...endless, temperature: 1, seed: 1, max_tokens: 600 };
  const late = await llm.completions.create({ ...request, stream: true });
  const { choices } = await llm.completions.create(request);
  const texts = [];
  for await (const chunk of late) texts.push(chunk.choices[0].text);
  assert.equal(texts.join(''), choices[0].text);
  assert.ok(texts.length > 256 && texts.length < 280, `${texts.length} chunks`);
});

test("a picture's slow server holds up no other answer", async (t) => {
  const [llm, controller] = [await open(t, `${fixtures}/qwen3vl`, cpu), new AbortController()];
  const server = await mockServer({ '/slow.png': vision.bytesOf('wide.png') });
  t.after(server.close);
  const asked = new Promise((resolve) => (server.always = { stallAt: 10, then: resolve }));
  const slow = vision.questionWith(() => `${server.url}/slow.png`);
  const stalled = rejects(llm.chat.completions.create(slow, { signal: controller.signal }), 'aborted');
  await asked;
  const others = [
    llm.chat.completions.create(vision.questionWith()),
    llm.chat.completions.create(vision.questionWith()),
  ];
  assert.deepEqual((await Promise.all(others)).map(textOf), [vision.answer, vision.answer]);
  controller.abort();
  await stalled;
});

test('256 requests may wait, and the next is busy, behind an answer or behind another call', async (t) => {
  const llm = await openEndless(t, { concurrency: 1 });
  const brief = () => llm.completions.create({ prompt: 'a', max_tokens: 1 });
  for (const isBehindCall of [false, true]) {
    const stop = await occupy(llm);
    const waiting = [...(isBehindCall ? [llm.logits([5])] : []), ...Array.from({ length: 256 }, brief)];
    await rejects(brief(), 'busy', /256/);
    await rejects(llm.completions.create({ prompt: 'a', stream: true }), 'busy');
    await stop();
    await Promise.all(waiting);
  }
  await brief();
  for (const concurrency of [0, 33])
    await rejects(openEndless(t, { concurrency }), 'invalid_input', /^concurrency .*1 to 32/);
});

test('any other call waits for the answers before it, and those after it wait too, unless it is aborted', async (t) => {
  const llm = await open(t, `${fixtures}/qwen3`, cpu);
  const ask = () => llm.chat.completions.create(question).then(textOf);
  const [before, , adapted, , after] = await Promise.all([
    ask(),
    llm.loadAdapter(`${fixtures}/lora/first.gguf`),
    ask(),
    llm.removeAdapter(),
    ask(),
  ]);
  assert.deepEqual([before, after], [answer('qwen3'), answer('qwen3')]);
  assert.notEqual(adapted, before);

  const [held, controller] = [await openEndless(t), new AbortController()];
  await occupy(held);
  const [saving, behind] = [held.saveState({ signal: controller.signal }), held.chat.completions.create(question)];
  controller.abort();
  await rejects(saving, 'aborted');
  assert.equal(textOf(await behind), answer('rwkv7'));
});
