// Released Whisper and SmolVLM in Chromium, through the tarball, on the CPU and on WebGPU.
//
//   node real-media.js WHISPER RECORDING SMOLVLM PICTURE
//
// RECORDING speaks of a young man, and PICTURE shows the word "Harbour".

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { launch, servePackage } from '../browser/browser.js';
import { installPacked } from './project.js';

const [whisper, recording, smolVlm, picture] = process.argv.slice(2);

async function hear({ backend, bytes }) {
  const llm = await window.weft.load('/models/', { backend, cache: 'none' });
  return (await llm.audio.transcriptions.create({ file: new Blob([Uint8Array.from(bytes)]) })).text;
}

async function see({ backend, bytes }) {
  const llm = await window.weft.load('/models/', { backend, cache: 'none', imagePixels: 262144, pacing: 'off' });
  const content = [
    { type: 'image_url', image_url: { url: Uint8Array.from(bytes) } },
    { type: 'text', text: 'What word is printed in the picture?' },
  ];
  const request = { messages: [{ role: 'user', content }], temperature: 0, max_tokens: 3 };
  return (await llm.chat.completions.create(request)).choices[0].message.content;
}

const www = await installPacked();
for (const backend of ['cpu', 'gpu']) {
  for (const [model, file, run, wanted] of [
    [whisper, recording, hear, /^He was not an ill-disposed young man\.$/],
    [smolVlm, picture, see, /Harbour/],
  ]) {
    const [site, browser] = [await servePackage(model, www), await launch()];
    const page = await site.newPage(browser);
    const text = await page.evaluate(run, { backend, bytes: [...readFileSync(file)] }).finally(site.close);
    await browser.close();
    console.log(`on the ${backend}: ${text}`);
    assert.match(text, wanted);
  }
}
