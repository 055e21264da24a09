// Runs conformance models through the package on the GPU: node conformance.js dawn|chromium FOLDER NAME...

import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import * as onNode from 'weft-llm';
import { openPage } from './browser.js';
import { nmse, readNpy } from './fixtures.js';

/** The whole input, then prefixes that take the kernels for few rows and for one. */
async function evaluate([model, options, input], { load } = globalThis.weft) {
  const llm = await load(model, { backend: 'gpu', ...options });
  const results = [];
  for (const rows of [input.length, 7, 1])
    results.push((await llm.logits(input.slice(0, rows))).flatMap((row) => [...row]));
  await llm.dispose();
  return results;
}

/** The arguments of `evaluate`, with the cases' files under `prefix`. */
function caseOf(folder, name, prefix) {
  const [has, at] = [(file) => existsSync(`${folder}/${name}/${file}`), (file) => posix.join(prefix, name, file)];
  const read = (file, encoding) => readFileSync(`${folder}/${name}/${file}`, encoding);
  const { model = 'model.gguf' } = has('about.json') ? JSON.parse(read('about.json', 'utf8')) : {};
  const options = ['mmproj', 'lora'].filter((option) => has(`${option}.gguf`));
  const inline = (row) => (row.image ? { image: `data:image/png;base64,${read(row.image, 'base64')}` } : row);
  return [
    at(model),
    Object.fromEntries(options.map((option) => [option, at(`${option}.gguf`)])),
    JSON.parse(read('input.json', 'utf8')).input.map(inline),
  ];
}

const [place, folder, ...names] = process.argv.slice(2);
const browser = place === 'chromium' ? await openPage(folder) : undefined;
try {
  for (const name of names) {
    const results = await (browser?.page.evaluate(evaluate, caseOf(folder, name, '/models')) ??
      evaluate(caseOf(folder, name, folder), onNode));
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
