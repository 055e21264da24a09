// One engine on the CPU, in a browser of its own, where each has its threads as its users get them.

import { basename, dirname } from 'node:path';
import { ISOLATED, launch, root } from '../../tests/browser/browser.js';
import { serveSite } from '../web/site.js';

async function openInPage({ name, url, threads, tokens: { prefill, decode } }) {
  const { contextFor, warmUp, weftEngine, wllamaEngine } = await import('/peers/turn.js');
  const ctx = contextFor(prefill, decode);
  const model = await (await fetch(url)).blob();
  let engine;
  if (name === 'Weft') {
    engine = weftEngine(await globalThis.weft.load(model, { backend: 'cpu', ctx, threads, speculation: 'off' }));
  } else {
    const { Wllama } = await import('/wllama/index.js');
    const wllama = new Wllama({ default: `${origin}/wllama/wasm/wllama.wasm` }, { suppressNativeLog: true });
    await wllama.loadModel([model], { n_ctx: ctx, n_threads: threads, n_gpu_layers: 0, n_parallel: 1, warmup: false });
    if (wllama.getNumThreads() !== threads) throw new Error(`wllama has ${wllama.getNumThreads()} threads`);
    engine = wllamaEngine(wllama);
  }
  globalThis.takeTurn = await warmUp(engine, prefill, decode);
}

/** Resolves to the way to take a turn, and to the browser's version. */
export async function startInChromium(name, { model, threads, tokens }) {
  const mounts = {
    '/': `${root}tests/browser/page`,
    '/weft/': `${root}www`,
    '/peers/': import.meta.dirname,
    '/wllama/': `${process.env.WEFT_PEERS}/node_modules/@wllama/wllama/esm`,
    '/models/': dirname(model),
  };
  const [site, browser] = [await serveSite(0, mounts, ISOLATED), await launch({ webgpu: false })];
  const page = await browser.newPage();
  await page.goto(site.url);
  await page.evaluate(openInPage, { name, url: `/models/${basename(model)}`, threads, tokens });
  return { takeTurn: () => page.evaluate(() => globalThis.takeTurn()), version: browser.version() };
}
