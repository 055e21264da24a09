/** Calls to a host that always settle: on an abort, a crash or disposal they reject at once, whatever the host does. */

import { WeftError, abortError, toWeftError, unquoteException } from '../errors.js';
import { answerFetch } from '../files/forwarded-fetch.js';
import type { Calls, Endpoint, HostEvent, Method } from '../protocol.js';
import type { Fetch, RequestOptions, RunOptions } from '../types.js';

/** How long a host may take to free its device before its worker is ended anyway. */
const DISPOSAL_MS = 3000;
/** A timer for longer would fire at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export interface CallSetup extends RequestOptions {
  /** Told of everything but progress and notices. */
  onEvent?: (event: HostEvent) => void;
}

/** For every call. */
export interface Listeners {
  onProgress: RunOptions['onProgress'];
  notice: (text: string) => void;
  fetch: Fetch | undefined;
}

export class Link {
  readonly #endpoint: Endpoint;
  readonly #listeners: Listeners;
  readonly #pending = new Set<(error: WeftError) => void>();
  readonly #closing = new AbortController();
  #ended: WeftError | undefined;
  #disposal: Promise<void> | undefined;

  constructor(endpoint: Endpoint, listeners: Listeners) {
    this.#listeners = listeners;
    this.#endpoint = endpoint;
    void endpoint.crashed.then((cause) => {
      this.#end(new WeftError('crashed', `the engine stopped (${cause}); load the model again`));
      endpoint.close();
    });
  }

  /** It fires once no call can be made any more. */
  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  call<M extends Method>(method: M, argument: Calls[M][0], setup: CallSetup = {}): Promise<Calls[M][1]> {
    const { signal, timeout, onEvent, onPromptProgress, onProgress = this.#listeners.onProgress } = setup;
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      if (signal?.aborted) throw abortError(signal);
      const own = new AbortController();
      const onTimeout = (): void => {
        const cause = new DOMException(`the call took more than ${String(timeout)} ms`, 'TimeoutError');
        fail(new WeftError('aborted', cause.message, { cause }));
      };
      const timer = timeout === undefined ? undefined : setTimeout(onTimeout, Math.min(timeout, MAX_TIMEOUT_MS));
      const forget = (): void => {
        clearTimeout(timer);
        this.#pending.delete(fail);
        signal?.removeEventListener('abort', onAbort);
      };
      const fail = (error: WeftError): void => {
        forget();
        reject(error);
        own.abort();
      };
      const onAbort = (): void => {
        if (signal) fail(abortError(signal));
      };
      const emit = (event: HostEvent): void => {
        try {
          // Other calls may wait for the same download.
          if ('fetch' in event && this.#listeners.fetch) answerFetch(this.#listeners.fetch, event.fetch, this.closed);
          if (own.signal.aborted) return;
          if ('response' in event) clearTimeout(timer);
          if ('progress' in event) onProgress?.(event.progress);
          else if ('prompt' in event) onPromptProgress?.(event.prompt);
          else if ('notice' in event) this.#listeners.notice(unquoteException(event.notice));
          else onEvent?.(event);
        } catch (cause) {
          console.error('weft-llm: a listener threw', cause);
        }
      };
      this.#pending.add(fail);
      signal?.addEventListener('abort', onAbort);
      this.#endpoint.call(method, argument, { signal: own.signal, emit }).then(
        (result) => {
          forget();
          resolve(result);
        },
        (cause: unknown) => {
          forget();
          reject(toWeftError(cause, 'crashed'));
        },
      );
    });
  }

  dispose(): Promise<void> {
    return (this.#disposal ??= this.#dispose());
  }

  async #dispose(): Promise<void> {
    this.#end(new WeftError('disposed', 'the model has been disposed of'));
    const freed = this.#endpoint.call('dispose', null, { signal: new AbortController().signal, emit: () => undefined });
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, DISPOSAL_MS)));
    await Promise.race([freed.catch(() => null), this.#endpoint.crashed, late]);
    clearTimeout(timer);
    this.#endpoint.close();
  }

  #end(error: WeftError): void {
    this.#ended ??= error;
    this.#closing.abort();
    for (const fail of [...this.#pending]) fail(error);
  }
}
