// The demo's jobs on released models, with screenshots at two widths in light and dark.
//   node real-demo.js PICTURE RECORDING SCREENSHOTS
// The models must be in Hugging Face's cache. PICTURE shows the word "Harbour", and RECORDING speaks of a young man.

import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { chromium } from 'playwright-core';
import { serveSite } from '../../scripts/web/site.js';
import { ISOLATED, launchOptions, root } from './browser.js';

const [picture, recording, screenshots] = process.argv.slice(2);
const NOTES = `The studio opens at nine on weekdays, and visitors should ring the bell at the side door first.

Indigo is kept in the blue cupboard on the second floor, next to the madder and the walnut husks.

The large loom was repaired in March. Its new heddles came from a workshop in Lyon, and cost 340 euros.

Lessons for children take place on Saturday mornings. Each of them goes home with a small woven mat.`;

function snapshotOf(name) {
  const { HF_HOME = `${homedir()}/.cache/huggingface`, HF_HUB_CACHE = `${HF_HOME}/hub` } = process.env;
  const snapshots = `${HF_HUB_CACHE}/models--${name.replace('/', '--')}/snapshots`;
  return `${snapshots}/${readdirSync(snapshots)[0]}`;
}

const models = ['HuggingFaceTB/SmolLM2-135M-Instruct', 'HuggingFaceTB/SmolVLM-256M-Instruct', 'openai/whisper-tiny', 'sentence-transformers/all-MiniLM-L6-v2'];
const [chat, sees, hears, searches] = models.map((name) => `/${name}/`);
const mounts = Object.fromEntries(models.map((name) => [`/${name}/`, snapshotOf(name)]));
const { server, url } = await serveSite(0, { '/': `${root}www/site`, ...mounts }, ISOLATED);
const options = launchOptions();
const microphone = ['--use-fake-ui-for-media-stream', '--use-fake-device-for-media-stream', `--use-file-for-fake-audio-capture=${recording}%noloop`];
const browser = await chromium.launchPersistentContext('', { ...options, args: [...options.args, ...microphone] });
browser.setDefaultTimeout(240_000);
const page = await browser.newPage();
const click = (name) => page.getByRole('button', { name }).last().click();

async function shoot(name) {
  for (const [width, height] of [[390, 780], [1000, 680]]) {
    for (const colorScheme of ['dark', 'light']) {
      await page.setViewportSize({ width, height });
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${screenshots}/${name}-${width}-${colorScheme}.png` });
    }
  }
}

async function choose(source) {
  await page.fill('#source', source);
  await page.selectOption('#quant', 'Q8_0');
  await click('Continue');
  await click('Download and chat');
}

async function answer(pattern) {
  await page.waitForSelector('.answer:last-child[aria-busy=false] .again:visible');
  const text = await page.locator('.answer').last().textContent();
  console.log(text);
  assert.match(await page.locator('.answer > .markdown').last().textContent(), pattern);
}

async function send(text) {
  await page.fill('#prompt', text);
  await click('Send');
}

await page.goto(url);
await page.waitForSelector('#device.warn, #device.good');
await shoot('picker');
await click('Settings');
for (const [id, value] of Object.entries({ temperature: '0', 'max-tokens': '120', 'speech-model': hears, 'search-model': searches }))
  await page.fill(`#${id}`, value);
await click('Save');
await choose(chat);
await send('What is the capital of France?');
await answer(/Paris/);
await shoot('chat');

await click('New chat');
await page.setInputFiles('#attached-files', { name: 'studio.txt', mimeType: 'text/plain', buffer: Buffer.from(NOTES) });
await page.waitForSelector('#text-files li');
await send('Where is the indigo kept?');
await click(/^Download \d/);
await answer(/blue cupboard/);
await page.getByText('[1] studio.txt, line 3').click();
await shoot('files');

await click('New chat');
await click('Dictate');
await click(/^Download \d/);
await page.waitForFunction(() => /young man/.test(document.querySelector('#prompt').value));
console.log(await page.inputValue('#prompt'));
await click('Dictate');

await click('Models');
await choose(sees);
await page.waitForSelector('#prompt');
await page.setInputFiles('#attached-files', picture);
await page.waitForSelector('#tray canvas');
await send('What word is printed in the picture?');
await answer(/harbour/i);
await shoot('photo');
await click('History');
await page.waitForSelector('#history-list li');
await shoot('history');

await page.goto(`${url}transcribe.html`);
await page.setInputFiles('#recording', recording);
await page.waitForSelector('#status.good');
assert.match(await page.textContent('#segments'), /young man/);
await shoot('transcribe');

await page.goto(`${url}check.html?only=by+position&model=smollm2-135m`);
await click('Run the checks');
await page.waitForSelector('#row:visible');
console.log(await page.textContent('#row'));
await shoot('check');
await page.goto(`${url}manual/guides/first-chat.html`);
await shoot('manual');
await browser.close();
server.close();
