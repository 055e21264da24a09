// Downloads and the model cache, in Chromium, against servers that misbehave.
/* global weft */

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { launch, servePackage } from './browser.js';
import { answer, filesOf, fixtures, gguf, largeGguf, question, shards } from './fixtures.js';
import { SIZING, mockServer } from './mock-server.js';
import * as vision from './vision.js';

const [browser, site, large] = [await launch(), await servePackage(), largeGguf()];
after(() => browser.close().then(site.close));
const other = readFileSync(`${fixtures}/rwkv6qwen2/model.gguf`);
const checkpoint = (prefix) => filesOf('llama', prefix);

/** The answer, or the error's code and message. `seen` in the page has the notices and the progress. */
async function ask([source, options, question]) {
  const [seen, controller] = [(globalThis.seen = { notices: [], progress: [] }), new AbortController()];
  const { abortAt = Infinity, ...rest } = options;
  const onProgress = (progress) => seen.progress.push(progress) && progress.loaded >= abortAt && controller.abort();
  const listeners = { onProgress, onNotice: (text) => seen.notices.push(text), signal: controller.signal };
  try {
    const llm = await weft.load(source, { backend: 'cpu', ...listeners, ...rest });
    return (await llm.chat.completions.create(question).finally(llm.dispose)).choices[0].message.content;
  } catch (error) {
    return `${error.code}: ${error.message}`;
  }
}

/** Each test has an empty cache and a server of its own. */
function scenario(name, files, run) {
  test(name, async (t) => {
    const [context, server] = [await browser.newContext(), await mockServer({ ...files })];
    t.after(() => context.close().then(server.close));
    const page = await site.newPage(context);
    const url = `${server.url}/m.gguf`;
    await run({
      page,
      server,
      url,
      context,
      load: (options = {}, source = url, on = page) => on.evaluate(ask, [source, options, question]),
      list: () => page.evaluate(async () => (await weft.cache.list()).map(({ complete }) => complete)),
      seen: () => page.evaluate(() => globalThis.seen),
      starts: () => server.requests.splice(0).flatMap(({ start, isBounded }) => (isBounded ? [] : [start])),
    });
  });
}

const [small, big, right] = [{ '/m.gguf': gguf }, { '/m.gguf': large }, answer('rwkv7')];

scenario(
  'L3: a download that is cut, and then refused with 429, resumes',
  big,
  async ({ server, load, starts, seen }) => {
    server.faults = [SIZING, { cutAt: 10_000_000 }, 429, 503];
    assert.equal(await load(), right);
    const requested = starts();
    assert.ok(requested.length === 6 && requested[5] > 2 ** 23, requested.join());
    const downloads = (await seen()).progress.filter(({ phase }) => phase === 'download');
    assert.deepEqual(downloads.at(-1), {
      phase: 'download',
      file: 'm.gguf',
      loaded: large.length,
      total: large.length,
      overall: { fraction: 0.9, loaded: large.length, total: large.length },
    });
    assert.ok(downloads.every(({ loaded }, at) => loaded >= (downloads[at - 1]?.loaded ?? 0)));
  },
);

scenario(
  'L3: a download restarts if the server ignores ranges, or names no version',
  big,
  async ({ page, server, load, starts, url }) => {
    [server.faults, server.always] = [[SIZING, { cutAt: 9_000_000, ignoreRange: true }], { ignoreRange: true }];
    assert.deepEqual([await load(), starts()], [right, [0, 0, 0]]);
    await page.evaluate((url) => weft.cache.delete(url), url);
    [server.faults, server.always, server.etags] = [[SIZING, { cutAt: 9_000_000 }], {}, false];
    assert.deepEqual([await load(), starts()], [right, [0, 0, 0]]);
    assert.ok((await page.evaluate(() => weft.cache.list()))[0].bytes < large.length + 1000);
  },
);

scenario('L3: a file that changes in mid-download is not spliced', small, async ({ server, load }) => {
  const change = () => (server.files['/m.gguf'] = other);
  server.faults = [{ cutAt: 150_000 }, { then: change }];
  assert.equal(await load(), answer('rwkv6qwen2'));
});

scenario(
  'L3: an HTML page, a silent cut or a server that stays down never enters the cache',
  small,
  async ({ server, load, list }) => {
    for (const [faults, error] of [
      [[{ html: true }], /^io: .*an HTML page/],
      [[{ cutAt: 150_000, chunked: true, ignoreRange: true }], /^invalid_model: .*truncated/],
      [[500, 500, 500, 500], /^io: .*answered 500/],
      [[401], /^io: .*may need a token/],
    ]) {
      server.faults = faults;
      assert.match(await load(), error);
      assert.deepEqual(await list(), []);
    }
    assert.match(await load({}, `${server.url}/none.gguf?secret=1`), /^io: none\.gguf was not found$/);
    assert.deepEqual([await load(), await list()], [right, [true]]);
  },
);

scenario(
  'a cancelled download is listed, and the next load resumes it',
  big,
  async ({ server, load, list, starts }) => {
    server.faults = [SIZING, { stallAt: 5_000_000 }];
    assert.match(await load({ abortAt: 1 }), /^aborted/);
    assert.deepEqual([await list(), starts()], [[false], [0, 0]]);
    assert.equal(await load(), right);
    assert.ok(starts()[1] > 0);
  },
);

scenario(
  'a cached copy that has lost or spoiled a part is fetched again',
  big,
  async ({ page, load, starts, seen }) => {
    const spoil = async (removes) => {
      const root = await (
        await (await navigator.storage.getDirectory()).getDirectoryHandle('weft-llm')
      ).getDirectoryHandle('v1');
      const [folder] = await Array.fromAsync(root.values());
      const name = (await Array.fromAsync(folder.keys())).find((name) => name.endsWith(removes ? '.1' : '.0'));
      if (removes) return folder.removeEntry(name);
      const writable = await (await folder.getFileHandle(name)).createWritable({ keepExistingData: true });
      await writable.write('spoiled');
      await writable.close();
    };
    await load();
    await page.evaluate(spoil, true);
    assert.deepEqual([await load(), starts()], [right, [0, 0, 0, 2 ** 23]]);
    await page.evaluate(spoil, false);
    assert.deepEqual([await load(), starts()], [right, [0, 0]]);
    assert.match((await seen()).notices.join(), /damaged/);
  },
);

scenario(
  'L4: without room in the cache, a model loads from the network with a warning',
  big,
  async ({ context, page, load, list, seen }) => {
    const session = await context.newCDPSession(page);
    await session.send('Storage.overrideQuotaForOrigin', { origin: site.url.slice(0, -1), quotaSize: 12_000_000 });
    assert.deepEqual([await load(), await list()], [right, []]);
    assert.match((await seen()).notices.join(), /cannot be cached/);

    await page.evaluate(
      () =>
        (StorageManager.prototype.getDirectory = () => Promise.reject(new DOMException('private', 'SecurityError'))),
    );
    assert.deepEqual([await load({ worker: false }), await list()], [right, []]);
    assert.match((await seen()).notices.join(), /no storage/);
  },
);

scenario(
  'L5: a cached model loads offline, and is replaced only by a whole newer one',
  { ...small, ...checkpoint('/c/') },
  async ({ server, load, list, starts }) => {
    const folder = `${server.url}/c/`;
    assert.deepEqual([await load(), await load({}, folder)], [right, answer('llama')]);
    [server.files['/m.gguf'], server.faults] = [other, [{ cutAt: 100_000 }, ...Array(7).fill(500)]];
    assert.match(await load({ cache: 'reload' }), /^io/);
    starts();
    assert.deepEqual([await load(), starts()], [right, []]);
    assert.equal(await load({ cache: 'reload' }), answer('rwkv6qwen2'));
    server.close();
    assert.deepEqual(
      [await load(), await load({}, folder), await list()],
      [answer('rwkv6qwen2'), answer('llama'), [true, true]],
    );
    assert.match(await load({ cache: 'none' }), /^io: .*no connection/);
  },
);

scenario(
  'L6: when the tab that downloads is closed, another finishes from where it stopped',
  big,
  async ({ context, page, server, load, url, starts }) => {
    server.faults = [SIZING, { stallAt: 12_000_000 }];
    const writer = await site.newPage(context);
    load({}, url, writer).catch(() => {});
    while (!(await page.evaluate(async () => (await weft.cache.list())[0]?.bytes > 2 ** 23)));
    const finished = load();
    await page.waitForFunction(() => globalThis.seen?.progress.some(({ phase }) => phase === 'waiting'), undefined, {
      polling: 20,
    });
    assert.deepEqual(starts(), [0, 0]);
    await writer.close();
    assert.deepEqual([await finished, starts()], [right, [0, 2 ** 23]]);
  },
);

const [first, second] = shards();
const ggufs = {
  '/hub/m-Q8_0.gguf': other,
  '/hub/q/m-Q4_K_M-00001-of-00002.gguf': first,
  '/hub/q/m-Q4_K_M-00002-of-00002.gguf': second,
};

scenario(
  'hub ids and lists of URLs find their files, and a token goes to the hub alone',
  { ...ggufs, '/a': first, '/b': second },
  async ({ server, load }) => {
    const hub = { hub: server.url, token: 'secret' };
    assert.deepEqual(
      [await load(hub, 'owner/repo'), await load(hub, 'owner/repo:q8_0')],
      [right, answer('rwkv6qwen2')],
    );
    assert.equal(await load(hub, 'owner/repo/m-Q8_0.gguf'), answer('rwkv6qwen2'));
    assert.match(await load(hub, 'owner/repo:Q2_K'), /^invalid_input: no GGUF file matches/);
    assert.match(await load(hub, 'owner/none'), /^io: the hub has no model owner\/none/);
    assert.ok(server.requests.splice(0).every(({ authorization }) => authorization === 'Bearer secret'));
    assert.equal(await load({ token: 'secret' }, [`${server.url}/a`, `${server.url}/b`]), right);
    assert.deepEqual(
      server.requests.map(({ authorization }) => authorization),
      [undefined, undefined],
    );
    assert.match(await load({}, '<b>bold</b>'), /^invalid_input: <b>bold<\/b> is not a URL/);
  },
);

scenario(
  "L3: a hub's file that arrives with a wrong byte is refused, and the next load works",
  checkpoint('/hub/'),
  async ({ server, load }) => {
    server.faults = [{ corrupt: true }];
    assert.match(await load({ hub: server.url }, 'owner/repo'), /^io: .*SHA-256/);
    assert.equal(await load({ hub: server.url }, 'owner/repo'), answer('llama'));
  },
);

const wordLevel = JSON.stringify({ model: { type: 'WordLevel', vocab: {} } });
const padded = Buffer.concat([checkpoint('')['model.safetensors'], Buffer.alloc(100e6)]);

scenario(
  'a model that cannot run is refused from its headers, by probe and load alike, and nothing is kept',
  {
    ...checkpoint('/hub/'),
    '/hub/tokenizer.json': Buffer.from(wordLevel),
    '/hub/model.safetensors': padded,
    '/m.gguf': Buffer.concat([readFileSync(`${fixtures}/blocks/blocks.gguf`), Buffer.alloc(100e6)]),
  },
  async ({ page, server, load, list }) => {
    const hub = { hub: server.url };
    const { shouldRun, reasons } = await page.evaluate((hub) => weft.probe('owner/repo', hub), hub);
    assert.ok(!shouldRun && /WordLevel/.test(reasons.join()), reasons.join());
    assert.match(await load(hub, 'owner/repo'), /^unsupported: .*WordLevel/);
    assert.match(await load(), /^unsupported: .*"blocks"/);
    assert.ok(server.sent < 90e6, `${server.sent} bytes`);
    assert.deepEqual(await list(), []);
  },
);

scenario(
  "the hub's RateLimit header is heeded, and listed files are asked for in any type",
  checkpoint('/hub/'),
  async ({ server, load, seen }) => {
    server.faults = [{ rateLimit: '"resolvers";r=0;t=1' }];
    assert.equal(await load({ hub: server.url }, 'owner/repo'), answer('llama'));
    assert.match((await seen()).notices.join(), /a wait of 1 s/);
    assert.deepEqual([...new Set(server.requests.map(({ accept }) => accept))], ['*/*']);
  },
);

const { model: seeing, projector } = vision.converted();

scenario(
  'a projector that is fetched at the first picture, and a table that stays in the cache, work offline',
  { '/hub/m.gguf': seeing, '/hub/mmproj-F16.gguf': projector, ...filesOf('gemma4', '/c/') },
  async ({ page, server, load, list }) => {
    const look = () => page.evaluate(ask, ['owner/repo', { hub: server.url }, vision.questionWith()]);
    const both = async () => [await look(), await load({ tables: 'file' }, `${server.url}/c/`), await list()];
    const wanted = [vision.answer, answer('gemma4'), [true, true]];
    assert.deepEqual(await both(), wanted);
    server.close();
    assert.deepEqual(await both(), wanted);
  },
);

scenario(
  'probe reads only headers, and says what a model needs and whether it should run',
  {
    '/m.gguf': Buffer.concat([gguf, Buffer.alloc(200e6)]),
    '/blocks.gguf': readFileSync(`${fixtures}/blocks/blocks.gguf`),
    '/qwen.gguf': other,
  },
  async ({ page, server, url, list }) => {
    const probe = (source, options = {}) =>
      page.evaluate(([source, options]) => weft.probe(source ?? undefined, options), [source, options]);
    const { device, model, shouldRun, reasons } = await probe(url);
    assert.deepEqual(
      [shouldRun, device.backend, device.adapter.software, device.adapter.shaderF16],
      [true, 'cpu', true, false],
    );
    assert.match(reasons.join(), /running on the CPU/);
    assert.deepEqual([model.architecture, model.downloadBytes, model.chats], ['rwkv7', gguf.length + 200e6, true]);
    assert.ok(
      model.memory.weights > 0.9 * gguf.length && model.memory.total > model.memory.weights + model.memory.state,
    );
    assert.ok(server.sent < 40e6, `${server.sent} bytes`);
    assert.deepEqual([await list(), (await probe(null)).model], [[], null]);

    const unsupported = await probe(`${server.url}/blocks.gguf`);
    assert.deepEqual([unsupported.shouldRun, unsupported.model], [false, null]);
    assert.match(unsupported.reasons[0], /"blocks" is not supported/);
    await page.evaluate(() => Object.defineProperty(navigator, 'deviceMemory', { value: 0.001 }));
    const tooLarge = await probe(`${server.url}/qwen.gguf`, { worker: false });
    assert.equal(tooLarge.shouldRun, false);
    assert.match(tooLarge.reasons[0], /the model needs/);
  },
);
