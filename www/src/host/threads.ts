/** The CPU backend's helper threads: workers with an instance of the wasm module on the same memory. */

import { setHelpers } from '../../wasm/weft.js';
import type { HelperStart } from '../protocol.js';
import type { Platform } from './platform.js';

/** Past this, they mostly wait for memory and for each other. */
const MAX_DEFAULT_THREADS = 16;

/** See src/platform/wasm_threads.rs. */
interface HelperExports {
  __wbindgen_start(): void;
  weft_help(number: number): void;
  weft_helper_failed(): void;
}

/** Each one's stack is in the module's memory, so they stay for as long as that does. */
const helpers: Promise<void>[] = [];

function spawnHelper(platform: Platform, helper: HelperStart): Promise<void> {
  return new Promise((resolve, reject) => {
    const worker = platform.spawn();
    const fail = (cause: string): void => {
      worker.end();
      reject(new Error(cause));
    };
    worker.listen((message) => {
      worker.setBusy(false);
      if ('crashed' in message) fail(message.crashed);
      else resolve();
    }, fail);
    worker.send({ helper });
  });
}

/** `wanted` counts the calling thread too. If this rejects, the backend runs on the threads that did start. */
export async function useThreads(
  platform: Platform,
  shared: Omit<HelperStart, 'number'>,
  wanted: number = Math.min(platform.cores(), MAX_DEFAULT_THREADS),
): Promise<void> {
  setHelpers(wanted - 1);
  while (helpers.length < wanted - 1) helpers.push(spawnHelper(platform, { ...shared, number: helpers.length }));
  await Promise.all(helpers.slice(0, wanted - 1));
}

/** Runs in the helper's worker. The function that it gives never returns. */
export async function startHelper({ module, memory, number }: HelperStart): Promise<() => void> {
  const imports: Record<string, WebAssembly.ModuleImports> = {};
  for (const { module: from, name, kind } of WebAssembly.Module.imports(module)) {
    // A helper only computes.
    (imports[from] ??= {})[name] = kind === 'memory' ? memory : () => undefined;
  }
  const exports = (await WebAssembly.instantiate(module, imports)).exports as unknown as HelperExports;
  exports.__wbindgen_start();
  return () => {
    try {
      exports.weft_help(number);
    } finally {
      exports.weft_helper_failed();
    }
  };
}
