// How a model finds its vision projector, and keeps it. Under Node, on the CPU.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cache, load } from 'weft-llm';
import { assertClose, filesOf, temporaryFolder } from './fixtures.js';
import { mockServer } from './mock-server.js';
import { rejects } from './rejects.js';
import { converted, logitsOf, rowsWith } from './vision.js';

const { folder, model, projector } = converted();
const cpu = { backend: 'cpu', kv: 'f32' };
const assertSees = async (llm, options) => assertClose(await llm.logits(rowsWith(), options), logitsOf('qwen3vl'));

async function assertLoadsAndSees(source, options) {
  const llm = await load(source, { ...cpu, ...options });
  await assertSees(llm).finally(llm.dispose);
}

/** Each test has an empty cache and a server of its own. */
function scenario(name, files, run) {
  test(name, async (t) => {
    process.env.XDG_CACHE_HOME = temporaryFolder();
    const server = await mockServer(files);
    t.after(server.close);
    await run(server, () => server.requests.splice(0).map(({ url }) => url.replace(/.*\//, '')));
  });
}

test('it is found beside a path and among files, or named', async () => {
  await assertLoadsAndSees(`${folder}/m.gguf`);
  await assertLoadsAndSees([new File([projector], 'mmproj-F32.gguf'), new File([model], 'm.gguf')]);
  await assertLoadsAndSees(new Blob([model]), { mmproj: new Blob([projector]) });
  const alone = await load(new Blob([model]), cpu);
  await rejects(assertSees(alone).finally(alone.dispose), 'unsupported', /no mmproj file/);
  await rejects(load(new Blob([model]), { ...cpu, mmproj: 'owner/repo' }), 'invalid_input', /must name a file/);
  await rejects(load(new Blob([model]), { ...cpu, mmproj: new Blob(['text']) }), 'invalid_model');
});

const onHub = { '/hub/q/m-Q8_0.gguf': model, '/hub/mmproj-F16.gguf': projector };

scenario("a hub id fetches it at the first picture, into the model's own entry", onHub, async (server, asked) => {
  const options = { ...cpu, hub: server.url };
  await (await load('owner/repo', options)).dispose();
  const llm = await load('owner/repo', options);
  assert.deepEqual(asked(), ['main', 'm-Q8_0.gguf']);

  const [controller, files] = [new AbortController(), new Set()];
  server.faults = [{ stallAt: 1000 }];
  await rejects(assertSees(llm, { signal: controller.signal, onProgress: () => controller.abort() }), 'aborted');
  await assertSees(llm, { onProgress: ({ file }) => file && files.add(file) }).finally(llm.dispose);
  assert.deepEqual([...files], ['mmproj-F16.gguf']);

  // Looking for a newer model keeps a projector that has not changed.
  await (await load('owner/repo', { ...options, cache: 'reload' })).dispose();
  asked();
  await assertLoadsAndSees('owner/repo', options);
  const [{ source, bytes, complete }, ...others] = await cache.list();
  assert.deepEqual([asked(), source, complete, others], [[], 'owner/repo', true, []]);
  assert.ok(bytes > model.length + projector.length);
});

scenario("the URL of a hub's file finds it in that repository", onHub, async (server) => {
  for (const cache of ['default', 'none'])
    await assertLoadsAndSees(`${server.url}/owner/repo/resolve/c0ffee/q/m-Q8_0.gguf`, { hub: server.url, cache });
});

scenario(
  'any other URL tries the usual names, and keeps no damaged file',
  { '/m.gguf': model },
  async (server, asked) => {
    const llm = await load(`${server.url}/m.gguf`, cpu);
    await rejects(assertSees(llm), 'unsupported', /no mmproj file/);
    assert.deepEqual(asked(), ['m.gguf', 'mmproj-m.gguf', 'mmproj-F16.gguf', 'mmproj.gguf']);
    server.files['/mmproj.gguf'] = projector.subarray(0, projector.length / 2);
    await rejects(assertSees(llm), 'io', /mmproj\.gguf arrived damaged/);
    server.files['/mmproj.gguf'] = projector;
    await assertSees(llm).finally(llm.dispose);
    asked();
    await assertLoadsAndSees(`${server.url}/m.gguf`);
    assert.deepEqual(asked(), []);
  },
);

scenario(
  'a cached checkpoint that has seen a picture sees the next offline',
  filesOf('qwen3vl', '/c/'),
  async (server, asked) => {
    await assertLoadsAndSees(`${server.url}/c/`);
    asked();
    await assertLoadsAndSees(`${server.url}/c/`);
    assert.deepEqual(asked(), []);
  },
);

scenario(
  'one that is named has an entry of its own',
  { '/m.gguf': model, '/eyes.gguf': projector },
  async ({ url }) => {
    await assertLoadsAndSees(`${url}/m.gguf`, { mmproj: `${url}/eyes.gguf`, cacheKey: 'mine' });
    assert.deepEqual(
      (await cache.list()).map(({ source }) => source),
      [`${url}/eyes.gguf`, 'mine'],
    );
  },
);
