/** Starts the wasm module, once for a thread, and tells when it has stopped. */

import init, { start, wrapExports } from '../../wasm/weft.js';
import type { WasmName } from '../assets.js';
import { WeftError, messageOf, unquoteException } from '../errors.js';
import type { Platform } from './platform.js';

/** Long work lets the event loop run this often. */
const SLICE_MS = 20;
/** Enough for the module's data and its stack. */
const FIRST_PAGES = 64;
/** Shared memory reserves its largest size at once, and a phone may grant only 2 GiB, or 1. */
const LARGEST_PAGES = [65536, 32768, 16384];
/** A function whose result is `i8x16.relaxed_swizzle` of two splats. */
const USES_RELAXED_SIMD = [
  ...[0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0],
  ...[10, 15, 1, 13, 0, 65, 0, 253, 15, 65, 0, 253, 15, 253, 128, 2, 11],
];

/** The glue reads a result's parts, of which the last says whether it is an error. */
const NO_RESULT = [0, 0, 0, 0];

export interface Started {
  module: WebAssembly.Module;
  /** Only the modules for threads have one that can be shared. */
  memory: WebAssembly.Memory | undefined;
}

const crashListeners = new Set<(cause: string) => void>();
let starting: Promise<Started> | undefined;
let panic: string | undefined;

/** Returns the way to stop listening. */
export function onPanic(listener: (cause: string) => void): () => void {
  crashListeners.add(listener);
  return () => crashListeners.delete(listener);
}

export function throwIfCrashed(): void {
  if (panic !== undefined) throw new WeftError('crashed', `the wasm module has stopped in this thread: ${panic}`);
}

/** The first call in a thread decides whether the module has threads. */
export async function startModule(platform: Platform, withThreads: boolean): Promise<Started> {
  throwIfCrashed();
  starting ??= instantiate(platform, withThreads).catch((cause: unknown) => {
    starting = undefined;
    if (cause instanceof WeftError) throw cause;
    const isPolicy = /\bCSP\b|Content.Security.Policy|unsafe-eval/i.test(messageOf(cause));
    const hint = isPolicy ? " (a Content-Security-Policy must allow 'wasm-unsafe-eval')" : '';
    throw new WeftError('io', `cannot start the wasm module${hint}: ${messageOf(cause)}`, { cause });
  });
  return starting;
}

function sharedMemory(): WebAssembly.Memory | undefined {
  for (const maximum of LARGEST_PAGES) {
    try {
      return new WebAssembly.Memory({ initial: FIRST_PAGES, maximum, shared: true });
    } catch {
      // A smaller one is tried next.
    }
  }
  return undefined;
}

function moduleName(hasThreads: boolean, isRelaxed: boolean): WasmName {
  if (hasThreads) return isRelaxed ? 'weft_threads_relaxed.wasm' : 'weft_threads.wasm';
  return isRelaxed ? 'weft_relaxed.wasm' : 'weft_bg.wasm';
}

function crash(text: string, stack: unknown = new Error('panic')): void {
  if (panic !== undefined) return;
  panic = unquoteException(text);
  console.error(`weft-llm: ${panic}`, stack);
  for (const listener of crashListeners) listener(panic);
}

/** Most calls into the module come from the event loop, where a trap would be an uncaught exception. */
function catchingTraps(exports: WebAssembly.Exports): WebAssembly.Exports {
  const guarded =
    (call: (...values: unknown[]) => unknown) =>
    (...values: unknown[]): unknown => {
      // Its state is no longer sound.
      if (panic !== undefined) return NO_RESULT;
      try {
        return call(...values);
      } catch (cause) {
        const isTrap = cause instanceof WebAssembly.RuntimeError;
        if (!isTrap && !/call stack|too much recursion/.test(messageOf(cause))) throw cause;
        crash(`${messageOf(cause)}${isTrap ? ', as when its memory runs out' : ''}`, cause);
        return NO_RESULT;
      }
    };
  const entries = Object.entries(exports).map(([name, value]) => [
    name,
    typeof value === 'function' ? guarded(value as (...values: unknown[]) => unknown) : value,
  ]);
  return Object.fromEntries(entries) as WebAssembly.Exports;
}

/** See www/bindgen/split.rs. A download that fails is tried again at the next call. */
function deferredLoader(platform: Platform, hasThreads: boolean, main: object): () => Promise<unknown> {
  let loading: Promise<unknown> | undefined;
  return () =>
    (loading ??= platform
      .compile(hasThreads ? 'weft_threads_deferred.wasm' : 'weft_deferred.wasm')
      .then((module) => WebAssembly.instantiate(module, { main: main as WebAssembly.ModuleImports }))
      .catch((cause: unknown) => {
        loading = undefined;
        throw cause;
      }));
}

async function instantiate(platform: Platform, withThreads: boolean): Promise<Started> {
  const isRelaxed = WebAssembly.validate(Uint8Array.from(USES_RELAXED_SIMD));
  const memory = withThreads ? sharedMemory() : undefined;
  const module = await platform.compile(moduleName(memory !== undefined, isRelaxed));
  // The other modules import no memory, but the glue would reserve a shared one unless it is given any.
  const main = await init({ module_or_path: module, memory: memory ?? new WebAssembly.Memory({ initial: 0 }) });
  wrapExports(catchingTraps);
  let pausedAt = performance.now();
  const pause = async (): Promise<void> => {
    if (performance.now() - pausedAt < SLICE_MS) return;
    await platform.pause();
    pausedAt = performance.now();
  };
  start(pause, crash, deferredLoader(platform, memory !== undefined, main), isRelaxed);
  return { module, memory };
}
