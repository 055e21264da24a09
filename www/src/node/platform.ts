/** Node, in its main thread or in a worker. */

import { readFile } from 'node:fs/promises';
import { availableParallelism, totalmem } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { messageOf } from '../errors.js';
import type { Platform } from '../host/platform.js';
import type { WorkerHandle } from '../protocol.js';
import { openDawn } from './dawn.js';
import { openDisk } from './disk.js';
import { findSnapshot, withHubDefaults } from './hub-cache.js';
import { localFolder, readImageFile } from './paths.js';
import { decodeWithSharp } from './sharp.js';

function spawn(): WorkerHandle {
  // A worker inherits the flags, and refuses to start a file under this one.
  const execArgv = process.execArgv.some((flag) => flag.startsWith('--input-type')) ? { execArgv: [] } : {};
  const worker = new Worker(new URL('./worker.js', import.meta.url), execArgv);
  return {
    send(message) {
      worker.postMessage(message);
    },
    listen(onMessage, onFailure) {
      worker.on('message', onMessage);
      worker.on('error', (cause) => {
        onFailure(messageOf(cause));
      });
      worker.on('exit', () => {
        onFailure('the worker has ended');
      });
    },
    setBusy(isBusy) {
      if (isBusy) worker.ref();
      else worker.unref();
    },
    end: () => void worker.terminate(),
  };
}

export const node: Platform = {
  compile: async (name) => WebAssembly.compile(await readFile(new URL(`../../wasm/${name}`, import.meta.url))),
  threads: 'always',
  cores: availableParallelism,
  spawn,
  webGpu: openDawn,
  cacheStore: openDisk,
  hasPaths: true,
  local: localFolder,
  withHubDefaults,
  findSnapshot,
  readImageFile,
  decodeImage: decodeWithSharp,
  pause: () => setImmediate(),
  // A card's own memory cannot be asked for.
  memory: (usesGpuMemory) => ({ total: totalmem(), limit: usesGpuMemory ? Infinity : totalmem() }),
};
