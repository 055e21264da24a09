/** Where the worker and the wasm modules are. Only the caller's thread can know, since a bundler may have moved them. */

import { WeftError, messageOf } from './errors.js';
import { withProperties } from './host/shadow.js';

const WASM_NAMES = [
  'weft_bg.wasm',
  'weft_relaxed.wasm',
  'weft_deferred.wasm',
  'weft_threads.wasm',
  'weft_threads_relaxed.wasm',
  'weft_threads_deferred.wasm',
  'weft_grammar.wasm',
] as const;

export type WasmName = (typeof WASM_NAMES)[number];

export interface WorkerScript {
  url: string;
  options: WorkerOptions;
}

export interface Assets {
  wasm: Record<WasmName, string>;
  worker: WorkerScript;
  /** The script of the audio worklet. */
  recorder: string;
}

export const BUNDLER_SETUP =
  'If a bundler such as esbuild has left it behind, serve the folder yourself, as with ' +
  "`cp -R node_modules/weft-llm/www/wasm public/weft`, and pass the option `assets: '/weft/'`";

function inFolder(folder: string): Assets {
  const at = (name: string): string => new URL(name, folder).href;
  return {
    wasm: Object.fromEntries(WASM_NAMES.map((name) => [name, at(name)])) as Assets['wasm'],
    recorder: at('recorder.js'),
    worker: { url: at('worker.js'), options: { type: 'module' } },
  };
}

/** Bundlers look for exactly these expressions. */
function besideThisScript(absolute: (url: string | URL) => string): Assets {
  const wasm = {
    'weft_bg.wasm': absolute(new URL('../wasm/weft_bg.wasm', import.meta.url)),
    'weft_relaxed.wasm': absolute(new URL('../wasm/weft_relaxed.wasm', import.meta.url)),
    'weft_threads.wasm': absolute(new URL('../wasm/weft_threads.wasm', import.meta.url)),
    'weft_threads_relaxed.wasm': absolute(new URL('../wasm/weft_threads_relaxed.wasm', import.meta.url)),
    'weft_deferred.wasm': absolute(new URL('../wasm/weft_deferred.wasm', import.meta.url)),
    'weft_threads_deferred.wasm': absolute(new URL('../wasm/weft_threads_deferred.wasm', import.meta.url)),
    'weft_grammar.wasm': absolute(new URL('../wasm/weft_grammar.wasm', import.meta.url)),
  };
  // Before version 8, Vite's dev server moves the package's code, and leaves the other files behind.
  if (/\/node_modules\/\.vite\/wasm\/weft_bg\.wasm$/.test(wasm['weft_bg.wasm'])) {
    return inFolder(new URL('../../weft-llm/www/wasm/', wasm['weft_bg.wasm']).href);
  }
  // A bundler tells where it has put a worker only by what it passes to the constructor.
  function Recorder(url: string | URL, options: WorkerOptions = {}): WorkerScript {
    return { url: absolute(url), options };
  }
  const worker = withProperties(
    globalThis,
    { Worker: Recorder },
    () => new Worker(new URL('../wasm/worker.js', import.meta.url), { type: 'module' }) as unknown as WorkerScript,
  );
  return { wasm, worker, recorder: absolute(new URL('../wasm/recorder.js', import.meta.url)) };
}

/** `base` is what a relative URL starts from. */
export function findAssets(folder: string | URL | undefined, worker: string | URL | undefined, base: string): Assets {
  const absolute = (url: string | URL): string => new URL(String(url), base).href;
  try {
    const found = folder === undefined ? besideThisScript(absolute) : inFolder(absolute(folder).replace(/\/?$/, '/'));
    return worker === undefined ? found : { ...found, worker: { url: absolute(worker), options: { type: 'module' } } };
  } catch (cause) {
    throw new WeftError('io', `cannot tell where the wasm module is (${messageOf(cause)}). ${BUNDLER_SETUP}`, { cause });
  }
}
