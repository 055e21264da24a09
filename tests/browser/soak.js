// Mixed requests that overlap, with aborts, on Dawn. It fails if one fails or if memory grows:
// node --expose-gc soak.js FIXTURE [REQUESTS]

import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import Ajv from 'ajv';
import { globals } from 'webgpu';
import { load } from 'weft-llm';
import { END, agentModel, asSchema, joined, objectOf, person, tools, user } from './agent.js';
import { patched } from './page/faults.js';

const [name, requests = 1000] = process.argv.slice(2);
const [ROUNDS, CLIENTS] = [10, 12];
/** What each may grow by over the second half. The first half fills the caches. */
const SLACK = { js: 1e6, wasm: 2 ** 20, gpu: 0 };

const [memories, buffers] = [[], new Map()];
const { instantiate, Instance } = WebAssembly;
WebAssembly.instantiate = async (...args) => {
  const made = await instantiate(...args);
  memories.push((made.instance ?? made).exports.memory);
  return made;
};
WebAssembly.Instance = new Proxy(Instance, {
  construct(_, args) {
    const instance = new Instance(...args);
    memories.push(instance.exports.memory);
    return instance;
  },
});
const tracking = {
  'GPUDevice.createBuffer': (call, wanted) => {
    const buffer = call(wanted);
    buffers.set(buffer, wanted.size);
    return buffer;
  },
  'GPUBuffer.destroy'(call) {
    buffers.delete(this);
    call();
  },
};

async function measure() {
  // Finalisers run between collections.
  for (let count = 0; count < 3; count++) await setImmediate(globalThis.gc());
  const sum = (sizes) => [...sizes].reduce((total, size) => total + size, 0);
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return {
    js: heapUsed + arrayBuffers,
    wasm: sum(memories.map(({ buffer }) => buffer.byteLength)),
    gpu: sum(buffers.values()),
  };
}

let state = 1;
const below = (limit) => (state = (state * 48_271) % 2_147_483_647) % limit;
const ajv = new Ajv();
const [isPerson, isRoll] = [ajv.compile(person), ajv.compile(tools[1].function.parameters)];
const systems = ['7', '8', '9'].map((digit, index) => ({ role: 'system', content: digit.repeat(20 + 50 * index) }));
const newChat = () => [systems[below(3)], user(String(below(1e6)).repeat(1 + below(6)))];

async function soak() {
  const llm = await load(agentModel(name), { backend: 'gpu', kv: 'f32', ctx: 768 });
  const chat = (more, options) =>
    llm.chat.completions.create({ messages: newChat(), seed: below(1e6), max_tokens: 1 + below(16), ...more }, options);
  const contentOf = async (answer) => (await answer).choices[0].message.content;
  const known = systems.map((system) => ({ messages: [system, user('Hello')], temperature: 0, max_tokens: 12 }));
  const solo = [];
  for (const request of known) solo.push(await contentOf(chat(request)));
  // Random weights that begin to reason may never stop.
  const finishing = { reasoning_effort: 'none', max_tokens: 200 };
  const endless = { logit_bias: { [END]: -100 }, max_tokens: 300 };
  const read = async (stream, count) => {
    const chunks = stream[Symbol.asyncIterator]();
    for (let at = 0; at < count; at++) await chunks.next();
    return chunks;
  };

  const kinds = {
    async greedy() {
      const index = below(3);
      assert.equal((await joined(chat({ ...known[index], stream: true }))).message.content, solo[index]);
    },
    async turns() {
      const messages = newChat();
      const { message } = (await chat({ messages })).choices[0];
      await chat({ messages: [...messages, message, user('And?')], reasoning_effort: 'low' });
    },
    async logprobs() {
      const { choices } = await llm.completions.create({ prompt: String(below(1e6)), logprobs: 2, max_tokens: 6 });
      assert.ok(choices[0].logprobs.token_logprobs.every((logprob) => logprob <= 0));
    },
    async schema() {
      assert.ok(isPerson(JSON.parse(await contentOf(chat({ response_format: asSchema(person), ...finishing })))));
    },
    // A grammar that no other request has.
    async newSchema() {
      const most = below(1e6);
      const response_format = asSchema(objectOf({ n: { type: 'integer', minimum: 0, maximum: most } }));
      assert.ok(JSON.parse(await contentOf(chat({ response_format, ...finishing }))).n <= most);
    },
    async tool() {
      const settings = { tools: [tools[1]], tool_choice: 'required', parallel_tool_calls: false, ...finishing };
      const { message } = await joined(chat({ ...settings, messages: [user(String(below(1e6)))], stream: true }));
      assert.ok(isRoll(JSON.parse(message.tool_calls[0].function.arguments)));
    },
    async abortedEarly() {
      const controller = new AbortController();
      const refused = assert.rejects(chat(endless, { signal: controller.signal }), { code: 'aborted' });
      for (let turns = below(4); turns > 0; turns--) await setImmediate();
      controller.abort();
      await refused;
    },
    async abortedLate() {
      const controller = new AbortController();
      const response_format = below(2) ? { type: 'regex', regex: '[a-z]{900}' } : null;
      const stream = await chat({ ...endless, response_format, stream: true }, { signal: controller.signal });
      const chunks = await read(stream, 1 + below(5));
      controller.abort();
      await assert.rejects(chunks.next(), { code: 'aborted' });
    },
    leftEarly: async () => (await read(await chat({ ...endless, stream: true }), below(4))).return(),
    unread: () => chat({ stream: true }),
    async refused() {
      if (below(2)) await assert.rejects(chat({ messages: [user('7'.repeat(800))] }), { code: 'context_full' });
      else await assert.rejects(chat({ response_format: { type: 'regex', regex: '(' } }), { code: 'invalid_input' });
    },
  };

  const [names, counts, samples] = [Object.keys(kinds), {}, []];
  for (let round = 1; round <= ROUNDS; round++) {
    let left = requests / ROUNDS;
    const client = async () => {
      while (left-- > 0) {
        const kind = names[below(names.length)];
        counts[kind] = (counts[kind] ?? 0) + 1;
        await kinds[kind]();
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, client));
    // This waits for the streams that nobody read.
    await llm.logits([5]);
    samples.push(await measure());
    const sizes = Object.entries(samples.at(-1)).map(([place, bytes]) => `${place} ${(bytes / 1e6).toFixed(2)} MB`);
    console.log(`${name}, ${(round * requests) / ROUNDS} requests: ${sizes.join(', ')}`);
  }
  await llm.dispose();
  console.log(
    Object.entries(counts)
      .map(([kind, count]) => `${count} ${kind}`)
      .join(', '),
  );

  assert.deepEqual([memories.length, buffers.size], [2, 0], 'both wasm modules were measured, and every buffer freed');
  for (const [place, slack] of Object.entries(SLACK)) {
    const [early, late] = [samples.slice(0, ROUNDS / 2), samples.slice(ROUNDS / 2)].map((half) =>
      Math.max(...half.map((sample) => sample[place])),
    );
    assert.ok(early > 0 && late - early <= slack, `${place} memory grew from ${early} to ${late} bytes`);
  }
}

await patched(globals, tracking, soak);
