/** A host in a worker. */

import type { Assets } from '../assets.js';
import { WeftError, withCounts } from '../errors.js';
import type { CallContext, Calls, Endpoint, FromWorker, Method, WorkerHandle } from '../protocol.js';

interface Pending {
  resolve(result: unknown): void;
  reject(error: WeftError): void;
  context: CallContext;
}

/** Resolves once the worker's script runs, and rejects if it cannot. */
export function connectWorker(worker: WorkerHandle, host: { assets?: Assets }): Promise<Endpoint> {
  const pending = new Map<number, Pending>();
  const closing = new AbortController();
  let crash: (cause: string) => void;
  let nextId = 0;
  const endpoint: Endpoint = {
    crashed: new Promise((resolve) => (crash = resolve)),
    call: <M extends Method>(method: M, argument: Calls[M][0], context: CallContext) =>
      new Promise<Calls[M][1]>((resolve, reject) => {
        const id = nextId++;
        worker.send({ id, method, argument });
        worker.setBusy(true);
        pending.set(id, { resolve, reject, context });
        context.signal.addEventListener('abort', () => {
          worker.send({ id, abort: true });
        });
      }),
    close() {
      closing.abort();
      worker.end();
    },
  };

  return new Promise((ready, failed) => {
    const onFailure = (cause: string): void => {
      failed(new WeftError('crashed', `the worker did not start: ${cause}`));
      crash(cause);
      endpoint.close();
    };
    const onMessage = (data: FromWorker): void => {
      if ('ready' in data) {
        // A worker that is killed sends no event, but its lock comes free.
        const onFree = (): void => {
          crash('the worker died');
        };
        if (data.lock) navigator.locks.request(data.lock, { signal: closing.signal }, onFree).catch(() => undefined);
        ready(endpoint);
      } else if ('crashed' in data) {
        crash(data.crashed);
      } else if ('event' in data) {
        pending.get(data.id)?.context.emit(data.event);
      } else {
        const call = pending.get(data.id);
        pending.delete(data.id);
        worker.setBusy(pending.size > 0);
        if ('error' in data) call?.reject(withCounts(new WeftError(data.error.code, data.error.message), data.error));
        else call?.resolve(data.result);
      }
    };
    worker.listen(onMessage, onFailure);
    worker.send({ host });
  });
}
