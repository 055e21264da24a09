// Headless Chromium with WebGPU, and a loopback server for the page and for models.

import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { serveSite } from '../../scripts/site.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** The files of the folder `models` are served under /models/. */
export async function openPage(models, { webgpu = true } = {}) {
  assert.ok(process.env.CHROMIUM, 'set CHROMIUM to the path of the browser, or run scripts/test');
  const args = ['--disable-background-networking', '--disable-component-update', '--disable-quic'];
  if (webgpu) args.push('--enable-unsafe-webgpu');
  else args.push('--disable-gpu');
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });

  const { server, url } = await serveSite(0, models);
  const page = await browser.newPage({ viewport: { width: 820, height: 640 } });
  await page.goto(url);
  const close = async () => {
    await browser.close();
    server.close();
  };
  return { page, close };
}

/** Fills in the form as a visitor would, and returns what the page then shows. */
export async function ask(page, { model, backend, prompt, tokens, quant = '', timeout = 300_000 }) {
  await page.fill('[name=model]', model);
  await page.selectOption('[name=backend]', backend);
  await page.selectOption('[name=quant]', { value: quant });
  await page.fill('[name=prompt]', prompt);
  await page.fill('[name=tokens]', String(tokens));
  await page.click('button');
  await page.waitForSelector('button:enabled', { timeout });
  const parts = ['answer', 'status', 'notice', 'error'];
  return Object.fromEntries(await Promise.all(parts.map(async (id) => [id, await page.textContent(`#${id}`)])));
}
