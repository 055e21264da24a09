// The programs in examples/js, on the tiny models. scripts/acceptance gives them real weights.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { serveSite } from '../../scripts/web/site.js';
import { agentModel } from './agent.js';
import { root } from './browser.js';
import { CORS, openExtension } from './extension.js';
import { fixtures } from './fixtures.js';

const model = agentModel('llama');

async function run(name, ...args) {
  return (await promisify(execFile)(process.execPath, [`${root}examples/js/${name}.js`, ...args])).stdout;
}

test('extraction prints an object of its schema', async () => {
  const found = JSON.parse(await run('extract', model));
  assert.deepEqual(
    Object.entries(found).map(([name, value]) => `${name}: ${typeof value}`),
    ['name: string', 'age: number', 'city: string'],
  );
});

test('the tool loop calls its function, and ends', async () => {
  assert.match(await run('tools', model), /^get_time\(\{\s*"zone":\s*"\w+\/\w+"\s*\}\) = \d\d:\d\d\n/);
});

test('search finds a document that is the query, and prints three by their scores', async () => {
  const query = 'The shop is closed on Sundays.';
  const lines = (await run('search', `${fixtures}/bert`, query, `${fixtures}/retrieval/bert-reranker`)).trim().split('\n');
  const scores = lines.map(parseFloat);
  assert.deepEqual([lines.length, scores], [3, scores.toSorted((a, b) => b - a)]);
  assert.ok(lines.some((line) => line.endsWith(query)));
});

test("the extension's service worker holds an answer to a pattern, and recovers from a failed load", async (t) => {
  const { server, url } = await serveSite(0, { '/': fixtures }, CORS);
  t.after(() => server.close());
  const { check, close } = await openExtension();
  t.after(close);
  assert.match(await check('<b>no model</b>', 'Lovely.'), /^Failed: <b>no model<\/b> is not a URL/);
  assert.match(await check(`${url}llama/`, 'Lovely.'), /^Tone: (Positive|Negative)$/);
});
