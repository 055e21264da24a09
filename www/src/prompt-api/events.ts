/** Event handler attributes, and the monitor of `create`. */

import type { CreateMonitor, DownloadProgressEvent } from './types.js';

/** The draft rounds progress down to such steps. */
const STEPS = 0x10000;

type Handler<E> = ((event: E) => unknown) | null;

/** What is behind an attribute such as `oncontextoverflow`. */
export class HandlerAttribute<E extends Event = Event> {
  readonly #target: EventTarget;
  readonly #type: string;
  readonly #listener = (event: Event): unknown => this.#handler?.call(this.#target, event as E);
  #handler: Handler<E> = null;

  constructor(target: EventTarget, type: string) {
    this.#target = target;
    this.#type = type;
  }

  get handler(): Handler<E> {
    return this.#handler;
  }

  set handler(handler: Handler<E>) {
    this.#handler = typeof handler === 'function' ? handler : null;
    if (this.#handler) this.#target.addEventListener(this.#type, this.#listener);
    else this.#target.removeEventListener(this.#type, this.#listener);
  }
}

class Monitor extends EventTarget {
  readonly #onProgress = new HandlerAttribute<DownloadProgressEvent>(this, 'downloadprogress');

  get ondownloadprogress(): Handler<DownloadProgressEvent> {
    return this.#onProgress.handler;
  }

  set ondownloadprogress(handler: Handler<DownloadProgressEvent>) {
    this.#onProgress.handler = handler;
  }
}

function progressEvent(loaded: number): Event {
  // Node has no `ProgressEvent`, and in some browsers its `loaded` holds only integers.
  const event = new (typeof ProgressEvent === 'undefined' ? Event : ProgressEvent)('downloadprogress');
  const fields = { loaded: { value: loaded }, total: { value: 1 }, lengthComputable: { value: true } };
  return Object.defineProperties(event, fields);
}

/** Tells one `create`'s monitor of ever larger fractions, until its signal fires. */
export class ProgressReporter {
  readonly monitor = new Monitor() as CreateMonitor;
  readonly #signal: AbortSignal | undefined;
  #last = -1;

  constructor(signal: AbortSignal | undefined) {
    this.#signal = signal;
  }

  /** It stays below 1, since a projector may follow the model. */
  readonly report = (fraction: number): void => {
    this.#dispatch(Math.min(Math.floor(fraction * STEPS), STEPS - 1) / STEPS);
  };

  async finish(): Promise<void> {
    this.#dispatch(1);
    // What the last event sets off may still abort the `create`.
    await new Promise((resolve) => setTimeout(resolve));
  }

  #dispatch(loaded: number): void {
    if (loaded <= this.#last || this.#signal?.aborted) return;
    this.#last = loaded;
    this.monitor.dispatchEvent(progressEvent(loaded));
  }
}
