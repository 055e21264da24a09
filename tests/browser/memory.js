// The peak of wasm and JS memory while a model loads onto WebGPU, cold and then cached: node memory.js FOLDER FILE

import assert from 'node:assert/strict';
import { chromium } from 'playwright-core';
import { launchOptions, servePackage } from './browser.js';
import { temporaryFolder } from './fixtures.js';

const LIMIT = 150e6;

/** Samples a target's JS heap, with its array buffers, until `until` settles. */
async function peakOf(session, targetId, until) {
  const { sessionId } = await session.send('Target.attachToTarget', { targetId });
  const state = { peak: 0, samples: 0, done: false };
  until.catch(() => {}).then(() => (state.done = true));
  while (!state.done) {
    const reply = new Promise((resolve) => {
      const listener = (event) => {
        // A target sends events of its own too.
        if (event.sessionId !== sessionId || JSON.parse(event.message).id !== 1) return;
        session.off('Target.receivedMessageFromTarget', listener);
        resolve(event);
      };
      session.on('Target.receivedMessageFromTarget', listener);
    });
    await session.send('Target.sendMessageToTarget', {
      sessionId,
      message: '{"id":1,"method":"Runtime.getHeapUsage"}',
    });
    const { totalSize, backingStorageSize, embedderHeapUsedSize } = JSON.parse((await reply).message).result;
    state.peak = Math.max(state.peak, totalSize + backingStorageSize + embedderHeapUsedSize);
    state.samples++;
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  return state;
}

const [folder, file] = process.argv.slice(2);
// A profile on disk, since a private one keeps its files in memory.
const [context, site] = [
  await chromium.launchPersistentContext(temporaryFolder(), launchOptions()),
  await servePackage(folder),
];
try {
  for (const kind of ['cold', 'cached']) {
    const page = await site.newPage(context);
    const [session, starting, started] = [
      await context.newCDPSession(page),
      page.waitForEvent('worker'),
      performance.now(),
    ];
    const loading = page.evaluate(async (url) => {
      const phases = new Set();
      globalThis.llm = await globalThis.weft.load(url, {
        backend: 'gpu',
        onProgress: ({ phase }) => phases.add(phase),
      });
      return [[...phases], (await globalThis.weft.cache.list())[0]?.complete];
    }, `/models/${file}`);
    // A failure below closes the page, which must not hide that failure.
    loading.catch(() => {});
    const worker = await starting;
    // Its target has no address until it runs.
    await worker.evaluate(() => {});
    const { targetInfos } = await session.send('Target.getTargets');
    const targets = targetInfos.filter(({ url }) => url.startsWith(site.url));
    assert.deepEqual(targets.map(({ type }) => type).sort(), ['page', 'worker']);
    const peaks = await Promise.all(targets.map(({ targetId }) => peakOf(session, targetId, loading)));
    assert.deepEqual(await loading, [kind === 'cold' ? ['download', 'load'] : ['load'], true]);

    const seconds = (performance.now() - started) / 1000;
    // Wasm memory never shrinks, so its size is its peak.
    const wasm = await worker.evaluate(
      async () => (await (await import('/weft/wasm/weft.js')).default()).memory.buffer.byteLength,
    );
    const [script, samples] = [peaks[0].peak + peaks[1].peak, Math.min(...peaks.map(({ samples }) => samples))];
    const [total, inWasm, inScript] = [wasm + script, wasm, script].map((bytes) => (bytes / 1e6).toFixed(0));
    console.log(
      `${kind}: ${total} MB at the peak, ${inWasm} of wasm and ${inScript} of JS (${samples} samples in ${seconds.toFixed(0)} s)`,
    );
    assert.ok(wasm + script < LIMIT);
    await page.close();
  }
} finally {
  await context.close();
  site.close();
}
