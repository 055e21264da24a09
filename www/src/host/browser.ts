/** A page, a worker or an extension's service worker. */

import { type Assets, BUNDLER_SETUP } from '../assets.js';
import { WeftError, messageOf } from '../errors.js';
import { openOpfs } from '../files/opfs.js';
import { decodeInBrowser } from '../images/canvas.js';
import { spawn } from '../spawn.js';
import { isIos } from './ios.js';
import type { Platform, WebGpu } from './platform.js';
import { withProperties } from './shadow.js';
import type { Gpu } from './webgpu.js';

const GIB = 2 ** 30;
/** iOS ends a tab near this. */
const IOS_LIMIT = 1.5 * GIB;
/** Browsers may report this for any larger memory too. */
const CAPPED_GIB = 8;

async function compile(url: string): Promise<WebAssembly.Module> {
  const missing = (why: string): WeftError =>
    new WeftError('io', `cannot download the wasm module ${url}: ${why}. ${BUNDLER_SETUP}`);
  const response = await fetch(url).catch((cause: unknown) => {
    throw missing(`${messageOf(cause)} (no connection, or no CORS)`);
  });
  const type = response.headers.get('content-type') ?? '';
  if (!response.ok) throw missing(`the server answered ${String(response.status)}`);
  if (type.startsWith('text/html')) throw missing('the server gave an HTML page');
  // Compiling during the download needs this type, which not every server gives.
  if (type === 'application/wasm') return WebAssembly.compileStreaming(response);
  return WebAssembly.compile(await response.arrayBuffer());
}

export const browserPlatform = (assets: Assets): Platform => ({
  compile: (name) => compile(assets.wasm[name]),
  threads: globalThis.crossOriginIsolated && typeof Worker !== 'undefined' ? 'for the CPU' : 'never',
  cores: () => navigator.hardwareConcurrency,
  spawn: () => spawn(assets.worker),
  cacheStore: openOpfs,
  hasPaths: false,
  local: () => Promise.resolve(null),
  // Not `import()`: a service worker has none, and in a worker it fails a Vite 7 build.
  decodeImage: decodeInBrowser,
  webGpu() {
    const { gpu } = navigator as unknown as { gpu?: Gpu };
    const missing = globalThis.isSecureContext
      ? 'this browser has no WebGPU'
      : 'WebGPU needs a page on https or localhost';
    const exposed: WebGpu['exposed'] = (substitute, work) => withProperties(navigator, { gpu: substitute }, work);
    return Promise.resolve(gpu ? { gpu, version: navigator.userAgent, exposed } : missing);
  },
  // Timers would be slowed to one a second in a hidden tab.
  pause: () =>
    new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => {
        port1.close();
        resolve();
      };
      port2.postMessage(null);
    }),
  memory(_, touchPoints = 0) {
    const { deviceMemory } = navigator as { deviceMemory?: number };
    const total = deviceMemory === undefined ? null : deviceMemory * GIB;
    const share = total !== null && total < CAPPED_GIB * GIB ? total / 2 : Infinity;
    return { total, limit: isIos(navigator, touchPoints) ? IOS_LIMIT : share };
  },
});
