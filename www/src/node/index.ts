/** Runs language models on WebGPU under Node: on Dawn if the `webgpu` package is installed, or else on the CPU. */

import { type Api, createApi } from '../client/api.js';
import { connectWorker } from '../client/remote.js';
import { createHost } from '../host/host.js';
import { decodeAudioInNode } from './audio.js';
import { openDisk } from './disk.js';
import { node } from './platform.js';

export { type ErrorCode, WeftError } from '../errors.js';
export type * from '../openai.js';
export type * from '../speech.js';
export type * from '../types.js';

const api: Api = createApi({
  connect: ({ worker }) => (worker ? connectWorker(node.spawn(), {}) : Promise.resolve(createHost(node))),
  cacheStore: openDisk,
  base: () => undefined,
  decodeAudio: decodeAudioInNode,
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
