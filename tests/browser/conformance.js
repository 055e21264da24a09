// Runs conformance models on WebGPU, whole and in steps of 7 and 1: node conformance.js FOLDER NAME...

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { openPage } from './browser.js';
import { callEngine, nmse, readNpy } from './engine.js';

const [folder, ...names] = process.argv.slice(2);
const { page, close } = await openPage(folder);
try {
  for (const name of names) {
    const { input } = JSON.parse(readFileSync(`${folder}/${name}/input.json`, 'utf8'));
    const reference = readNpy(`${folder}/${name}/logits.npy`);
    const vocabulary = reference.length / input.length;
    const ends = [7, 14, 21, 22, 23, 24, 25];
    const steps = ends.map((end, at) => ['append', input.slice(ends[at - 1] ?? 0, end)]);
    const results = await callEngine(page, `/models/${name}/model.gguf`, [...steps, ['logits', input]]);
    const whole = nmse(results.pop(), reference);
    const stepwise = nmse(results.flat(), ends.flatMap((end) => [...reference.subarray((end - 1) * vocabulary, end * vocabulary)]));
    console.log(`${name.padEnd(20)} in Chromium: NMSE ${whole.toExponential(1)}, in steps ${stepwise.toExponential(1)}`);
    assert.ok(whole <= 1e-4 && stepwise <= 1e-4);
  }
} finally {
  await close();
}
