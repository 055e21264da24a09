/** The script of a browser's worker. It is bundled into www/wasm/worker.js. */

import type { Assets } from './assets.js';
import { browserPlatform } from './host/browser.js';
import { workerListener } from './host/worker-side.js';
import type { ToWorker } from './protocol.js';

function holdLock(): Promise<string> {
  const name = `weft-llm/worker/${crypto.randomUUID()}`;
  return new Promise((resolve, reject) => {
    const hold = (): Promise<never> => {
      resolve(name);
      return new Promise(() => undefined);
    };
    navigator.locks.request(name, hold).catch(reject);
  });
}

const listener = workerListener({
  send(message, transfer = []) {
    self.postMessage(message, { transfer });
  },
  platform: (assets) => browserPlatform(assets as Assets),
  // An insecure page has no locks.
  holdLock: () =>
    Promise.resolve()
      .then(holdLock)
      .catch(() => undefined),
});

self.onmessage = ({ data }: MessageEvent<ToWorker>) => {
  listener(data);
};
self.postMessage('listening');
