// Drives the demo's pages, as scripts/build-demo writes them, served under a sub-path.

import assert from 'node:assert/strict';
import { after } from 'node:test';
import { serveSite } from '../../scripts/web/site.js';
import { launch, root } from './browser.js';
import { fixtures } from './fixtures.js';

export const QUESTION = 'What is a weft?';

const browser = await launch({ webgpu: true });
const site = await serveSite(0, { '/some/path/': `${root}/www/site`, '/models/': fixtures });
export const { url } = site;
after(async () => {
  await browser.close();
  site.server.close();
});

/** Runs in the page in place of the package, for what no tiny model does on cue. The test ends each call. */
function standIn(WeftError) {
  const calls = (window.calls = { load: [], chat: [], check: [] });
  const pending = (kind, options, extra) =>
    new Promise((resolve, reject) => {
      const fail = (code, message = code) => reject(new WeftError(code, message));
      options.signal.addEventListener('abort', () => fail('aborted'));
      calls[kind].push({ ...options, ...extra, resolve, fail });
    });
  const create = async (params, options) => {
    let controller;
    const stream = new ReadableStream({ start: (given) => (controller = given) });
    const send = (delta) => controller.enqueue({ choices: [{ delta, finish_reason: null }] });
    const [say, think] = [(content) => send({ content }), (text) => send({ reasoning_content: text })];
    pending('chat', options, { params, say, think }).then(
      () => {
        controller.enqueue({ choices: [{ delta: {}, finish_reason: 'stop' }] });
        controller.close();
      },
      (error) => controller.error(error),
    );
    return stream;
  };
  const info = { backend: 'gpu', device: 'Mock GPU', architecture: 'qwen3', context: 4096 };
  const llm = { info, chat: { completions: { create } }, dispose: async () => {} };
  const adapter = {
    name: 'Mock GPU',
    software: false,
    shaderF16: true,
    subgroups: [32, 32],
    maxBufferBytes: 2 ** 30,
    maxBindingBytes: 2 ** 30,
  };
  window.report = {
    device: { backend: 'gpu', adapter, memoryBytes: null, storageBytes: null },
    model: { context: 4096, downloadBytes: 500e6, memory: { total: 650e6 }, chats: true, takesPictures: true },
    shouldRun: true,
    reasons: [],
  };
  return {
    load: (source, options) => pending('load', options, { source }).then(() => llm),
    probe: async () => window.report,
    checkDevice: (options) => pending('check', options),
    cache: { list: async () => [] },
  };
}

/** A page with storage of its own. It fails the test if it throws, breaks its CSP or asks another origin. */
export async function open(t, path, { mock = false, init, origins = [], ...options } = {}) {
  const permissions = ['clipboard-read', 'clipboard-write'];
  const context = await browser.newContext({ viewport: { width: 900, height: 700 }, permissions, serviceWorkers: 'block', ...options });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const faults = [];
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => message.text().includes('Content Security Policy') && faults.push(message.text()));
  await context.route(
    (asked) => ![url, ...origins].some((origin) => asked.href.startsWith(origin)),
    (route) => {
      faults.push(route.request().url());
      return route.abort();
    },
  );
  if (mock) {
    const body = `import { WeftError } from './errors.js'; export { WeftError };
      export const { load, probe, checkDevice, cache } = (${standIn})(WeftError);`;
    await context.route('**/weft/dist/index.js', (route) => route.fulfill({ contentType: 'text/javascript', body }));
  }
  if (init) await page.addInitScript(init);
  await page.goto(`${url}some/path/${path}`);
  return ready(page);
}

/** The chat takes no input until it has read what is stored. */
export async function ready(page) {
  await page.waitForSelector('main:not([inert])');
  return page;
}

export async function reload(page) {
  await page.reload();
  await ready(page);
}

export async function secondTab(page) {
  const other = await page.context().newPage();
  await other.goto(page.url());
  return ready(other);
}

export const click = (page, name) => page.getByRole('button', { name, exact: true }).last().click();
export const shows = (page, selector, hasText) => page.locator(selector, { hasText }).last().waitFor();
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());
export const answers = (page) => page.locator('.answer > .markdown').allTextContents();

/** The stand-in's call of that kind and number, once the page has made it. */
export const call = (page, kind, index) =>
  page.evaluateHandle(
    async ([kind, index]) => {
      for (const deadline = Date.now() + 30_000; !window.calls[kind][index]; await new Promise(requestAnimationFrame)) {
        if (Date.now() > deadline) throw new Error(`no ${kind} call ${index}`);
      }
      return window.calls[kind][index];
    },
    [kind, index],
  );

export async function configure(page, fields) {
  await click(page, 'Settings');
  await page.selectOption('#backend', 'cpu');
  for (const [id, value] of Object.entries(fields)) await page.fill(`#${id}`, value);
  await click(page, 'Save');
}

export async function lookUp(page, source) {
  await page.fill('#source', source);
  await page.press('#source', 'Enter');
}

export async function send(page, text) {
  await page.fill('#prompt', text);
  await page.press('#prompt', 'Enter');
}

export async function copiedAnswer(page) {
  await page.waitForSelector('#send');
  await click(page, 'Copy');
  await shows(page, '.answer button', 'Copied');
  return clipboard(page);
}

export async function mockChat(t, options) {
  const page = await open(t, 'index.html', { mock: true, ...options });
  await click(page, 'Continue');
  await click(page, 'Download and chat');
  await (await call(page, 'load', 0)).evaluate((load) => load.resolve());
  return page;
}

export async function assertFits(page) {
  const wide = await page.evaluate(() =>
    [...document.querySelectorAll('html, #picker, #scroller')]
      .filter((part) => part.scrollWidth > part.clientWidth)
      .map((part) => part.id || 'html'),
  );
  assert.deepEqual(wide, []);
}

export async function chatWith(t, model, { fields, ...options } = {}) {
  const page = await open(t, 'index.html', options);
  await configure(page, { temperature: '0', 'max-tokens': '24', ...fields });
  await lookUp(page, `/models/${model}`);
  await click(page, 'Download and chat');
  await page.waitForSelector('#prompt');
  return page;
}

/** The text of each message of the stand-in's chat call. */
export const sent = (chat) => chat.evaluate(({ params }) => params.messages.map(({ content }) => content));

/** What the page makes of each of these texts in turn. */
export const render = (page, ...texts) =>
  page.evaluate(async (texts) => {
    const view = new (await import('./js/chat/markdown.js')).MarkdownView();
    document.body.append(view.element);
    for (const text of texts) view.show(text);
    const tags = [...view.element.querySelectorAll('*')].map((element) => element.localName).join(' ');
    const links = [...view.element.querySelectorAll('a')].map((link) => `${link.href} ${link.rel}`);
    return { tags, links, text: view.element.textContent, html: view.element.innerHTML };
  }, texts);

/** The server cuts every connection until the test ends. */
export function goOffline(t) {
  const cut = (socket) => socket.destroy();
  site.server.on('connection', cut).closeAllConnections();
  t.after(() => site.server.off('connection', cut));
}
