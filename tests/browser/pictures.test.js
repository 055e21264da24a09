// Pictures in prompts and chats, under Node on the CPU.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import sharp from 'sharp';
import { load } from 'weft-llm';
import { asFiles, assertClose, filesOf, fixtures, flat, question } from './fixtures.js';
import { mockServer } from './mock-server.js';
import { rejects } from './rejects.js';
import { answer, bytesOf, dataUrl, logitsOf, questionWith, recorded, rowsWith } from './vision.js';

const cpu = { backend: 'cpu', kv: 'f32' };
const llm = await load(`${fixtures}/qwen3vl`, cpu);
const server = await mockServer({ '/wide.png': bytesOf('wide.png'), '/tall.png': bytesOf('tall.png') });
after(() => llm.dispose().then(server.close));

const plain = (width, height, rgba) => ({ width, height, data: Buffer.alloc(4 * width * height, Buffer.from(rgba)) });

test('a picture in any form gives the logits of transformers', async () => {
  const pixels = {};
  for (const name of ['wide.png', 'tall.png']) {
    const { data, info } = await sharp(bytesOf(name)).ensureAlpha().raw().toBuffer({ resolveWithObject: true });
    pixels[name] = { width: info.width, height: info.height, data };
  }
  for (const form of [
    dataUrl,
    (name) => new Blob([bytesOf(name)]),
    (name) => new URL(name, server.url),
    (name) => pixels[name],
    bytesOf,
    (name) => `${fixtures}/vision/${name}`,
    (name) => pathToFileURL(`${fixtures}/vision/${name}`),
  ])
    assertClose(await llm.logits(rowsWith(form)), logitsOf('qwen3vl'));
});

test('Qwen3.5 reads pictures too, at the size that imagePixels allows', async () => {
  const { size, ...settings } = recorded.processors.qwen35;
  const roomier = JSON.stringify({ ...settings, size: { ...size, longest_edge: 4096 } });
  const files = asFiles({ ...filesOf('qwen35', ''), 'preprocessor_config.json': roomier });
  const other = await load(files, { ...cpu, imagePixels: size.longest_edge });
  assertClose(await other.logits(rowsWith()).finally(other.dispose), logitsOf('qwen35'));
});

test('a chat reuses the rows of the same picture and of no other, after saving too', async () => {
  const ask = async (model, params) => {
    const { choices, usage } = await model.chat.completions.create(params);
    return [choices[0].message.content, usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens];
  };
  const [rows, fresh] = [recorded.prompt_tokens, await load(`${fixtures}/qwen3vl`, cpu)];
  assert.deepEqual(await ask(fresh, questionWith()), [answer, rows, 0]);
  await llm.restoreState(await fresh.saveState().finally(fresh.dispose));
  assert.deepEqual(await ask(llm, questionWith()), [answer, rows, rows - 1]);

  const { width, height } = await sharp(bytesOf('tall.png')).metadata();
  const swapped = questionWith((name) => (name === 'tall.png' ? plain(width, height, [9, 9, 9, 255]) : dataUrl(name)));
  const before = await llm.logits(
    rowsWith().slice(
      0,
      recorded.input.findLastIndex(({ image }) => image),
    ),
  );
  await ask(llm, questionWith());
  assert.deepEqual((await ask(llm, swapped)).slice(1), [rows, before.length]);
});

test('a completion goes on from tokens and pictures', async () => {
  const { choices } = await llm.completions.create({ prompt: rowsWith(), temperature: 0, max_tokens: 8 });
  assert.equal(choices[0].text, answer);
});

test('tiny and huge pictures are scaled, and what is transparent is white', async () => {
  // The fixture takes 256 to 2,048 pixels, and a row covers 64.
  const rowsOf = (image) => llm.logits([{ image }]);
  const white = await rowsOf(plain(1, 1, [255, 255, 255, 255]));
  assert.equal(white.length, 4);
  assert.deepEqual(flat(await rowsOf(plain(1, 1, [200, 0, 0, 0]))), flat(white));
  const colour = [10, 128, 250, 255];
  assert.deepEqual(flat(await rowsOf(plain(3000, 1500, colour))), flat(await rowsOf(plain(64, 32, colour))));
});

test('a picture that cannot be used is refused by cause, and the model goes on', async () => {
  for (const [image, code, pattern] of [
    ['iVBORw0KGgo=', 'invalid_input', /must be a data:/],
    [`${fixtures}/vision/none.png`, 'io', /no such file.*none\.png/],
    [`${fixtures}/vision`, 'invalid_input', /not a file/],
    ['data:image/png,plain', 'invalid_input', /base64/],
    [`${server.url}/none.png?secret`, 'io', /none\.png: the server answered 404/],
    [new Blob([bytesOf('wide.png').subarray(0, 4000)]), 'invalid_input', /truncated/],
    [new Blob(['<svg/>']), 'unsupported', /SVG/],
    [{ ...plain(2, 2, [0]), height: 3 }, 'invalid_input', /24 bytes of RGBA, not 16/],
    [{ ...plain(2, 2, [0]), width: 8193, height: 8192 }, 'invalid_input', /over the limit of 67108864 pixels/],
    [plain(201, 1, [0]), 'invalid_input', /at most 200 times/],
  ])
    await rejects(llm.chat.completions.create(questionWith(() => image)), code, pattern);

  const [{ content }] = questionWith().messages;
  const ask = (message) => llm.chat.completions.create({ ...question, messages: [message] });
  await rejects(ask({ role: 'system', content }), 'unsupported', /only a user's/);
  const detailed = (detail) => [{ type: 'image_url', image_url: { url: dataUrl('tall.png'), detail } }];
  await rejects(ask({ role: 'user', content: detailed('blurred') }), 'invalid_input', /detail/);
  const answerAt = async (detail) => (await ask({ role: 'user', content: detailed(detail) })).choices[0].message.content;
  assert.equal(await answerAt('low'), await answerAt('auto'));
  assert.equal((await llm.chat.completions.create(questionWith())).choices[0].message.content, answer);
  // The sequence now holds pictures, whose rows have ids of their own.
  await rejects(llm.logits([2 ** 31]), 'invalid_input', /outside the vocabulary/);

  for (const [name, options, code, pattern] of [
    ['llama', {}, 'unsupported', /not supported for llama/],
    ['qwen3vl', { ctx: 8 }, 'context_full', /the image takes/],
  ]) {
    const other = await load(`${fixtures}/${name}`, { ...cpu, ...options });
    await rejects(other.chat.completions.create(questionWith()).finally(other.dispose), code, pattern);
  }
});
