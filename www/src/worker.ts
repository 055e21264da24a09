/** The worker's script: a host behind messages. */

import { messageOf, toWeftError } from './errors.js';
import { browser } from './host/browser.js';
import { createHost } from './host/host.js';
import { isTrap } from './host/module.js';
import type { FromWorker, HostEvent, ToWorker } from './protocol.js';

const host = createHost(browser);
const running = new Map<number, AbortController>();

function send(message: FromWorker, transfer: Transferable[] = []): void {
  self.postMessage(message, { transfer });
}

function buffersOf(result: unknown): Transferable[] {
  return [result].flat().flatMap((item) => (ArrayBuffer.isView(item) ? [item.buffer as ArrayBuffer] : []));
}

self.onmessage = ({ data }: MessageEvent<ToWorker>) => {
  const { id } = data;
  if ('abort' in data) {
    running.get(id)?.abort();
    return;
  }
  const controller = new AbortController();
  running.set(id, controller);
  const emit = (event: HostEvent): void => {
    send({ id, event });
  };
  host
    .call(data.method, data.argument, { signal: controller.signal, emit })
    .then((result) => {
      send({ id, result }, buffersOf(result));
    })
    .catch((cause: unknown) => {
      const { code, message, tokens, context } = toWeftError(cause, 'crashed');
      send({ id, error: { code, message, tokens, context } });
    })
    .finally(() => running.delete(id));
};

// A trap in the wasm module leaves its promises pending.
self.onunhandledrejection = ({ reason }) => {
  if (isTrap(reason)) send({ crashed: messageOf(reason) });
};
void host.crashed.then((crashed) => {
  send({ crashed });
});

async function announce(): Promise<void> {
  const lock = `weft-llm/worker/${crypto.randomUUID()}`;
  await navigator.locks.request(lock, () => {
    send({ ready: true, lock });
    return new Promise(() => undefined);
  });
}

announce().catch(() => {
  send({ ready: true, lock: undefined });
});
