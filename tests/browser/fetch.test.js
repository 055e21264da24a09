// `llm.fetch`, through OpenAI's own client and the AI SDK's.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { createOpenAI } from '@ai-sdk/openai';
import { generateText } from 'ai';
import OpenAI from 'openai';
import { zodResponseFormat } from 'openai/helpers/zod';
import { load } from 'weft-llm';
import { z } from 'zod';
import { answer, assertClose, expected, fixtures, question } from './fixtures.js';
import * as vision from './vision.js';

const open = (name, options) => load(`${fixtures}/${name}`, { backend: 'cpu', kv: 'f32', ...options });
const clientOf = ({ fetch }) => new OpenAI({ fetch, apiKey: 'none', maxRetries: 0 });
const llm = await open('llama', { worker: true });
const client = clientOf(llm);
after(llm.dispose);

const chat = { model: 'any', ...question };
const post = (route, body, signal) => llm.fetch(`/v1/${route}`, { method: 'POST', body, signal });

test('chats and responses give the reference, whole and through the stream helpers', async () => {
  const response = { model: 'any', input: question.messages, temperature: 0, max_output_tokens: 24 };
  const texts = [
    (await client.chat.completions.create(chat)).choices[0].message.content,
    await client.chat.completions.stream(chat).finalContent(),
    (await client.responses.create(response)).output_text,
    (await client.responses.stream(response).finalResponse()).output[0].content[0].text,
  ];
  const model = createOpenAI({ fetch: llm.fetch, apiKey: 'none' })('any');
  texts.push((await generateText({ model, messages: question.messages, temperature: 0, maxOutputTokens: 24 })).text);
  assert.deepEqual(texts, Array(5).fill(answer('llama')));
});

test('completions, schemas, models, embeddings and pictures', async () => {
  const completion = { model: 'any', prompt: 'a', temperature: 0, max_tokens: 8 };
  assert.deepEqual((await client.completions.create(completion)).choices, (await llm.completions.create(completion)).choices);
  const response_format = zodResponseFormat(z.object({ kind: z.enum(['warp', 'weft']) }), 'thread');
  const { choices } = await client.chat.completions.parse({ ...chat, max_tokens: 200, response_format });
  assert.match(choices[0].message.parsed.kind, /^(warp|weft)$/);
  const [listed] = (await client.models.list()).data;
  assert.equal((await client.models.retrieve(listed.id)).id, `${fixtures}/llama`);

  const { texts, models } = expected('embeddings');
  const bert = await open('bert');
  const { data } = await clientOf(bert).embeddings.create({ model: 'any', input: texts }).finally(bert.dispose);
  assertClose(
    data.map(({ embedding }) => embedding),
    models.bert.mean.flat(),
  );

  const seeing = await open('qwen3vl');
  const ask = (form) => clientOf(seeing).chat.completions.create({ model: 'any', ...vision.questionWith(form) });
  const direct = await seeing.chat.completions.create(vision.questionWith());
  assert.deepEqual((await ask(vision.dataUrl)).choices, direct.choices);
  for (const [url, message] of [
    [`${fixtures}/vision/wide.png`, /must be a data:/],
    ['data:image/png;base64,AAAA', /not a PNG/],
  ]) {
    await assert.rejects(
      ask(() => url),
      { status: 400, message },
    );
  }
  await seeing.dispose();
});

test("failures have the server's statuses and bodies", async () => {
  const long = { ...chat, messages: [{ role: 'user', content: 'a '.repeat(9000) }], stream: true };
  await assert.rejects(client.chat.completions.create(long), { status: 400, code: 'context_length_exceeded' });
  await assert.rejects(client.chat.completions.create({ ...chat, temprature: 1 }), { status: 400, message: /temprature/ });
  await assert.rejects(client.files.list(), { status: 404, message: /chat\/completions/ });
  const statuses = [await post('completions', '{'), await llm.fetch('/v1/completions'), await llm.fetch('/health')];
  assert.deepEqual(
    statuses.map(({ status }) => status),
    [400, 405, 200],
  );
});

test('an abort, or a body that is cancelled, ends the answer', async () => {
  const endless = await open('rwkv7/model.gguf', { ctx: 1e6, onNotice() {} });
  const body = JSON.stringify({ prompt: 'a', logit_bias: { 0: -100 }, stream: true });
  const start = (signal) => endless.fetch('https://example.com/v1/completions', { method: 'POST', body, signal });
  const controller = new AbortController();
  const reading = (await start(controller.signal)).text();
  controller.abort();
  await assert.rejects(reading, { name: 'AbortError' });
  await (await start()).body.cancel();
  // This waits for every answer before it.
  await endless.saveState({ signal: AbortSignal.timeout(60_000) });
  await endless.dispose();
  await assert.rejects(start(), { code: 'disposed' });
});
