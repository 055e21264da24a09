// Choosing, downloading and deleting models in the demo, and using it offline.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { QUESTION, chatWith, click, configure, copiedAnswer, goOffline, lookUp, open, reload, secondTab, send, shows } from './demo-page.js';
import { answer, fixtures, gguf } from './fixtures.js';

const rows = (page) => page.locator('#cache-list li');
const press = (page, name) => page.getByRole('button', { name }).first().click();

/** It holds back the last `state.held` bytes from a download, and answers the small reads of a probe. */
async function slowServer(t, state) {
  const file = Buffer.concat([gguf, Buffer.alloc(14.5e6 - gguf.length)]);
  const server = createServer((request, response) => {
    const [, from = 0, to] = /bytes=(\d+)-(\d+)?/.exec(request.headers.range) ?? [];
    const [start, end] = [Number(from), Math.min(Number(to ?? Infinity) + 1, file.length)];
    const headers = { etag: '"1"', 'accept-ranges': 'bytes', 'content-length': end - start };
    for (const name of ['allow-origin', 'allow-headers', 'expose-headers']) headers[`access-control-${name}`] = '*';
    if (request.method === 'OPTIONS') return response.writeHead(204, { ...headers, 'content-length': 0 }).end();
    if (request.headers.range) headers['content-range'] = `bytes ${start}-${end - 1}/${file.length}`;
    response.writeHead(request.headers.range ? 206 : 200, headers);
    state.starts.push(start);
    if (end === file.length && state.held > 0) response.write(file.subarray(start, end - state.held));
    else response.end(file.subarray(start, end));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

test('a cancelled download shows what is left, and an address with a query is one model', async (t) => {
  const state = { held: 2.7e6, starts: [] };
  const origin = await slowServer(t, state);
  const page = await open(t, 'index.html', { origins: [origin] });
  await lookUp(page, `${origin}m.gguf?download=true`);
  await click(page, 'Download and chat');
  await shows(page, '#load-detail', '11.8 MB of 14.5 MB');
  await click(page, 'Cancel');
  await shows(page, '#plan-body', '2.7 MB to go');

  await reload(page);
  await press(page, /^Resume /);
  await shows(page, '#plan-body', '2.7 MB to go');
  state.held = 0;
  await click(page, 'Resume and chat');
  await page.waitForSelector('#prompt');
  assert.equal(state.starts.at(-1), 11.8e6);

  await reload(page);
  state.starts = [];
  await click(page, 'Models');
  await press(page, /^Use /);
  await click(page, 'Load and chat');
  await page.waitForSelector('#prompt');
  assert.deepEqual([await rows(page).count(), state.starts], [1, []]);
});

test('a double click deletes one model, which can be brought back, and other tabs follow', async (t) => {
  const page = await chatWith(t, 'llama/');
  const other = await secondTab(page);
  await click(other, 'Models');
  await click(page, 'Models');
  await lookUp(page, '/models/qwen3/');
  await click(page, 'Download and chat');
  await shows(other, '#cache-list li', 'qwen3');

  await click(page, 'Models');
  await page.getByRole('button', { name: /^Delete .*llama/ }).dblclick({ delay: 60 });
  await shows(page, '.deleted', 'llama');
  assert.deepEqual([await rows(page).count(), await page.locator('.deleted').count()], [2, 1]);
  await press(page, /^Undo /);
  await press(page, /^Delete .*qwen3/);
  await shows(page, '.deleted', 'qwen3');
  await reload(page);
  await rows(other).nth(1).waitFor({ state: 'detached' });
  assert.match((await rows(page).allTextContents()).join(), /^[^,]*llama[^,]*$/);
});

test('picked files and a conversion are both kept, and a stray file is named', async (t) => {
  const page = await open(t, 'index.html');
  const file = (name, buffer = gguf) => ({ name, buffer, mimeType: 'application/octet-stream' });
  for (const stray of [file('notes.txt', Buffer.from('Hi')), file('other.gguf')]) {
    await page.setInputFiles('#files', [file('m.gguf'), stray]);
    await shows(page, '#files-error', `${stray.name} does not belong with m.gguf`);
  }
  await page.setInputFiles('#files', readdirSync(`${fixtures}/llama`).map((name) => `${fixtures}/llama/${name}`));
  await shows(page, '#load', 'Load and chat');
  await page.selectOption('#quant', 'Q4_0');
  await click(page, 'Load and chat');
  await shows(page, '#model-bar', /model\.safetensors\s*CPU · Q4_0/);

  await click(page, 'Models');
  await page.selectOption('#quant', 'Q8_0');
  await lookUp(page, '/models/qwen3/');
  await click(page, 'Download and chat');
  await shows(page, '#model-detail', 'Q8_0');
  await reload(page);
  await click(page, 'Models');
  await page.selectOption('#quant', '');
  await press(page, /^Use .*qwen3/);
  await click(page, 'Load and chat');
  await shows(page, '#model-detail', 'Q8_0');
});

test('a gated model takes a token', async (t) => {
  const page = await open(t, 'index.html', { origins: ['https://huggingface.co/'] });
  const headers = { 'access-control-allow-origin': '*', 'access-control-allow-headers': 'authorization, range' };
  const sentToken = new Promise((resolve) => {
    page.context().route('https://huggingface.co/**', (route) => {
      if (route.request().headers().authorization) resolve(route.request().headers().authorization);
      return route.fulfill({ status: 401, headers });
    });
  });
  await lookUp(page, 'owner/gated');
  await page.fill('#token', 'hf_secret');
  await click(page, 'Use the token');
  assert.equal(await sentToken, 'Bearer hf_secret');
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage])), /hf_secret/);
});

test('suggestions go by the job and by what the device holds', async (t) => {
  const page = await open(t, 'index.html', { mock: true });
  const names = () => page.locator('#suggestions strong').allTextContents();
  await shows(page, '#device', 'Mock GPU');
  assert.deepEqual(await names(), ['SmolLM2 135M', 'Qwen3.5 0.8B', 'Qwen3.5 2B']);
  await page.check('#job-pictures');
  await page.evaluate(() => (window.report.device.memoryBytes = 2 ** 30));
  await configure(page, {});
  await shows(page, '#device', 'asks for the CPU');
  assert.deepEqual(await names(), ['SmolVLM 256M']);
});

test('it can be installed, and answers offline with a saved model', async (t) => {
  const page = await chatWith(t, 'llama/', { serviceWorkers: 'allow' });
  await page.evaluate(() => navigator.serviceWorker.ready);
  const devtools = await page.context().newCDPSession(page);
  const { installabilityErrors } = await devtools.send('Page.getInstallabilityErrors');
  assert.deepEqual(installabilityErrors.filter(({ errorId }) => errorId !== 'in-incognito'), []);
  goOffline(t);
  await reload(page);
  await send(page, QUESTION);
  assert.equal(await copiedAnswer(page), answer('llama'));
});
