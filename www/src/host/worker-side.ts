/** What runs in a worker: a host behind messages, or a helper thread of the CPU backend. */

import type { Assets } from '../assets.js';
import { messageOf, toWeftError } from '../errors.js';
import type { Endpoint, FromWorker, HelperStart, HostEvent, ToWorker } from '../protocol.js';
import { createHost } from './host.js';
import type { Platform } from './platform.js';
import { startHelper } from './threads.js';

export interface WorkerSide {
  send: (message: FromWorker, transfer?: Transferable[]) => void;
  platform(assets: Assets | undefined): Platform;
  /** Resolves to the name of a lock that is held for as long as the worker lives, where there are locks. */
  holdLock(): Promise<string | undefined>;
}

function buffersOf(result: unknown): Transferable[] {
  return [result].flat().flatMap((item) => (ArrayBuffer.isView(item) ? [item.buffer as ArrayBuffer] : []));
}

/** Gives the listener for the worker's messages. */
export function workerListener(side: WorkerSide): (message: ToWorker) => void {
  const { send } = side;
  const running = new Map<number, AbortController>();
  let host: Endpoint | undefined;

  async function becomeHost(assets: Assets | undefined): Promise<void> {
    host = createHost(side.platform(assets));
    send({ ready: true, lock: await side.holdLock() });
    send({ crashed: await host.crashed });
  }

  async function becomeHelper(start: HelperStart): Promise<void> {
    try {
      const help = await startHelper(start);
      send({ ready: true, lock: undefined });
      help();
    } catch (cause) {
      send({ crashed: messageOf(cause) });
    }
  }

  async function call({ id, method, argument }: Extract<ToWorker, { method: unknown }>): Promise<void> {
    const controller = new AbortController();
    running.set(id, controller);
    const emit = (event: HostEvent): void => {
      send({ id, event }, 'fetch' in event ? [event.fetch.port] : []);
    };
    try {
      const result = await host?.call(method, argument, { signal: controller.signal, emit });
      send({ id, result }, buffersOf(result));
    } catch (cause) {
      const { code, message, tokens, context } = toWeftError(cause, 'crashed');
      send({ id, error: { code, message, tokens, context } });
    } finally {
      running.delete(id);
    }
  }

  return (message) => {
    if ('host' in message) void becomeHost(message.host.assets);
    else if ('helper' in message) void becomeHelper(message.helper);
    else if ('abort' in message) running.get(message.id)?.abort();
    else void call(message);
  };
}
