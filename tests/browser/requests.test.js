// Requests as OpenAI's client writes them, long chats, and a model's own settings, under Node on the CPU.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { load } from 'weft-llm';
import { answer, asFiles, expected, filesOf, fixtures, question } from './fixtures.js';
import { rejects } from './rejects.js';

const cpu = { backend: 'cpu', kv: 'f32', onNotice() {} };
const llm = await load(`${fixtures}/llama`, cpu);
after(() => llm.dispose());

const chat = (more, options) => llm.chat.completions.create({ ...question, ...more }, options);
const textsOf = ({ choices }) => choices.map(({ message }) => message.content);

test('what cannot change the answer is ignored, and a timeout is honoured', async () => {
  const ignored = { user: 'u', store: false, metadata: { at: new Date() }, service_tier: 'auto' };
  const options = { headers: new Headers(), maxRetries: 2, timeout: Infinity };
  assert.deepEqual(textsOf(await chat(ignored, options)), [answer('llama')]);

  const endless = await load(`${fixtures}/rwkv7/model.gguf`, { ...cpu, ctx: 1e6 });
  const request = { prompt: 'a', logit_bias: { 0: -100, 1: -100, 2: -100, 258: -100 } };
  await rejects(endless.completions.create(request, { timeout: 20 }).finally(endless.dispose), 'aborted', /20 ms/);
});

test('n answers differ, and are the same streamed or not', async () => {
  const sampled = { n: 3, temperature: 1.2, seed: 4, max_tokens: 8 };
  const texts = ['', '', ''];
  for await (const { choices } of await chat({ ...sampled, stream: true })) {
    for (const { index, delta } of choices) texts[index] += delta.content ?? '';
  }
  assert.deepEqual([textsOf(await chat(sampled)), new Set(texts).size], [texts, 3]);
});

test('a chat that is too long is counted, refused with its numbers, or truncated', async () => {
  assert.equal(await llm.countTokens(question), expected('llama').prompt_tokens);
  const turn = [question.messages[0], { role: 'assistant', content: 'A thread.' }];
  const messages = [...Array(20).fill(turn).flat(), turn[0]];
  const tokens = await llm.countTokens({ messages });
  await assert.rejects(chat({ messages }), { code: 'context_full', tokens, context: 256 });

  const cut = await chat({ messages, truncation: 'auto' });
  assert.ok(cut.dropped_messages > 0 && cut.dropped_messages % 2 === 0);
  assert.deepEqual(textsOf(cut), textsOf(await chat({ messages: messages.slice(cut.dropped_messages) })));
});

test("a template can be given, and the makers' sampling settings are taken", async () => {
  const files = asFiles({ ...filesOf('llama', ''), 'generation_config.json': '{"do_sample":true,"top_k":1}' });
  const plain = { messages: question.messages, max_tokens: 24 };
  for (const [sampling, more, isTaken] of [
    ['auto', {}, true],
    ['auto', { seed: 1 }, false],
    ['model', { seed: 1 }, true],
    ['off', {}, false],
  ]) {
    const model = await load(files, { ...cpu, sampling });
    const [text] = textsOf(await model.chat.completions.create({ ...plain, ...more }).finally(model.dispose));
    assert.equal(text === answer('llama'), isTaken, sampling);
  }
  const model = await load(files, { ...cpu, chatTemplate: '{{ messages[0].name }}' });
  const count = await model.countTokens({ messages: [{ role: 'user', name: 'Ada L', content: '' }] });
  // The model wants a BOS token first.
  assert.equal(count, 1 + (await model.tokenize('Ada L').finally(model.dispose)).length);
});
