// The tarball in Chromium, through bundlers, through none, and from another origin.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { after, before, test } from 'node:test';
import { stripVTControlCharacters } from 'node:util';
import { serveSite } from '../../scripts/web/site.js';
import { ISOLATED, launch } from '../browser/browser.js';
import { expected, model } from './fixture.js';
import { newProject, pack, run, tool } from './project.js';

let browser, models, tarball;

before(async () => {
  [browser, models, tarball] = await Promise.all([launch({ webgpu: false }), serveSite(0, { '/model/': model }), pack()]);
});
after(async () => {
  models.server.close();
  await browser.close();
});

async function assertChats(url, given = {}) {
  const page = await browser.newPage();
  try {
    await page.goto(url);
    const chat = (options) => page.evaluate((args) => window.chat(...args), [`${models.url}model/`, { ...given, ...options }]);
    await page.waitForFunction(() => window.chat);
    assert.deepEqual(await chat({ backend: 'cpu', worker: false }), { text: expected, backend: 'cpu' });
    // Without wasm in the page, only a worker can answer.
    await page.reload();
    await page.waitForFunction(() => window.chat);
    await page.evaluate(() => delete window.WebAssembly);
    assert.deepEqual(await chat({ backend: 'cpu' }), { text: expected, backend: 'cpu' });
  } finally {
    await page.close();
  }
}

/** Resolves to the address of the folder. */
async function serve(t, folder, prefix, headers) {
  const { server, url } = await serveSite(0, { [prefix]: folder }, headers);
  t.after(() => server.close());
  return new URL(prefix, url).href;
}

async function assertChatsFrom(t, folder, prefix, options) {
  await assertChats(`${await serve(t, folder, prefix)}index.html`, options);
}

function withImportMap(project, address) {
  const map = JSON.stringify({ imports: { 'weft-llm': address } });
  const page = readFileSync(`${project}/index.html`, 'utf8');
  writeFileSync(`${project}/index.html`, page.replace('<script', `<script type="importmap">${map}</script><script`));
}

async function startVite(t, project, ...args) {
  const flags = [...args, '--host', '127.0.0.1'];
  const vite = spawn(`${project}/node_modules/.bin/vite`, flags, { cwd: project, stdio: ['pipe', 'pipe', 'inherit'] });
  t.after(() => vite.kill());
  for await (const line of createInterface({ input: vite.stdout })) {
    const url = /http:\/\/127\S+/.exec(stripVTControlCharacters(line))?.[0];
    if (url) return url;
  }
  throw new Error('Vite did not start');
}

for (const major of [7, 8]) {
  test(`Vite ${major}`, async (t) => {
    const project = await newProject(tarball, `vite@${major}`);
    await t.test('dev', async (t) => assertChats(await startVite(t, project)));
    await t.test('build', async (t) => {
      await tool(project, 'vite', 'build');
      await assertChats(await startVite(t, project, 'preview'));
    });
    await t.test('server-side rendering can import it, without Dawn', async () => {
      await tool(project, 'vite', 'build', '--ssr', 'src/chat.js', '--outDir', 'server');
      await run(project, process.execPath, 'server/chat.js');
    });
  });
}

test('webpack 5', async (t) => {
  const project = await newProject(tarball, 'webpack@5', 'webpack-cli@7');
  await tool(project, 'webpack');
  writeFileSync(`${project}/dist/index.html`, '<!doctype html><script type="module" src="main.js"></script>');
  await assertChatsFrom(t, `${project}/dist`, '/app/');
});

test('a bare module script', async (t) => {
  const project = await newProject(tarball);
  withImportMap(project, './node_modules/weft-llm/www/dist/index.js');
  await assertChatsFrom(t, project, '/app/');
});

test('a second origin, in a handful of requests, and with threads', async (t) => {
  const project = await newProject(tarball);
  const cdn = await serve(t, `${project}/node_modules/weft-llm`, '/weft-llm/');
  withImportMap(project, `${cdn}www/dist/index.js`);
  await assertChatsFrom(t, project, '/app/');

  const context = await browser.newContext();
  t.after(() => context.close());
  const [page, fetched] = [await context.newPage(), []];
  context.on('request', (request) => request.url().startsWith(cdn) && fetched.push(request.url()));
  await page.goto(`${await serve(t, project, '/app/', ISOLATED)}index.html`);
  const load = async (source, threads) => {
    const onNotice = (text) => (globalThis.notice = text);
    await (await import('weft-llm')).load(source, { backend: 'cpu', threads, onNotice });
    return globalThis.notice;
  };
  const loadWith = (threads) => page.evaluate(`(${load})('${models.url}model/', ${threads})`);
  assert.equal(await loadWith(1), undefined);
  assert.ok(fetched.length <= 5, fetched.join());
  assert.deepEqual([await loadWith(2), page.workers().length], [undefined, 3]);
});

for (const format of ['esm', 'iife']) {
  test(`esbuild, as ${format}: the error gives the line of set-up, and that works`, async (t) => {
    const project = await newProject(tarball, 'esbuild');
    await tool(project, 'esbuild', 'src/index.js', '--bundle', `--format=${format}`, '--outfile=public/main.js');
    writeFileSync(`${project}/public/index.html`, '<!doctype html><script type="module" src="main.js"></script>');
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(`${await serve(t, `${project}/public`, '/')}index.html`);
    const message = await page.evaluate((source) => window.chat(source).catch(String), `${models.url}model/`);
    assert.doesNotMatch(message, /Content-Security-Policy/);
    const [, command, assets] = /`(cp .*?)`.*`assets: '(.*?)'`/.exec(message);
    await run(project, 'sh', '-c', command);
    await assertChatsFrom(t, `${project}/public`, '/', { assets });

    cpSync(`${project}/public/weft/worker.js`, `${project}/public/own-worker.js`);
    const apart = await serve(t, `${project}/public/weft`, '/wasm/');
    await assertChatsFrom(t, `${project}/public`, '/', { assets: apart, workerUrl: '/own-worker.js' });
  });
}

test('Next', async (t) => {
  const project = await newProject(tarball, 'next', 'react', 'react-dom');
  mkdirSync(`${project}/app`);
  writeFileSync(`${project}/next.config.js`, "export default { output: 'export' };");
  writeFileSync(`${project}/app/layout.js`, 'export default ({ children }) => <html><body>{children}</body></html>;');
  writeFileSync(
    `${project}/app/page.js`,
    `'use client';
    import { useEffect } from 'react';
    import { chat } from '../src/chat.js';
    export default function Page() {
      useEffect(() => void (window.chat = chat));
      return null;
    }`,
  );
  process.env.NEXT_TELEMETRY_DISABLED = '1';
  for (const bundler of ['--turbopack', '--webpack']) {
    await t.test(bundler, async (t) => {
      await tool(project, 'next', 'build', bundler);
      await assertChatsFrom(t, `${project}/out`, '/');
    });
  }
});
