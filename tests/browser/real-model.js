// Asks the page one question on WebGPU and prints the answer: node real-model.js CHECKPOINT QUESTION SCREENSHOT

import assert from 'node:assert/strict';
import { ask, openPage } from './browser.js';

const [checkpoint, prompt, screenshot] = process.argv.slice(2);
const { page, close } = await openPage(checkpoint);
try {
  const shown = await ask(page, { model: '/models/', backend: 'gpu', prompt, tokens: 16, timeout: 1_800_000 });
  await page.screenshot({ path: screenshot });
  assert.equal(shown.error, '');
  assert.match(shown.status, /webgpu/i);
  console.log(`${shown.answer} (${shown.status})`);
} finally {
  await close();
}
