// Headless Chromium, and a blank page that has imported the package.

import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { serveSite } from '../../scripts/web/site.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** The headers that let a page share memory among threads. */
export const ISOLATED = { 'cross-origin-opener-policy': 'same-origin', 'cross-origin-embedder-policy': 'require-corp' };

export function launchOptions({ webgpu = true } = {}) {
  assert.ok(process.env.CHROMIUM, 'set CHROMIUM to the path of the browser, or run scripts/test');
  const args = ['--disable-background-networking', '--disable-component-update', '--disable-quic'];
  return { executablePath: process.env.CHROMIUM, args: [...args, webgpu ? '--enable-unsafe-webgpu' : '--disable-gpu'] };
}

export function launch(options) {
  return chromium.launch(launchOptions(options));
}

/**
 * Serves the package under the strictest policy that it supports, and `models` under /models/. In a page from
 * `newPage`, the package is the global `weft`. `www` may be that folder of an installed copy.
 */
export async function servePackage(models, www = `${root}/www`, headers = {}) {
  const mounts = { '/': `${root}/tests/browser/page`, '/weft/': www, '/models/': models };
  const { server, url } = await serveSite(0, mounts, {
    'content-security-policy': "script-src 'self' 'wasm-unsafe-eval'",
    ...headers,
  });
  const newPage = async (context) => {
    const page = await context.newPage();
    await page.goto(url);
    return page;
  };
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  return { server, url, newPage, close };
}

export async function openPage(models, options) {
  const [browser, site] = [await launch(options), await servePackage(models)];
  const context = await browser.newContext();
  const close = async () => {
    await browser.close();
    site.close();
  };
  return { page: await site.newPage(context), newPage: () => site.newPage(context), browser, url: site.url, close };
}
