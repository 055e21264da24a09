/** Starts a browser's worker from any origin. */

import { BUNDLER_SETUP, type WorkerScript } from './assets.js';
import type { WorkerHandle } from './protocol.js';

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
  return {
    send(message) {
      worker.postMessage(message);
    },
    listen(onMessage, onFailure) {
      worker.onmessage = ({ data }) => {
        onMessage(data as Parameters<typeof onMessage>[0]);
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
