/** Adds to each report of a load how far the whole load is, over all its files and phases. */

import { isPreviewed } from '../files/names.js';
import type { HostEvent } from '../protocol.js';
import type { Progress } from '../types.js';

/** A download usually takes far longer than reading the weights. */
const DOWNLOAD_SHARE = 0.9;
/** Of a projector or an adapter that `load` is given. Its size is not known until the model has loaded. */
const FURTHER_SOURCE_SHARE = 0.1;

interface Amount {
  loaded: number;
  total: number;
}

function sum(amounts: Amount[]): Amount {
  const add = (a: Amount, b: Amount): Amount => ({ loaded: a.loaded + b.loaded, total: a.total + b.total });
  return amounts.reduce(add, { loaded: 0, total: 0 });
}

export class LoadProgress {
  readonly #listener: ((progress: Progress) => void) | undefined;
  readonly #files = new Map<string, Amount>();
  /** The downloads of the sources that are done. */
  #earlier: Amount = { loaded: 0, total: 0 };
  /** The part of the whole that the current source has. */
  #start = 0;
  #end: number;
  #fraction = 0;
  #last: Progress | undefined;

  constructor(listener: ((progress: Progress) => void) | undefined, furtherSources: number) {
    this.#listener = listener;
    this.#end = 1 - FURTHER_SOURCE_SHARE * furtherSources;
  }

  readonly onEvent = (event: HostEvent): void => {
    if ('expected' in event) this.#files.set(event.expected.file, { loaded: 0, total: event.expected.total });
  };

  readonly onProgress = (progress: Progress): void => {
    const { phase, file = '', loaded, total } = progress;
    if (phase === 'download') this.#files.set(file, { loaded, total: total ?? loaded });
    // Other files come before the sizes of the weights are known, so they cannot count towards the fraction.
    const weights = sum([...this.#files].filter(([name, own]) => isPreviewed(name, own.total)).map(([, own]) => own));
    const downloadShare = weights.total > 0 ? DOWNLOAD_SHARE : 0;
    let done = 0;
    if (phase === 'download' && total !== undefined) done = (downloadShare * weights.loaded) / Math.max(weights.total, 1);
    if (phase === 'load' && total) done = 1 - (1 - downloadShare) * (1 - loaded / total);
    this.#report(progress, this.#start + done * (this.#end - this.#start));
  };

  nextSource(): void {
    this.#earlier = sum([this.#earlier, ...this.#files.values()]);
    this.#files.clear();
    this.#start = this.#end;
    this.#end = Math.min(this.#end + FURTHER_SOURCE_SHARE, 1);
  }

  finish(): void {
    if (this.#last && this.#fraction < 1) this.#report(this.#last, 1);
  }

  #report(progress: Progress, fraction: number): void {
    this.#last = progress;
    this.#fraction = Math.max(this.#fraction, fraction);
    const downloads = sum([this.#earlier, ...this.#files.values()]);
    this.#listener?.({ ...progress, overall: { fraction: this.#fraction, ...downloads } });
  }
}
