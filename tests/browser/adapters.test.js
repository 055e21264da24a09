// LoRA adapters, under Node on the CPU.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { cache, load } from 'weft-llm';
import { asFiles, assertClose, expected, filesOf, fixtures, readNpy, temporaryFolder } from './fixtures.js';
import { mockServer } from './mock-server.js';
import { rejects } from './rejects.js';

process.env.XDG_CACHE_HOME = temporaryFolder();
const cpu = { backend: 'cpu', kv: 'f32' };
const [first, second] = ['first', 'second'].map((name) => `${fixtures}/lora/${name}.gguf`);
const prompt = expected('qwen3').input.slice(0, 12);
const assertGives = async (llm, name) =>
  assertClose(await llm.logits(prompt), readNpy(`${fixtures}/${name}.npy`).subarray(0, 12 * 330));

test('an adapter is loaded, scaled, swapped and removed as transformers merges it', async (t) => {
  const server = await mockServer({ ...filesOf('qwen3', '/c/'), '/hub/lora.gguf': readFileSync(second) });
  t.after(server.close);
  const llm = await load(`${server.url}/c/`, { ...cpu, lora: first, hub: server.url, token: 'secret' });
  t.after(llm.dispose);
  await assertGives(llm, 'lora/first-1');
  await llm.scaleAdapter(0.5);
  await assertGives(llm, 'lora/first-0.5');

  // Whatever read the model's own weights again would now fail.
  assert.ok(await cache.delete(`${server.url}/c/`));
  server.requests.length = 0;
  await llm.loadAdapter('owner/repo');
  await assertGives(llm, 'lora/second-1');
  assert.deepEqual(
    server.requests.map(({ authorization }) => authorization),
    ['Bearer secret', 'Bearer secret'],
  );
  await llm.loadAdapter(new Blob([readFileSync(first)]), { scale: 0.5 });
  await assertGives(llm, 'lora/first-0.5');
  await llm.removeAdapter();
  await assertGives(llm, 'qwen3/logits');
  await rejects(llm.scaleAdapter(1), 'invalid_input', /no adapter/);
});

test('cached prefixes and saved state belong to one adapter at one scale', async (t) => {
  const llm = await load(`${fixtures}/qwen3`, { ...cpu, lora: first });
  t.after(llm.dispose);
  const cached = async () =>
    (await llm.completions.create({ prompt, max_tokens: 1 })).usage.prompt_tokens_details.cached_tokens;
  assert.deepEqual([await cached(), await cached()], [0, 11]);
  const saved = await llm.saveState();
  await llm.scaleAdapter(0.5);
  assert.equal(await cached(), 0);
  await rejects(llm.restoreState(saved), 'invalid_state', /another adapter/);
  await llm.scaleAdapter(1);
  await llm.restoreState(saved);
  assert.equal(await cached(), 11);
});

test('an adapter that does not fit is refused, and the last one stays', async (t) => {
  const llm = await load(`${fixtures}/qwen3`, { ...cpu, lora: first });
  t.after(llm.dispose);
  await rejects(llm.loadAdapter(`${fixtures}/rwkv7/model.gguf`), 'invalid_model', /not a LoRA adapter/);
  await rejects(llm.loadAdapter(`${fixtures}/qwen3`), 'invalid_input', /not a GGUF/);
  await rejects(llm.loadAdapter(second, { scale: NaN }), 'invalid_input', /^scale/);
  await rejects(llm.scaleAdapter(1e6), 'invalid_input', /-1000 to 1000/);
  await assertGives(llm, 'lora/first-1');
  await rejects(load(`${fixtures}/llama`, { ...cpu, lora: first }), 'invalid_model', /for a qwen3 model/);
});

test("PEFT's adapter loads from files, a folder's URL and the hub", async (t) => {
  const server = await mockServer({ ...filesOf('peft/llama', '/a/'), ...filesOf('peft/llama', '/hub/') });
  t.after(server.close);
  const llm = await load(`${fixtures}/llama`, { ...cpu, hub: server.url });
  t.after(llm.dispose);
  for (const source of [asFiles(filesOf('peft/llama', '')), `${server.url}/a/`, 'owner/repo', `${fixtures}/peft/llama`]) {
    await llm.loadAdapter(source);
    assertClose(await llm.logits(expected('peft').input), readNpy(`${fixtures}/peft/llama/logits.npy`));
    await llm.removeAdapter();
  }
});
