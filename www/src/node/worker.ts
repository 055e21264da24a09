/** The script of a worker under Node. */

import { type Transferable, parentPort } from 'node:worker_threads';
import { workerListener } from '../host/worker-side.js';
import { node } from './platform.js';

parentPort?.on(
  'message',
  workerListener({
    send: (message, transfer) => parentPort?.postMessage(message, transfer as Transferable[] | undefined),
    platform: () => node,
    holdLock: () => Promise.resolve(undefined),
  }),
);
