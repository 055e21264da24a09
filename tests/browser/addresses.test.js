// One copy of each model, however its address is written; the app's own `fetch`; and Hugging Face's cache.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { beforeEach, test } from 'node:test';
import { cache, load, probe } from 'weft-llm';
import { answer, filesOf, fixtures, gguf, largeGguf, question, temporaryFolder } from './fixtures.js';
import { SIZING, mockServer } from './mock-server.js';
import { rejects } from './rejects.js';

const right = answer('rwkv7');
const other = filesOf('rwkv6qwen2', '')['model.gguf'];
const offline = { fetch: () => Promise.resolve(new Response('', { status: 410 })) };
let home;

beforeEach(() => {
  home = process.env.XDG_CACHE_HOME = temporaryFolder();
  for (const name of Object.keys(process.env)) if (name.startsWith('HF_')) delete process.env[name];
});

async function answerOf(source, options) {
  const llm = await load(source, { backend: 'cpu', ...options });
  return (await llm.chat.completions.create(question).finally(llm.dispose)).choices[0].message.content;
}

/** A mock in the place of the real hub, which only this `fetch` reaches. */
async function mockHub(t, files) {
  const server = await mockServer(files);
  t.after(server.close);
  const redirect = (url) => url.replace('https://huggingface.co', server.url).replace('/resolve/main/', '/resolve/c0ffee/');
  const own = (url, init) => (redirect(url).startsWith(server.url) ? fetch(redirect(url), init) : assert.fail(url));
  return { server, online: { fetch: own } };
}

function write(files) {
  for (const [path, bytes] of Object.entries(files)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, bytes);
  }
}

const listed = async () => (await cache.list()).map(({ source }) => source);

const SPELLINGS = [
  'owner/repo',
  'owner/repo:q8_0',
  'owner/repo/m-Q8_0.gguf',
  'hf.co/owner/repo:Q8_0',
  'huggingface.co/owner/repo/',
  'https://huggingface.co/owner/repo/tree/main',
  'https://www.huggingface.co/owner/repo?library=llama-cpp#files',
  'https://huggingface.co/owner/repo?show_file_info=m-Q8_0.gguf',
  'https://hf.co/owner/repo/blob/main/m-Q8_0.gguf',
  'https://huggingface.co/owner/repo/resolve/main/m-Q8_0.gguf?download=true',
];

for (const [first, spellings] of Object.entries({ 'an id': SPELLINGS, 'a URL': SPELLINGS.toReversed() })) {
  test(`every spelling shares one download that ${first} began, and then works offline`, async (t) => {
    const { server, online } = await mockHub(t, { '/hub/m-Q8_0.gguf': gguf });
    for (const source of spellings) assert.equal(await answerOf(source, online), right, source);
    assert.equal(server.requests.filter(({ url }) => url.endsWith('.gguf')).length, 1);
    const sources = await listed();
    assert.equal(sources.length, 1);
    for (const source of [...sources, ...spellings]) assert.equal(await answerOf(source, offline), right, source);
    assert.ok(await cache.delete(spellings[3]));
    assert.deepEqual(await listed(), []);
  });
}

test('a reload follows a name to another file, and replaces the entry', async (t) => {
  const { server, online } = await mockHub(t, { '/hub/m-Q8_0.gguf': gguf });
  await answerOf('owner/repo', online);
  server.files['/hub/m-Q4_K_M.gguf'] = other;
  assert.equal(await answerOf('owner/repo', online), right);
  assert.equal(await answerOf('owner/repo', { ...online, cache: 'reload' }), answer('rwkv6qwen2'));
  assert.equal(await answerOf('owner/repo', offline), answer('rwkv6qwen2'));
  assert.deepEqual(await listed(), ['owner/repo']);
  assert.equal(await answerOf('owner/repo:Q8_0', online), right);
});

test('queries keep files apart, and every listed name loads its own', async () => {
  const files = { '?v=1': gguf, '?v=2': other };
  const online = { fetch: async (url) => new Response(files[new URL(url).search] ?? gguf), worker: true };
  await answerOf('https://example.com/m.gguf?v=1', online);
  assert.equal(await answerOf('example.com/m.gguf?v=2#top', online), answer('rwkv6qwen2'));
  await answerOf('https://example.com/signed.gguf?sig=1', { ...online, cacheKey: 'my model' });
  const answers = [];
  for (const source of await listed()) answers.push(await answerOf(source, offline));
  assert.deepEqual(answers.sort(), [right, right, answer('rwkv6qwen2')].sort());
  await rejects(answerOf('https://example.com/m.gguf', offline), 'io', /410/);
  await rejects(answerOf('my model', { ...online, cache: 'reload' }), 'io', /whole address/);
  assert.ok(await cache.delete('https://example.com/m.gguf?v=1'));
  assert.equal(await answerOf('https://example.com/m.gguf?v=2', offline), answer('rwkv6qwen2'));
});

test('a stopped download is listed by a name that resumes it, and probe says what is left', async (t) => {
  const large = largeGguf();
  const server = await mockServer({ '/m.gguf': large });
  t.after(server.close);
  server.faults = [SIZING, { stallAt: 12_000_000 }];
  const controller = new AbortController();
  const onProgress = ({ loaded }) => loaded >= 12_000_000 && controller.abort();
  await rejects(answerOf(`${server.url}/m.gguf?download=true`, { onProgress, signal: controller.signal }), 'aborted');
  const [source] = await listed();
  assert.equal(source, `${server.url}/m.gguf`);
  const left = async () => (await probe(source, { backend: 'cpu' })).model.downloadBytes;
  assert.equal(await left(), large.length - 12_000_000);
  assert.equal(await answerOf(source), right);
  assert.equal(server.requests.at(-1).start, 12_000_000);
  assert.deepEqual([await left(), await listed()], [0, [source]]);
});

test('entries of the released layout serve their own names and other spellings, offline', async () => {
  const url = 'https://huggingface.co/owner/third/resolve/main/m.gguf';
  const secret = 'https://example.com/m.gguf?secret';
  for (const name of ['owner/first:Q8_0', 'owner/second/m.gguf', `${url}?download=true`, secret]) {
    const folder = `${home}/weft/npm-v1/${createHash('sha256').update(name).digest('hex').slice(0, 24)}`;
    write({
      [`${folder}/k.0`]: gguf,
      [`${folder}/source.json`]: JSON.stringify(name.replace(/\?.*/, '')),
      [`${folder}/complete.json`]: `{"gguf":"m.gguf","files":[["m.gguf",{"key":"k","size":${gguf.length}}]]}`,
    });
    assert.equal(await answerOf(name, offline), right);
  }
  const others = ['hf.co/owner/first/blob/main/m.gguf', url.replace('third', 'second'), 'owner/third/m.gguf'];
  for (const source of [...others, ...(await listed())]) assert.equal(await answerOf(source, offline), right, source);
  await rejects(answerOf('https://example.com/m.gguf', offline), 'io', /410/);
  assert.equal((await listed()).length, 4);
});

test("HF_TOKEN goes to the environment's hub alone", async (t) => {
  const { server, online } = await mockHub(t, { '/hub/m.gguf': gguf });
  process.env.HF_TOKEN = 'hf_own';
  const sent = async (options) => {
    await answerOf('owner/repo', { cache: 'none', ...options });
    return [...new Set(server.requests.splice(0).map(({ authorization }) => authorization))];
  };
  assert.deepEqual(await sent(online), ['Bearer hf_own']);
  assert.deepEqual(await sent({ hub: server.url }), [undefined]);
  process.env.HF_ENDPOINT = server.url;
  assert.deepEqual(await sent({}), ['Bearer hf_own']);
});

test("a model in Hugging Face's cache is not downloaded, but a small file that it lacks is", async (t) => {
  const { server, online } = await mockHub(t, filesOf('llama', '/hub/'));
  const repository = `${home}/huggingface/hub/models--owner--repo`;
  const { [`${repository}/snapshots/c0ffee/chat_template.jinja`]: template, ...files } = filesOf(
    'llama',
    `${repository}/snapshots/c0ffee/`,
  );
  assert.ok(template);
  write({ ...files, [`${repository}/refs/main`]: 'c0ffee', [`${repository}/snapshots/c0ffee/m-Q8_0.gguf`]: gguf });
  assert.equal(await answerOf('owner/repo:Q8_0', online), right);
  assert.deepEqual(server.requests, []);
  assert.equal(await answerOf('owner/repo', online), answer('llama'));
  assert.ok(!server.requests.some(({ url }) => /safetensors|tokenizer\.json/.test(url)));
  assert.equal((await probe('owner/repo', { backend: 'cpu', ...online })).model.downloadBytes, 0);
  assert.deepEqual(await listed(), []);
});

test('progress covers the whole load, and a long prompt', async (t) => {
  const server = await mockServer({ ...filesOf('qwen3', '/m/'), '/lora.gguf': filesOf('lora', '')['first.gguf'] });
  t.after(server.close);
  const reports = [];
  const options = { backend: 'cpu', lora: `${server.url}/lora.gguf`, onProgress: (progress) => reports.push(progress) };
  const llm = await load(`${server.url}/m/`, options);
  for (const field of ['fraction', 'loaded']) {
    const values = reports.map(({ overall }) => overall[field]);
    assert.deepEqual(
      values,
      values.toSorted((a, b) => a - b),
    );
  }
  const files = new Set(reports.flatMap(({ phase, file }) => (phase === 'download' ? [file] : [])));
  const bytes = [...files].reduce((sum, file) => sum + (server.files[`/m/${file}`] ?? server.files[`/${file}`]).length, 0);
  assert.ok(files.size > 3 && reports[0].overall.fraction === 0);
  assert.deepEqual(reports.at(-1).overall, { fraction: 1, loaded: bytes, total: bytes });

  const steps = [];
  const onPromptProgress = ({ loaded, total }) => steps.push([loaded, total]);
  await llm.completions.create({ prompt: Array(70).fill(9), max_tokens: 3 }, { onPromptProgress });
  assert.deepEqual(
    steps,
    [32, 64, 70].map((loaded) => [loaded, 70]),
  );
  await llm[Symbol.asyncDispose]();
  await rejects(llm.tokenize('a'), 'disposed');
});

test("messages name the package's options", async (t) => {
  const { online } = await mockHub(t, filesOf('llama', '/hub/'));
  await rejects(load('owner/repo:Q8_0', { backend: 'cpu', ...online }), 'invalid_input', /; the option quant quantises/);
  await rejects(load(`${fixtures}/llama`, { device: {} }), 'invalid_input', /must be a GPUDevice/);
});
