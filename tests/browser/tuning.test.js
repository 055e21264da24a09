// Tuning, remembered checks and speculation through the package, on Dawn.

import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { cache, load, tune } from 'weft-llm';
import { answer, fixtures, flat, gguf, nmse, question, temporaryFolder } from './fixtures.js';
import { SIZING, mockServer } from './mock-server.js';
import { rejects } from './rejects.js';

const file = `${(process.env.XDG_CACHE_HOME = temporaryFolder())}/weft/npm-v1/tuning/high-performance-v1.json`;

/** What the tuning run has stored its result under. */
let deviceKey;

async function assertAnswers(options) {
  const llm = await load(`${fixtures}/llama`, { backend: 'gpu', kv: 'f32', ...options });
  const { choices } = await llm.chat.completions.create(question).finally(llm.dispose);
  assert.equal(choices[0].message.content, answer('llama'));
}

/** The kernels that loading and a prompt of nine rows compile. */
async function compiled(options) {
  const { prototype } = (await import('webgpu')).globals.GPUDevice;
  const [create, labels] = [prototype.createShaderModule, new Set()];
  prototype.createShaderModule = function (descriptor) {
    labels.add(descriptor.label);
    return create.call(this, descriptor);
  };
  const llm = await load(`${fixtures}/llama`, { backend: 'gpu', kv: 'f32', ...options });
  await llm.logits([3, 4, 5, 6, 7, 8, 9, 10, 11]).finally(llm.dispose);
  prototype.createShaderModule = create;
  return labels;
}

/** The same once the kernels have been checked. */
const kernels = () => compiled().then(() => compiled());

test('the check of the kernels is remembered beside the cached models, unless the cache is off', async () => {
  const checks = file.replace('high-performance', 'checks');
  const isChecked = async (options) => (await compiled(options)).has('sample_pick');
  assert.ok((await isChecked({ cache: 'none' })) && !existsSync(checks));
  assert.deepEqual([await isChecked(), await isChecked(), await isChecked({ cache: 'none' })], [true, false, true]);
  writeFileSync(checks, '{"');
  assert.deepEqual([await isChecked(), await isChecked()], [true, false]);
  assert.deepEqual(await cache.list(), []);
});

test('a tuning run is stored, is no model, and serves later loads unless it is damaged', async () => {
  const { trials, stored } = await tune();
  assert.ok(stored && trials.length >= 9 && trials.every(({ ms }) => ms > 0), JSON.stringify(trials));
  const [[key, tuning]] = Object.entries(JSON.parse(readFileSync(file, 'utf8')));
  deviceKey = key;
  for (const { setting, value, chosen } of trials) assert.equal(chosen, tuning[setting] === value);
  assert.deepEqual(await cache.list(), []);

  writeFileSync(file, JSON.stringify({ [key]: { few_rows: 4 } }));
  assert.ok((await kernels()).has('matmul'));
  writeFileSync(file, '{"');
  assert.ok((await kernels()).has('matvec_rows'));
});

test('a first load chooses among kernels during the download, and keeps its choice', async (t) => {
  const stored = () => (existsSync(file) ? readFileSync(file, 'utf8') : '');
  const padded = Buffer.concat([gguf, Buffer.alloc(40 << 20)]);
  const mock = await mockServer({ '/model.gguf': padded });
  t.after(mock.close);
  writeFileSync(file, '');

  // This download never ends.
  mock.faults.push(SIZING, { stallAt: 36 << 20 });
  const controller = new AbortController();
  const options = { backend: 'gpu', autotune: 'always' };
  const stalled = load(`${mock.url}/model.gguf`, { ...options, signal: controller.signal });
  for (let waited = 0; waited < 1200 && !stored().includes('cooperative'); waited++) await setTimeout(100);
  controller.abort();
  await rejects(stalled, 'aborted');
  assert.match(stored(), /layers of .*"cooperative":0/);

  await (await load(`${mock.url}/model.gguf`, options)).dispose();
  const [chosen] = Object.values(JSON.parse(stored()));
  assert.deepEqual(Object.keys(chosen), ['cooperative', 'f16', 'int8', 'unorm', 'slices']);
  await rejects(load(`${fixtures}/llama`, { autotune: true }), 'invalid_input', /autotune must be/);
});

test('logits are exact unless fast is asked for, on the CPU and with the 8-bit matmul', async () => {
  const logits = async (options) => {
    const llm = await load(`${fixtures}/llama`, { quant: 'Q8_0', kv: 'f32', ...options });
    return flat(await llm.logits(Array.from({ length: 21 }, (_, at) => at + 3)).finally(llm.dispose));
  };
  writeFileSync(file, JSON.stringify({ [deviceKey]: { int8: 1, few_rows: 16 } }));
  const exact = await logits({ backend: 'cpu' });
  assert.ok(nmse(await logits({ backend: 'gpu' }), exact) < 1e-9);
  for (const backend of ['cpu', 'gpu']) {
    const error = nmse(await logits({ backend, precision: 'fast' }), exact);
    assert.ok(error > 1e-7 && error < 1e-2, `NMSE ${error} on the ${backend}`);
  }
  await rejects(load(`${fixtures}/llama`, { precision: 'f16' }), 'invalid_input', /precision must be/);
});

test('an answer is the same whenever it guesses', async () => {
  await assertAnswers({ speculation: 'always' });
  await rejects(load(`${fixtures}/llama`, { speculation: true }), 'invalid_input', /speculation must be/);
});
