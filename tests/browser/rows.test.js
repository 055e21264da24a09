// Raw rows among tokens, and the table that stays in its file. Under Node, on the CPU.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { cache, load } from 'weft-llm';
import * as given from './fixtures.js';
import { mockServer } from './mock-server.js';
import { rejects } from './rejects.js';

const { answer, assertClose, expected, filesOf, fixtures, question, readNpy } = given;
process.env.XDG_CACHE_HOME = given.temporaryFolder();
const cpu = { backend: 'cpu', kv: 'f32' };

/** A token's row of a checkpoint's embedding, which is in F16. */
function embeddingOf(name, token) {
  const bytes = readFileSync(`${fixtures}/${name}/model.safetensors`);
  const start = 8 + bytes.readUInt32LE(0);
  const { dtype, shape, data_offsets } = JSON.parse(bytes.subarray(8, start))['model.embed_tokens.weight'];
  assert.equal(dtype, 'F16');
  return Float32Array.from({ length: shape[1] }, (_, at) => {
    const bits = bytes.readUInt16LE(start + data_offsets[0] + 2 * (token * shape[1] + at));
    const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
    return (bits >> 15 ? -1 : 1) * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
  });
}

test("a raw row of a token's embedding acts as that token, in logits and in a prompt", async (t) => {
  const llm = await load(`${fixtures}/qwen3`, cpu);
  t.after(llm.dispose);
  const { input } = expected('qwen3');
  const raw = input.map((token) => ({ embedding: embeddingOf('qwen3', token) }));
  const mixed = input.map((token, at) => [token, raw[at], { embedding: [...raw[at].embedding] }][at % 3]);

  const complete = (prompt) => llm.completions.create({ prompt, temperature: 0, max_tokens: 8 });
  const [ofTokens, ofRows, again] = [await complete(input), await complete(mixed), await complete(mixed)];
  assert.deepEqual(ofRows.choices, ofTokens.choices);
  assert.deepEqual(
    [ofRows, again].map(({ usage }) => usage.prompt_tokens_details.cached_tokens),
    [1, input.length - 1],
  );
  for (const rows of [raw, mixed]) assertClose(await llm.logits(rows), readNpy(`${fixtures}/qwen3/logits.npy`));

  for (const [row, code, pattern] of [
    [{ embedding: [1, 2] }, 'invalid_input', /row 1 has 2 values/],
    [{ embedding: [1e39] }, 'invalid_input', /finite/],
    [{}, 'invalid_input', /either/],
    [{ token: 1 }, 'unsupported', /^token/],
    ['a', 'invalid_input', /^rows/],
  ])
    await rejects(llm.logits([1, row]), code, pattern);
});

test('a table is read from a path, from Blobs or from the cache, after the call that loaded it is over', async (t) => {
  const server = await mockServer(filesOf('gemma4', '/c/'));
  t.after(server.close);
  const files = given.asFiles(filesOf('gemma4', ''));
  for (const source of [`${fixtures}/gemma4`, files, `${server.url}/c/`, `${server.url}/c/`]) {
    const controller = new AbortController();
    const llm = await load(source, { ...cpu, tables: 'file', signal: controller.signal });
    controller.abort();
    assertClose(await llm.logits(expected('gemma4').input), readNpy(`${fixtures}/gemma4/logits.npy`));
    const { choices } = await llm.chat.completions.create(question).finally(llm.dispose);
    assert.equal(choices[0].message.content, answer('gemma4'));
  }
});

test('only a table that stays in its file needs that file', async (t) => {
  const server = await mockServer(filesOf('gemma4', '/c/'));
  t.after(server.close);
  const source = `${server.url}/c/`;
  const inFile = await load(source, { ...cpu, tables: 'file' });
  // `auto` keeps so small a table in memory.
  const inMemory = await load(source, cpu);
  assert.ok(await cache.delete(source));
  assert.equal((await inMemory.logits([1]).finally(inMemory.dispose)).length, 1);
  await rejects(inFile.logits([1]).finally(inFile.dispose), 'io');
});
