// The package's interface, under Node on the CPU.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { cache, load, probe } from 'weft-llm';
import * as given from './fixtures.js';
import { SIZING, mockServer } from './mock-server.js';
import { rejects } from './rejects.js';

const { answer, expected, fixtures, question } = given;
const folder = (process.env.XDG_CACHE_HOME = given.temporaryFolder());
const cpu = { backend: 'cpu', kv: 'f32' };
const llm = await load(`${fixtures}/llama`, cpu);
after(() => llm.dispose());

const chat = (more, options) => llm.chat.completions.create({ ...question, ...more }, options);
const textOf = (completion) => completion.choices[0].message.content;
const endless = { max_tokens: 200, logit_bias: { 2: -100 } };

async function collect(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

async function answerOf(source, options) {
  const model = await load(source, { ...cpu, ...options });
  return model.chat.completions.create(question).then(textOf).finally(model.dispose);
}

test('a chat has the shape, text and usage that it should, streamed or not', async () => {
  const [whole, chunks] = [await chat(), await collect(chat({ stream: true, model: 'any' }))];
  assert.deepEqual(
    [whole.object, textOf(whole), whole.choices[0].finish_reason],
    ['chat.completion', answer('llama'), 'length'],
  );
  assert.equal(chunks.map((chunk) => chunk.choices[0].delta.content ?? '').join(''), answer('llama'));
  assert.deepEqual(chunks.map((chunk) => chunk.choices[0].delta.role).filter(Boolean), ['assistant']);
  assert.deepEqual(chunks.map((chunk) => chunk.choices[0].finish_reason).filter(Boolean), ['length']);
  const [{ prompt_tokens }, last] = [expected('llama'), chunks.at(-1)];
  const usage = { prompt_tokens, completion_tokens: 24, total_tokens: prompt_tokens + 24 };
  assert.deepEqual(last.usage, { ...usage, prompt_tokens_details: { cached_tokens: prompt_tokens - 1 } });
  assert.deepEqual([last.model, last.timings.prompt_n, last.timings.predicted_n], ['any', 1, 23]);
  const apart = await collect(chat({ stream: true, stream_options: { include_usage: true } }));
  assert.deepEqual(
    [apart.at(-1).choices, apart.at(-1).usage.completion_tokens, apart.at(-2).usage],
    [[], 24, undefined],
  );
  const parts = [
    {
      role: 'user',
      content: [
        { type: 'text', text: 'What is' },
        { type: 'text', text: ' a weft?' },
      ],
    },
  ];
  assert.equal(textOf(await chat({ messages: parts, seed: null })), answer('llama'));
  assert.equal((await chat({ max_completion_tokens: 2 })).usage.completion_tokens, 2);
  assert.equal(textOf(await chat({ repetition_penalty: 1.8 })), expected('llama').answers.penalized.text);
  assert.equal((await chat({ messages: [{ role: 'user', content: 'a\ud800' }] })).choices.length, 1);
});

test('template variables reach the template', async () => {
  const model = await load(`${fixtures}/qwen3`, cpu);
  const length = async (more) => (await model.chat.completions.create({ ...question, ...more })).usage.prompt_tokens;
  assert.equal(await length({ chat_template_kwargs: { add_bos: true } }), (await length()) + 1);
  await model.dispose();
});

test('log probabilities are those of transformers, and leave the draws as they are', async () => {
  const reference = [...given.readNpy(`${fixtures}/llama/logits.npy`).slice(-330)];
  const total = Math.log(reference.reduce((sum, logit) => sum + Math.exp(logit), 0));
  const wanted = reference.map((logit) => logit - total).sort((a, b) => b - a);
  const request = { prompt: expected('llama').input, max_tokens: 1, temperature: 0, logprobs: 1 };
  const { logprobs } = (await llm.completions.create(request)).choices[0];
  assert.ok(Math.abs(logprobs.token_logprobs[0] - wanted[0]) < 1e-4);
  assert.deepEqual([logprobs.text_offset, Object.values(logprobs.top_logprobs[0])], [[0], logprobs.token_logprobs]);

  const sampled = {
    temperature: 1.1,
    top_p: 0.9,
    frequency_penalty: 0.5,
    logit_bias: { 0: -100, 1: -100, 2: -Infinity },
    seed: 7,
  };
  const listed = await chat({ ...sampled, logprobs: true, top_logprobs: 3 });
  assert.equal(textOf(listed), textOf(await chat(sampled)));
  assert.notEqual(textOf(listed), textOf(await chat({ ...sampled, seed: -7 })));
  const { content } = listed.choices[0].logprobs;
  assert.deepEqual(
    [content.length, Buffer.from(content.flatMap(({ bytes }) => bytes)).toString()],
    [24, textOf(listed)],
  );
  for (const { logprob, top_logprobs: top } of content) {
    assert.ok(
      top.length === 3 && top[0].logprob >= Math.max(logprob, top[1].logprob) && top[1].logprob >= top[2].logprob,
    );
  }
  const chunks = await collect(chat({ ...sampled, logprobs: true, top_logprobs: 3, stream: true }));
  assert.deepEqual(
    chunks.flatMap((chunk) => chunk.choices[0].logprobs.content),
    content,
  );
  const silent = await chat({ logprobs: true, logit_bias: { 1: 100 }, max_tokens: 2 });
  assert.deepEqual(
    silent.choices[0].logprobs.content.map(({ token }) => token),
    ['<|im_start|>', '<|im_start|>'],
  );
});

test('a stream equals the whole answer for any stop string, and for one that nearly matches', async () => {
  const characters = [...answer('llama')];
  for (let at = 0; at < characters.length; at++) {
    for (const stop of [characters.slice(at, at + 3).join(''), `${characters.slice(at).join('')}!`]) {
      const wanted = answer('llama').split(stop)[0];
      const chunks = await collect(chat({ stop, stream: true }));
      assert.equal(chunks.map((chunk) => chunk.choices[0].delta.content ?? '').join(''), wanted);
      assert.equal(textOf(await chat({ stop: [stop] })), wanted);
    }
  }
});

test('a character whose bytes are separate tokens arrives whole', async () => {
  const [lead, trail] = await llm.tokenize('ŝ');
  // The lead byte is drawn first, and is then penalised below the trailing one.
  const request = {
    prompt: 'a',
    logit_bias: { [lead]: 99, [trail]: 60 },
    presence_penalty: 99,
    temperature: 0,
    max_tokens: 2,
  };
  const chunks = await collect(llm.completions.create({ ...request, stream: true }));
  assert.deepEqual(
    chunks.map((chunk) => chunk.choices[0].text),
    ['ŝ', ''],
  );
});

test('an abort while queued, in the prompt or in the answer, or leaving early, harms nothing', async () => {
  const [first, queued] = [chat(), new AbortController()];
  const second = chat({}, { signal: queued.signal });
  queued.abort('no need');
  await assert.rejects(second, { code: 'aborted', cause: 'no need' });
  assert.equal(textOf(await first), answer('llama'));
  await rejects(chat({ stream: true }, { signal: AbortSignal.abort() }), 'aborted');

  for (const chunksFirst of [0, 3]) {
    const controller = new AbortController();
    const messages = [{ role: 'user', content: `${chunksFirst} `.repeat(50) }];
    const chunks = (await chat({ ...endless, messages, stream: true }, { signal: controller.signal }))[
      Symbol.asyncIterator
    ]();
    for (let count = 0; count < chunksFirst; count++) await chunks.next();
    controller.abort();
    await rejects(chunks.next(), 'aborted');
    assert.equal(textOf(await chat()), answer('llama'));
  }
  for await (const chunk of await chat({ ...endless, stream: true })) if (chunk) break;
  await chat({ ...endless, stream: true });
  assert.equal(textOf(await chat()), answer('llama'));
});

test('calls that overlap equal their solo results', async () => {
  const other = {
    messages: [
      { role: 'developer', content: 'Be brief.' },
      { role: 'user', content: 'And a warp?' },
    ],
  };
  const solo = textOf(await chat(other));
  assert.deepEqual((await Promise.all([chat(), chat(other), chat()])).map(textOf), [
    answer('llama'),
    solo,
    answer('llama'),
  ]);
  assert.notEqual(solo, answer('llama'));
});

test('a prompt that fills the context is refused or cut short, and the model goes on', async () => {
  const complete = (length, more) => llm.completions.create({ ...endless, prompt: Array(length).fill(5), ...more });
  const { choices, usage } = await complete(255);
  assert.deepEqual([choices[0].finish_reason, usage.total_tokens, llm.info.context], ['length', 256, 256]);
  await rejects(complete(256), 'context_full');
  await rejects(complete(257, { stream: true }), 'context_full', /257 tokens/);
  assert.equal(textOf(await chat()), answer('llama'));
});

test('what is not supported, or makes no sense, is refused by name', async () => {
  for (const [more, code, pattern] of [
    [{ functions: [] }, 'unsupported', /^functions/],
    [{ constructor: 1 }, 'unsupported', /^constructor/],
    [{ n: 0 }, 'invalid_input', /^n /],
    [{ temprature: 1 }, 'unsupported', /^temprature/],
    [{ messages: [{ role: 'function', content: '' }] }, 'unsupported', /"function"/],
    [{ messages: [{ role: 'user', content: 'a', nme: 'b' }] }, 'unsupported', /^nme/],
    [{ messages: [{ role: 'user', content: [{ type: 'video_url' }] }] }, 'unsupported', /video_url/],
    [{ messages: [{ role: 'user' }] }, 'invalid_input', /content/],
    [{ messages: [] }, 'invalid_input', /at least one/],
    [{ messages: undefined }, 'invalid_input', /^messages/],
    [{ temperature: NaN }, 'invalid_input', /^temperature/],
    [{ top_p: 2 }, 'invalid_input', /top-p/],
    [{ max_tokens: -1 }, 'invalid_input', /^max_tokens/],
    [{ top_logprobs: 2 }, 'invalid_input', /needs logprobs/],
    [{ logit_bias: { 999: 1 } }, 'invalid_input', /token 999/],
    [{ stream_options: {} }, 'invalid_input', /needs stream/],
    [{ chat_template_kwargs: { messages: [] } }, 'invalid_input', /replace messages/],
    [{ stop: '' }, 'invalid_input', /stop string/],
  ]) {
    await rejects(chat(more), code, pattern);
  }
  await rejects(llm.completions.create({ prompt: 'a', echo: true }), 'unsupported', /^echo/);
  await rejects(llm.detokenize([330]), 'invalid_input', /330/);
  await rejects(load(`${fixtures}/llama`, { context: 9 }), 'unsupported', /^context.*ctx/);
  await rejects(load(`${fixtures}/llama`, { backend: 'cuda' }), 'invalid_input', /^backend/);
  await rejects(load(`${fixtures}/llama`, { threads: 0 }), 'invalid_input', /^threads/);
  await rejects(load('a/b', { token: 'one\ntwo' }), 'invalid_input', /^token must be visible ASCII characters$/);
  await rejects(load('http://user:secret@127.0.0.1/m.gguf'), 'invalid_input', /^a URL cannot hold/);
  await rejects(load(7), 'invalid_input', /a source is/);
  await rejects(load('/no/such/model.gguf', cpu), 'io', /not a file/);
  await rejects(load(new Blob(['<html>']), cpu), 'invalid_model', /HTML/);
});

test('text becomes tokens and back', async () => {
  for (const { text, ids } of expected('llama').texts) {
    assert.deepEqual(await llm.tokenize(text), ids);
    if (!text.includes('<|')) assert.equal(await llm.detokenize(ids), text);
  }
  const composing = await load(`${fixtures}/qwen2`, cpu);
  for (const { text, ids } of expected('qwen2').texts) assert.deepEqual(await composing.tokenize(text), ids);
  await composing.dispose();
});

test('every family gives the reference logits on the wasm CPU backend, in any weight type', async () => {
  const nmseOf = async (name, options) => {
    const model = await load(`${fixtures}/${given.modelOf(name)}`, { ...cpu, ...options });
    const whole = (await model.logits(expected(name).input)).flatMap((row) => [...row]);
    const [first] = await model.logits(expected(name).input.slice(0, 1)).finally(model.dispose);
    const reference = given.readNpy(`${fixtures}/${name}/logits.npy`);
    assert.ok(given.nmse(first, whole.slice(0, 330)) < 1e-9);
    return given.nmse(whole, reference);
  };
  for (const name of given.families) assert.ok((await nmseOf(name)) < 1e-9, name);
  assert.ok((await nmseOf('llama', { kv: 'f16' })) < 1e-5);
  assert.ok((await nmseOf('llama', { quant: 'Q8_0' })) < 5e-3 && (await nmseOf('llama', { quant: 'Q4_0' })) < 0.5);
});

test('restored state saves the next prompt its work, and disposal ends every call', async () => {
  const [source, target] = [await load(`${fixtures}/qwen35`, cpu), await load(`${fixtures}/qwen35`, cpu)];
  await source.chat.completions.create(question);
  const state = await source.saveState();
  await rejects(target.restoreState(state.slice(1)), 'invalid_state');
  await rejects(llm.restoreState(state), 'invalid_state', /another model/);
  await target.restoreState(state);
  const again = await target.chat.completions.create(question);
  assert.ok(textOf(again) === answer('qwen35') && again.timings.prompt_n <= 2);

  const pending = rejects(source.chat.completions.create({ ...question, ...endless }), 'disposed');
  await Promise.all([source.dispose(), source.dispose(), target.dispose(), pending]);
  await rejects(source.tokenize('a'), 'disposed');
});

test('a model may be a path, a file URL, a Blob, shards or the files of a checkpoint', async () => {
  const named = given.shards().map((bytes, at) => new File([bytes], `m-0000${at + 1}-of-00002.gguf`));
  for (const file of named) writeFileSync(`${folder}/${file.name}`, Buffer.from(await file.arrayBuffer()));
  given.writeSparse(`${folder}/sparse.gguf`, given.spread([2.5 * 2 ** 30, 4.5 * 2 ** 30]));
  const blobs = given.shards().map((bytes) => new Blob([bytes]));
  const paths = [pathToFileURL(`${fixtures}/rwkv7/model.gguf`), `${folder}/${named[0].name}`, `${folder}/sparse.gguf`];
  for (const source of [...paths, new Blob([given.gguf]), blobs, [...named].reverse()]) {
    assert.equal(await answerOf(source), answer('rwkv7'));
  }
  const files = readdirSync(`${fixtures}/llama`).map(
    (name) => new File([readFileSync(`${fixtures}/llama/${name}`)], name),
  );
  assert.equal(await answerOf(files), answer('llama'));
  await rejects(answerOf(named[0]), 'io', /00002-of-00002/);
});

test('under Node, a download resumes, is shared by two loads, and is kept on disk', async (t) => {
  const server = await mockServer({ '/hub/m.gguf': given.largeGguf() });
  t.after(server.close);
  server.faults = [SIZING, { cutAt: 9_000_000 }];
  const options = { hub: server.url };
  assert.deepEqual(
    await Promise.all([answerOf('owner/repo', options), answerOf('owner/repo', options)]),
    Array(2).fill(answer('rwkv7')),
  );
  assert.deepEqual(
    server.requests.filter(({ url, isBounded }) => url.endsWith('.gguf') && !isBounded).map(({ start }) => start),
    [0, 0, 0, 9_000_000],
  );
  server.close();
  assert.equal(await answerOf('owner/repo', options), answer('rwkv7'));
  assert.equal((await probe('owner/repo', { ...options, ...cpu })).model.downloadBytes, 0);
  assert.deepEqual(
    (await cache.list()).map(({ source, complete }) => [source, complete]),
    [['owner/repo', true]],
  );
  assert.deepEqual(
    [await cache.delete('owner/repo'), await cache.delete('owner/repo'), await cache.list()],
    [true, false, []],
  );
});

test('the cache tells hubs apart, keeps no secret, and never settles for a file that was missing once', async (t) => {
  const checkpoint = (name, prefix) =>
    Object.fromEntries(
      readdirSync(`${fixtures}/${name}`).map((file) => [prefix + file, readFileSync(`${fixtures}/${name}/${file}`)]),
    );
  const one = await mockServer({
    ...checkpoint('llama', '/hub/'),
    ...checkpoint('llama', '/c/'),
    '/m.gguf': given.gguf,
  });
  const two = await mockServer(checkpoint('qwen3', '/hub/'));
  t.after(() => [one, two].forEach((server) => server.close()));
  one.refused = ['/owner/repo/resolve/c0ffee/chat_template.jinja', '/c/tokenizer.json'];
  await rejects(answerOf('owner/repo', { hub: one.url }), 'io', /chat_template.*404/);
  await rejects(answerOf(`${one.url}/c/`), 'io', /no tokenizer/);
  one.refused = [];
  assert.equal(await answerOf(`${one.url}/c/`), answer('llama'));
  assert.deepEqual(
    [await answerOf('owner/repo', { hub: one.url }), await answerOf('owner/repo', { hub: two.url })],
    [answer('llama'), answer('qwen3')],
  );

  // The lock of a process that had this one's id, long ago.
  const lock = `${folder}/weft/npm-v1/${createHash('sha256').update('signed').digest('hex').slice(0, 24)}.lock`;
  writeFileSync(lock, String(process.pid));
  utimesSync(lock, 0, 0);
  one.requests.length = 0;
  for (const [query, cacheKey] of [
    ['a', 'signed'],
    ['b', 'signed'],
    ['secret', undefined],
  ]) {
    assert.equal(await answerOf(`${one.url}/m.gguf?${query}`, { cacheKey }), answer('rwkv7'));
  }
  assert.equal(one.requests.length, 2);
  const sources = (await cache.list()).map(({ source }) => source);
  assert.deepEqual(
    sources.map((source) => source.replace(/#cache=\w+$/, '#')),
    [`${one.url}/c/`, `${one.url}/m.gguf#`, 'owner/repo', 'owner/repo', 'signed'],
  );
  const records = readdirSync(`${folder}/weft/npm-v1`, { recursive: true }).filter((name) => name.endsWith('.json'));
  assert.ok(records.every((name) => !readFileSync(`${folder}/weft/npm-v1/${name}`, 'utf8').includes('?')));
  for (const source of new Set(sources)) assert.ok(await cache.delete(source));
  assert.deepEqual(await cache.list(), []);
});

test('a cache of version 1 still loads', async () => {
  const stored = `${folder}/weft/npm-v1/${createHash('sha256').update('owner/old').digest('hex').slice(0, 24)}`;
  const bytes = given.largeGguf();
  mkdirSync(stored, { recursive: true });
  [0, 1, 2].forEach((part) =>
    writeFileSync(`${stored}/k.${part}`, bytes.subarray(part * 2 ** 23, (part + 1) * 2 ** 23)),
  );
  writeFileSync(`${stored}/source.json`, '"owner/old"');
  writeFileSync(`${stored}/complete.json`, `{"gguf":"m.gguf","files":[["m.gguf",{"key":"k","size":${bytes.length}}]]}`);
  assert.deepEqual(
    (await cache.list()).map(({ source, complete }) => [source, complete]),
    [['owner/old', true]],
  );
  const { fetch } = globalThis;
  globalThis.fetch = () => assert.fail('a cached model needs no request');
  assert.equal(await answerOf('owner/old').finally(() => (globalThis.fetch = fetch)), answer('rwkv7'));
});
