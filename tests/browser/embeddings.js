// Compares a checkpoint's embeddings on WebGPU in Chromium with recorded ones:
//   node embeddings.js CHECKPOINT EXPECTED.json

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { openPage } from './browser.js';
import { cosine } from './fixtures.js';

async function embed(input) {
  const llm = await globalThis.weft.load('/models/', { backend: 'gpu' });
  const { data } = await llm.embeddings.create({ input });
  return { device: llm.info.device, vectors: data.map(({ embedding }) => embedding) };
}

const [checkpoint, recorded] = process.argv.slice(2);
const { texts, embeddings } = JSON.parse(readFileSync(recorded, 'utf8'));
const { page, close } = await openPage(checkpoint);
const { device, vectors } = await page.evaluate(embed, texts).finally(close);
const worst = Math.min(...embeddings.map((wanted, index) => cosine(vectors[index], wanted)));
console.log(`${texts.length} texts in Chromium (${device}): the lowest cosine is ${worst.toFixed(8)}`);
assert.ok(texts.length > 0 && worst >= 0.9999);
