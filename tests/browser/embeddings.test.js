// `embeddings.create` and `rerank`, under Node on the CPU.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { load } from 'weft-llm';
import { serveSite } from '../../scripts/web/site.js';
import { asFiles, assertClose, expected, filesOf, fixtures, temporaryFolder } from './fixtures.js';
import { rejects } from './rejects.js';

const { texts, models } = expected('embeddings');
const cpu = { backend: 'cpu', kv: 'f32' };
const bert = await load(asFiles(filesOf('bert', '')), cpu);
after(() => bert.dispose());

const embed = async (llm, params) => (await llm.embeddings.create(params)).data.map(({ embedding }) => embedding);

test('an encoder and a decoder give the vectors of transformers, with each pooling', async () => {
  for (const [name, pooling, recorded = pooling] of [
    ['bert', undefined, 'mean'],
    ['bert', 'first'],
    ['qwen3', undefined, 'last'],
    ['qwen3', 'mean'],
  ]) {
    const llm = await load(`${fixtures}/${name}`, { ...cpu, pooling });
    assertClose(await embed(llm, { input: texts }).finally(llm.dispose), models[name][recorded].flat());
  }
});

test("requests and answers have OpenAI's shapes", async () => {
  const [text, wanted] = [texts[1], models.bert.mean[1]];
  const ids = await bert.tokenize(`[CLS]${text}[SEP]`);
  const { data, ...rest } = await bert.embeddings.create({ input: [text, text], model: 'mine' });
  const usage = { prompt_tokens: 2 * ids.length, total_tokens: 2 * ids.length };
  assert.deepEqual(rest, { object: 'list', model: 'mine', usage });
  assert.deepEqual(
    data.map(({ object, index }) => `${object} ${index}`),
    ['embedding 0', 'embedding 1'],
  );
  for (const input of [text, ids, [ids]]) assertClose(await embed(bert, { input }), wanted);

  const [base64] = await embed(bert, { input: text, encoding_format: 'base64' });
  assertClose([new Float32Array(Uint8Array.from(Buffer.from(base64, 'base64')).buffer)], wanted);
  const short = wanted.slice(0, 8);
  assertClose(
    await embed(bert, { input: text, dimensions: 8 }),
    short.map((value) => value / Math.hypot(...short)),
  );
});

test('a long text is cut if the request says so, and progress counts the texts', async () => {
  const seen = [];
  const request = { input: ['a '.repeat(400), 'a '.repeat(158)], truncate: true, user: 'me', metadata: { onDone() {} } };
  const { data, usage } = await bert.embeddings.create(request, { onProgress: (progress) => seen.push(progress) });
  assertClose([data[0].embedding], data[1].embedding);
  assert.deepEqual([usage.prompt_tokens, seen.at(-1)], [320, { phase: 'embed', loaded: 2, total: 2 }]);
});

test('by default a text is not cut short, and an encoder writes none', async () => {
  for (const [params, code, pattern] of [
    [{ input: ['a', 'a '.repeat(159)] }, 'context_full', /^text 1: /],
    [{ input: [] }, 'invalid_input', /empty/],
    [{ input: ['a', [1]] }, 'invalid_input', /^input/],
    [{}, 'invalid_input', /^input/],
    [{ input: [99_999] }, 'invalid_input', /vocabulary/],
    [{ input: 'a', dimensions: 999 }, 'invalid_input', /^dimensions/],
    [{ input: 'a', usr: 'me' }, 'unsupported', /^usr/],
  ])
    await rejects(bert.embeddings.create(params), code, pattern);
  await rejects(bert.completions.create({ prompt: 'a' }), 'unsupported', /embedding model/);
  await rejects(bert.logits([1]), 'unsupported', /embedding model/);
});

const recorded = expected('retrieval');

test('a checkpoint with Dense modules and prompts loads from a URL, and from the cache without its server', async () => {
  process.env.XDG_CACHE_HOME = temporaryFolder();
  const { server, url } = await serveSite(0, { '/': `${fixtures}/retrieval` });
  for (const isOnline of [true, false]) {
    const llm = await load(`${url}gemma-embedding/`, { ...cpu, onNotice() {} }).finally(() => isOnline && server.close());
    const vectors = await embed(llm, { input: recorded.texts, prompt_name: 'query' }).finally(llm.dispose);
    assertClose(vectors, recorded.as_query['gemma-embedding'].flat());
  }
});

test('rerank gives the logits of sentence-transformers, best first, and so does its route', async (t) => {
  const llm = await load(`${fixtures}/retrieval/xlm-roberta-reranker`, cpu);
  t.after(llm.dispose);
  const request = { query: recorded.query, documents: recorded.texts, top_n: 3, return_documents: true };
  const best = [...recorded.logits['xlm-roberta-reranker'].entries()].sort((a, b) => b[1] - a[1]).slice(0, 3);
  const routed = await llm.fetch('http://weft/v1/rerank', { method: 'POST', body: JSON.stringify(request) });
  for (const { results } of [await llm.rerank(request), await routed.json()]) {
    assert.deepEqual(
      results.map(({ index, document }) => [index, document.text]),
      best.map(([index]) => [index, recorded.texts[index]]),
    );
    assertClose([results.map(({ logit }) => logit)], best.map(([, logit]) => logit));
  }
  await rejects(llm.rerank({ query: 'a', documents: [1] }), 'invalid_input', /^documents/);
  await rejects(bert.rerank(request), 'unsupported', /no reranker/);
});
