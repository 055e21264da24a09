// Speech and the other towers through the package: under Node, and in Chromium on the GPU and on the CPU.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { experimental_transcribe as transcribe } from 'ai';
import OpenAI from 'openai';
import { load } from 'weft-llm';
import { transcriptionModel } from 'weft-llm/ai-sdk';
import { openPage } from './browser.js';
import { expected, fixtures } from './fixtures.js';
import { rejects } from './rejects.js';

const { cases } = expected('whisper');
const cpu = { backend: 'cpu', kv: 'f32' };
const whisper = await load(`${fixtures}/whisper`, cpu);
const { page, close } = await openPage(fixtures);
after(() => Promise.all([whisper.dispose(), close()]));

const fileOf = (name) => new File([readFileSync(`${fixtures}/whisper/${name}`)], name);
const textOf = ({ segments }) => segments.map(({ text }) => text).join('').trim();
const timed = (segments) => segments.map(({ text, start, end }, at) => ('end' in cases[5].segments[at] ? { text, start, end } : { text }));

test('the text and the times are those of transformers, and progress counts seconds', async () => {
  for (const { file, language, prompt, translate, ...wanted } of cases.slice(0, 4)) {
    const { text } = await whisper.audio[translate ? 'translations' : 'transcriptions'].create({ file: fileOf(file), language, prompt });
    assert.equal(text, textOf(wanted));
  }
  const [progress, events] = [[], []];
  const request = { file: fileOf('long.flac'), response_format: 'verbose_json', stream: true };
  for await (const event of await whisper.audio.transcriptions.create(request, { onProgress: (told) => progress.push(told) }))
    events.push(event);
  assert.equal(events.pop().text, textOf(cases[5]));
  assert.deepEqual(timed(events.map(({ segment }) => segment)), cases[5].segments);
  assert.deepEqual(progress.at(-1), { phase: 'transcribe', loaded: 5.3, total: 5.3 });
});

test('bad audio is refused, and an abort leaves the model usable', async () => {
  const { create } = whisper.audio.transcriptions;
  for (const [file, pattern] of [
    [new Blob([]), /empty/],
    [new Blob(['Dear diary']), /damaged/],
    ['speech.wav', /must be a Blob/],
    [{ samples: Float32Array.of(NaN), sampleRate: 16000 }, /NaN/],
    [{ samples: Float32Array.of(0), sampleRate: 0.5 }, /sampleRate/],
  ])
    await rejects(create({ file }), 'invalid_input', pattern);
  await rejects(create({ file: fileOf('short.flac'), beams: 5 }), 'unsupported', /beams/);
  const controller = new AbortController();
  const samples = Float32Array.from({ length: 16000 * 120 }, (_, at) => Math.sin(at));
  const options = { signal: controller.signal, onProgress: () => controller.abort() };
  await rejects(create({ file: { samples, sampleRate: 16000 } }, options), 'aborted');
  assert.equal((await create({ file: fileOf('short.flac') })).text, textOf(cases[0]));
});

test("OpenAI's client and the AI SDK transcribe", async () => {
  const { audio } = new OpenAI({ apiKey: 'none', fetch: whisper.fetch, maxRetries: 0 });
  const request = { model: 'whisper-1', file: fileOf('long.flac') };
  const verbose = await audio.transcriptions.create({ ...request, response_format: 'verbose_json', timestamp_granularities: ['word'] });
  assert.deepEqual(timed(verbose.segments), cases[5].segments);
  assert.ok(verbose.words.length > verbose.segments.length);
  let text = '';
  for await (const { delta = '' } of await audio.transcriptions.create({ ...request, stream: true })) text += delta;
  assert.equal(text, textOf(cases[5]));
  await assert.rejects(audio.translations.create({ ...request, temperature: 9 }), { status: 400 });
  const result = await transcribe({ model: transcriptionModel(whisper), audio: await request.file.arrayBuffer() });
  assert.deepEqual([result.text, result.durationInSeconds], [text, 5.3]);
});

test("a form's stream is true or false in any case, and nothing else", async () => {
  const post = (stream) => {
    const body = new FormData();
    body.set('file', fileOf('short.flac'));
    body.set('stream', stream);
    return whisper.fetch('/v1/audio/transcriptions', { method: 'POST', body });
  };
  assert.match(await (await post('True')).text(), /^data: /);
  assert.equal((await (await post('False')).json()).text, textOf(cases[0]));
  assert.equal((await post('yes')).status, 400);
});

test('helper threads can time words, though they lack the deferred code', async () => {
  const llm = await load(`${fixtures}/whisper`, { ...cpu, threads: 4 });
  const request = { file: fileOf('long.flac'), response_format: 'verbose_json', timestamp_granularities: ['word'] };
  const { words } = await whisper.audio.transcriptions.create(request);
  // Which thread takes a task is chance.
  for (let turn = 0; turn < 4; turn++) assert.deepEqual((await llm.audio.transcriptions.create(request)).words, words);
  await llm.dispose();
});

for (const backend of ['gpu', 'cpu']) {
  test(`a page transcribes a Blob on the ${backend}`, async () => {
    const run = async (backend) => {
      const llm = await globalThis.weft.load('/models/whisper/', { backend, kv: 'f32', cache: 'none' });
      const file = await (await fetch('/models/whisper/long.flac')).blob();
      const request = { file, response_format: 'verbose_json', timestamp_granularities: ['word'] };
      return llm.audio.transcriptions.create(request).finally(llm.dispose);
    };
    assert.deepEqual(timed((await page.evaluate(run, backend)).segments), cases[5].segments);
  });

  test(`a page chats about pictures and a sound on the ${backend}, as Node does`, async () => {
    const name = backend === 'gpu' ? 'idefics3' : 'gemma4';
    const { content, chats } = expected('towers').models[name];
    const base64 = (file) => readFileSync(`${fixtures}/towers/${file}`, 'base64');
    const parts = content.map((part) => {
      if (part.image) return { type: 'image_url', image_url: { url: `data:image/png;base64,${base64(part.image)}` } };
      return part.audio ? { type: 'input_audio', input_audio: { data: base64(part.audio) } } : { type: 'text', text: part };
    });
    const request = { messages: [{ role: 'user', content: parts }], temperature: 0, max_tokens: 4 };
    const run = async ({ name, backend, request }) => {
      const llm = await globalThis.weft.load(`/models/towers/${name}/`, { backend, kv: 'f32', cache: 'none' });
      return llm.chat.completions.create(request).finally(llm.dispose);
    };
    const { choices, usage } = await page.evaluate(run, { name, backend, request });
    assert.equal(usage.prompt_tokens, chats.usual.tokens.length);
    const llm = await load(`${fixtures}/towers/${name}`, cpu);
    const response = await llm.fetch('/v1/chat/completions', { method: 'POST', body: JSON.stringify(request) });
    assert.deepEqual(choices, (await response.json().finally(llm.dispose)).choices);
  });
}

test('a live stream gives interim text, then final text at a pause, and ends with its track', async () => {
  // A page may play sound only after a click.
  await page.mouse.click(1, 1);
  const events = await page.evaluate(async () => {
    const llm = await globalThis.weft.load('/models/whisper/', { backend: 'cpu', cache: 'none' });
    const context = new globalThis.AudioContext();
    const [tone, microphone] = [context.createOscillator(), context.createMediaStreamDestination()];
    tone.connect(microphone);
    tone.start();
    const events = [];
    for await (const event of llm.audio.transcriptions.live({ stream: microphone.stream, language: 'en' })) {
      events.push(event);
      if (event.type === 'interim') tone.disconnect();
      else microphone.stream.getTracks()[0].stop();
    }
    await llm.dispose();
    return events;
  });
  assert.deepEqual([events[0].type, events.at(-1).type], ['interim', 'final']);
  assert.notEqual(events.at(-1).text, '');
});

test('the deferred code is fetched only when it is needed, and again after a failure', async () => {
  const fetched = [];
  await page.context().route('**/weft_deferred.wasm', (route) => (fetched.push(1) === 1 ? route.abort() : route.continue()));
  const attempt = (name) =>
    page.evaluate(async (name) => {
      const llm = await globalThis.weft.load(`/models/${name}/`, { backend: 'cpu', cache: 'none', worker: false });
      if (name === 'llama') await llm.chat.completions.create({ messages: [{ role: 'user', content: 'Hi' }], max_tokens: 2 });
      await llm.dispose();
    }, name);
  await attempt('llama');
  assert.equal(fetched.length, 0);
  await assert.rejects(attempt('whisper'), /cannot download the wasm module/);
  await attempt('whisper');
  assert.equal(fetched.length, 2);
});
