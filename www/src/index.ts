/** Runs language models on WebGPU. Importing this starts nothing, so it is harmless during server rendering. */

import { findAssets } from './assets.js';
import { decodeAudioInBrowser, record } from './audio/web-audio.js';
import { type Api, type Placement, createApi } from './client/api.js';
import { connectWorker } from './client/remote.js';
import { WeftError, messageOf } from './errors.js';
import { openOpfs } from './files/opfs.js';
import { browserPlatform } from './host/browser.js';
import { createHost } from './host/host.js';
import type { Endpoint } from './protocol.js';
import { spawn } from './spawn.js';

export { type ErrorCode, WeftError } from './errors.js';
export type * from './openai.js';
export type * from './speech.js';
export type * from './types.js';

const base = (): string => (typeof document === 'undefined' ? location.href : document.baseURI);

async function connect({ worker, assets: folder, workerUrl }: Placement, notice: (text: string) => void): Promise<Endpoint> {
  const assets = findAssets(folder, workerUrl, base());
  // A service worker can start neither a worker nor a dynamic import, so the host is imported statically.
  if (worker ?? typeof Worker !== 'undefined') {
    try {
      return await connectWorker(spawn(assets.worker), { assets });
    } catch (cause) {
      if (worker) throw new WeftError('crashed', messageOf(cause), { cause });
      notice(`running in the calling thread: ${messageOf(cause)}`);
    }
  }
  return createHost(browserPlatform(assets));
}

const api: Api = /* @__PURE__ */ createApi({
  connect,
  cacheStore: openOpfs,
  base,
  touchPoints: () => navigator.maxTouchPoints,
  decodeAudio: decodeAudioInBrowser,
  record: ({ assets }, stream) => record(stream, findAssets(assets, undefined, base()).recorder),
});

/** Loads a model, downloading it into the cache first if need be. */
export const load = api.load;
/** Says what this device has and, from a model's headers alone, whether that model should run. */
export const probe = api.probe;
/** Checks every kernel on this device's GPU against the CPU, and runs a short benchmark. */
export const checkDevice = api.checkDevice;
/** Times the choices of kernels and tiles on this device's GPU, and stores the best for models that load later. */
export const tune = api.tune;
/** The models that have been downloaded. */
export const cache = api.cache;
