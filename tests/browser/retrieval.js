// Compares released embedders and a reranker with what sentence-transformers gave: natively, and in Chromium.
//   WEFT=COMMAND node retrieval.js

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { openPage } from './browser.js';
import { cosine, fixtures } from './fixtures.js';

const { query, texts, embeddings, logits } = JSON.parse(readFileSync(`${fixtures}/retrieval/released.json`, 'utf8'));
const inOrder = (results) => results.toSorted((a, b) => a.index - b.index).map(({ logit }) => logit);

function natively(name, backend) {
  const command = name in logits ? ['rerank', name, query] : ['embed', name];
  const output = execFileSync(process.env.WEFT, [...command, `--backend=${backend}`, '--', ...texts], { encoding: 'utf8' });
  return JSON.parse(`[${output.trim().split('\n')}]`);
}

async function inPage({ backend, query, texts }) {
  const llm = await globalThis.weft.load('/models/', { backend, cache: 'none' });
  if (query) return (await llm.rerank({ query, documents: texts })).results;
  return (await llm.embeddings.create({ input: texts })).data.map(({ embedding }) => embedding);
}

/** The command has downloaded the model. */
async function inChromium(name, backend) {
  const { HF_HOME = `${homedir()}/.cache/huggingface`, HF_HUB_CACHE = `${HF_HOME}/hub` } = process.env;
  const snapshots = `${HF_HUB_CACHE}/models--${name.replace('/', '--')}/snapshots`;
  const { page, close } = await openPage(`${snapshots}/${readdirSync(snapshots)[0]}`);
  return page.evaluate(inPage, { backend, texts, query: name in logits && query }).finally(close);
}

for (const name of Object.keys({ ...embeddings, ...logits })) {
  for (const [place, run] of Object.entries({ natively, 'in Chromium': inChromium })) {
    for (const backend of ['cpu', 'gpu']) {
      const actual = await run(name, backend);
      assert.equal(actual.length, texts.length);
      const label = `${name} ${place}, on the ${backend}`;
      if (name in logits) {
        const error = Math.max(...inOrder(actual).map((logit, at) => Math.abs(logit - logits[name][at])));
        console.log(`${label}: the logits are within ${error.toFixed(5)}`);
        assert.ok(error <= 0.02);
      } else {
        const lowest = Math.min(...actual.map((vector, at) => cosine(vector, embeddings[name][at])));
        console.log(`${label}: the lowest cosine is ${lowest.toFixed(7)}`);
        assert.ok(lowest >= 0.9999);
      }
    }
  }
}
