// Runs conformance models through the package on the GPU: node conformance.js dawn|chromium FOLDER NAME...

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import * as onNode from 'weft-llm';
import { openPage } from './browser.js';
import { nmse, readNpy } from './fixtures.js';

/** The whole input, then prefixes that take the kernels for few rows and for one. */
async function evaluate([model, input], { load } = globalThis.weft) {
  const llm = await load(model, { backend: 'gpu' });
  const results = [];
  for (const rows of [input.length, 7, 1])
    results.push((await llm.logits(input.slice(0, rows))).flatMap((row) => [...row]));
  await llm.dispose();
  return results;
}

const [place, folder, ...names] = process.argv.slice(2);
const browser = place === 'chromium' ? await openPage(folder) : undefined;
try {
  for (const name of names) {
    const { input } = JSON.parse(readFileSync(`${folder}/${name}/input.json`, 'utf8'));
    const results = await (browser?.page.evaluate(evaluate, [`/models/${name}/model.gguf`, input]) ??
      evaluate([`${folder}/${name}/model.gguf`, input], onNode));
    const reference = readNpy(`${folder}/${name}/logits.npy`);
    const errors = results.map((logits, index) =>
      nmse(logits, index === 0 ? reference : reference.subarray(0, logits.length)),
    );
    console.log(`${name.padEnd(20)} on ${place}: NMSE ${errors.map((error) => error.toExponential(1)).join(', ')}`);
    assert.ok(errors.every((error) => error <= 1e-4));
  }
} finally {
  await browser?.close();
}
