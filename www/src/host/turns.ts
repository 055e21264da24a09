/** The order of calls. Answers overlap. Any other call waits for those before it, and runs alone. */

import { WeftError, abortError, throwIfAborted } from '../errors.js';

/** The engine's own bound, which cannot count the answers that wait here. */
const MOST_WAITING = 256;

interface Waiter {
  isShared: boolean;
  start(): void;
}

export class Turns {
  readonly #waiting = new Set<Waiter>();
  #sharedWaiting = 0;
  #running = 0;
  #isShared = false;

  async take<T>(isShared: boolean, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    throwIfAborted(signal);
    if (isShared && this.#sharedWaiting >= MOST_WAITING)
      throw new WeftError('busy', `${String(MOST_WAITING)} requests are waiting already`);
    await this.#wait(isShared, signal);
    try {
      return await work();
    } finally {
      this.#running--;
      this.#advance();
    }
  }

  #wait(isShared: boolean, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        signal.removeEventListener('abort', onAbort);
        this.#waiting.delete(waiter);
        this.#sharedWaiting -= Number(isShared);
      };
      const onAbort = (): void => {
        leave();
        reject(abortError(signal));
        this.#advance();
      };
      const start = (): void => {
        leave();
        resolve();
      };
      const waiter = { isShared, start };
      signal.addEventListener('abort', onAbort);
      this.#waiting.add(waiter);
      this.#sharedWaiting += Number(isShared);
      this.#advance();
    });
  }

  #advance(): void {
    for (const waiter of this.#waiting) {
      if (this.#running > 0 && !(this.#isShared && waiter.isShared)) return;
      this.#running++;
      this.#isShared = waiter.isShared;
      waiter.start();
    }
  }
}
