import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { ask, openPage, root } from './browser.js';

const fixtures = `${root}/tests/fixtures`;
const expected = (name) => JSON.parse(readFileSync(`${fixtures}/${name}/expected.json`, 'utf8'));
const question = { model: '/models/llama/', backend: 'gpu', prompt: 'What is a weft?', tokens: 24 };
const answer = expected('llama').answers.greedy.text;
let page, close;

before(async () => ({ page, close } = await openPage(fixtures)));
after(() => close());

test('the page streams the reference answer on WebGPU, as text', async () => {
  const shown = await ask(page, question);
  assert.deepEqual([shown.error, shown.answer], ['', answer]);
  assert.match(shown.status, /webgpu/i);
  const nodes = await page.$eval('#answer', (element) => [...element.childNodes].map((node) => node.nodeName));
  assert.ok(nodes.length > 5 && nodes.every((name) => name === '#text'), nodes.join());
});

test('a failure is shown as text, and the page goes on', async () => {
  assert.match((await ask(page, { ...question, model: '/models/none/' })).error, /no config\.json/);
  assert.match((await ask(page, { ...question, model: '<b>bold</b>' })).error, /^<b>bold<\/b> is not a URL/);
  assert.match((await ask(page, { ...question, model: '/models/blocks.gguf' })).error, /"blocks" is not supported/);
  assert.match((await ask(page, { ...question, prompt: '7 '.repeat(300) })).error, /the context holds 256/);
  assert.equal((await ask(page, question)).answer, answer);
});

test('without WebGPU the page answers on the CPU and says so', async (t) => {
  const plain = await openPage(fixtures, { webgpu: false });
  t.after(plain.close);
  const shown = await ask(plain.page, { ...question, backend: 'auto' });
  assert.deepEqual([shown.error, shown.answer], ['', answer]);
  assert.match(shown.notice, /running on the CPU/);
});

test('a hub id is fetched from the hub', async () => {
  await page.context().route('https://huggingface.co/**', (route) => {
    const path = route.request().url().replace('https://huggingface.co/owner/repo/resolve/main', `${fixtures}/llama`);
    const headers = { 'access-control-allow-origin': '*' };
    return route.fulfill(existsSync(path) ? { path, headers } : { status: 404, headers });
  });
  const shown = await ask(page, { ...question, model: 'owner/repo', backend: 'cpu' });
  assert.deepEqual([shown.error, shown.answer], ['', answer]);
});

test('a device lost in mid-answer rejects the call, and a reload works', async () => {
  const outcomes = await page.evaluate(async (prompt) => {
    const { default: init, Engine } = await import('/wasm/weft.js');
    const { locate } = await import('/dist/files.js');
    let device;
    const { requestDevice } = GPUAdapter.prototype;
    GPUAdapter.prototype.requestDevice = async function (descriptor) {
      return (device = await requestDevice.call(this, descriptor));
    };
    await init();
    const ignore = () => {};
    const attempt = async (onLoad, onText) => {
      let text = '';
      const engine = await Engine.load({ ...locate('/models/llama/', ignore), backend: 'gpu', onLoad, onNotice: ignore });
      await engine.chat({ prompt, temperature: 0, maxTokens: 24, onText: (piece) => onText((text += piece)) });
      return text;
    };
    const destroy = () => device.destroy();
    const outcomes = [];
    for (const hooks of [[destroy, ignore], [ignore, destroy], [ignore, ignore]]) {
      outcomes.push(await attempt(...hooks).catch((error) => error.code));
    }
    return outcomes;
  }, question.prompt);
  assert.deepEqual(outcomes, ['Device', 'Device', answer]);
});
