/** Starts a browser's worker from any origin. */

import { BUNDLER_SETUP, type WorkerScript } from './assets.js';
import type { FromWorker, ToWorker, WorkerHandle } from './protocol.js';

/** The blob: URL of each script's text. They are kept, since a browser may read one late. */
const stubs = new Map<string, string>();

/** A worker's own script must be of the page's origin, but what that imports need not. */
function construct({ url, options }: WorkerScript, isForeign: boolean): Worker {
  if (!isForeign) return new Worker(url, options);
  const quoted = JSON.stringify(url);
  const text = options.type === 'module' ? `import ${quoted};` : `importScripts(${quoted});`;
  const stub = stubs.get(text) ?? URL.createObjectURL(new Blob([text], { type: 'text/javascript' }));
  stubs.set(text, stub);
  return new Worker(stub, options);
}

export function spawn(script: WorkerScript): WorkerHandle {
  const isForeign = /^https?:/.test(script.url) && new URL(script.url).origin !== origin;
  const worker = construct(script, isForeign);
  const remedy = isForeign
    ? 'Its server must allow cross-origin requests, and a Content-Security-Policy must allow `worker-src blob:` and that origin'
    : BUNDLER_SETUP;
  // A bundler may load the script late, and a message that comes before it is lost.
  let unsent: ToWorker[] | undefined = [];
  return {
    send(message) {
      if (unsent) unsent.push(message);
      else worker.postMessage(message);
    },
    listen(onMessage, onFailure) {
      worker.onmessage = ({ data }: MessageEvent<FromWorker | 'listening'>) => {
        if (data !== 'listening') {
          onMessage(data);
          return;
        }
        for (const message of unsent ?? []) worker.postMessage(message);
        unsent = undefined;
      };
      worker.onerror = worker.onmessageerror = (event: Event) => {
        event.preventDefault();
        const { message } = event as Partial<ErrorEvent>;
        // A server that has no such file may give a page in its place.
        const isMissing = !message || message.includes('SyntaxError');
        onFailure(isMissing ? `${script.url} could not be loaded. ${remedy}` : message);
      };
    },
    setBusy: () => undefined,
    end() {
      worker.terminate();
    },
  };
}
