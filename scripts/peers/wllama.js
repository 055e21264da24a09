// wllama, which is llama.cpp's WebGPU backend in wasm, with as much of a browser as it needs.

import { resolveObjectURL } from 'node:buffer';
import { openAsBlob } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { compileFunction } from 'node:vm';
import { peers } from './dawn.js';
import { wllamaEngine } from './turn.js';

const files = new URL('node_modules/@wllama/wllama/esm/', peers);

/** Stays on this thread, since another would have its own Dawn, with no dispatches counted. */
function InlineWorker(url) {
  const { port1: outside, port2: inside } = new MessageChannel();
  resolveObjectURL(url)
    .text()
    .then((code) => {
      globalThis.postMessage = inside.postMessage.bind(inside);
      compileFunction(code)();
      inside.onmessage = globalThis.onmessage;
    });
  return outside;
}

export async function open(path, ctx) {
  // Emscripten looks at these to choose between its code for Node and for a worker.
  process.type = 'renderer';
  Object.assign(globalThis, { self: globalThis, location: files, WorkerGlobalScope: Object, Worker: InlineWorker });

  const { Wllama } = await import(new URL('index.js', files));
  const wasm = new Blob([await readFile(new URL('wasm/wllama.wasm', files))], { type: 'application/wasm' });
  // It aborts if the GPU takes too long over one batch, as a software adapter on a busy machine can.
  const log = (...parts) => /timed out/.test(parts.join(' ')) && console.error(...parts);
  const logger = { debug: log, log, warn: log, error: console.error };
  // The default cache needs OPFS.
  const wllama = new Wllama({ default: URL.createObjectURL(wasm) }, { logger, cacheManager: {} });
  await wllama.loadModel([await openAsBlob(path)], { n_ctx: ctx, n_threads: 1, n_parallel: 1, warmup: false });
  return wllamaEngine(wllama);
}
