// The example extension, loaded in Chromium as its instructions say.

import { cpSync } from 'node:fs';
import { chromium } from 'playwright-core';
import { launchOptions, root } from './browser.js';
import { temporaryFolder } from './fixtures.js';

/** It asks for no host permission, so a model's server must allow other origins, as the hub does. */
export const CORS = { 'access-control-allow-origin': '*', 'access-control-allow-headers': 'range' };

/** `check(model, text)` fills the popup in, and resolves to its last word. */
export async function openExtension() {
  const [extension, options] = [temporaryFolder(), launchOptions()];
  cpSync(`${root}examples/js/extension`, extension, { recursive: true });
  for (const part of ['dist', 'wasm']) cpSync(`${root}www/${part}`, `${extension}/www/${part}`, { recursive: true });
  const args = [...options.args, `--disable-extensions-except=${extension}`, `--load-extension=${extension}`];
  const context = await chromium.launchPersistentContext(temporaryFolder(), { ...options, args });
  const worker = context.serviceWorkers()[0] ?? (await context.waitForEvent('serviceworker'));
  const page = await context.newPage();
  const check = async (model, text) => {
    await page.goto(new URL('popup.html', worker.url()).href);
    await page.getByLabel('Model').fill(model);
    await page.getByLabel('Text').fill(text);
    await page.getByRole('button').click();
    return page.locator('output', { hasText: /^(Tone|Failed):/ }).textContent({ timeout: 600_000 });
  };
  return { check, close: () => context.close() };
}
