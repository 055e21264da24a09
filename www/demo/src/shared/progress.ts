/** Puts a load's progress into words, with a download's speed and time left. */

import type { Progress } from 'weft-llm';
import { bytes, duration } from './format.js';

/** Long enough to smooth out bursts, short enough to follow a change of network. */
const WINDOW_MS = 5000;
const SETTLE_MS = 500;

export interface ProgressText {
  phase: string;
  detail: string;
  fraction: number | undefined;
}

export class ProgressMeter {
  #samples: { time: number; loaded: number }[] = [];

  describe({ phase, loaded, total }: Progress, time = performance.now()): ProgressText {
    if (phase !== 'download') this.#samples = [];
    if (phase === 'waiting')
      return { phase: 'Waiting for another tab that is downloading this model', detail: '', fraction: undefined };

    const fraction = total ? Math.min(1, loaded / total) : undefined;
    const details = [total ? `${bytes(loaded)} of ${bytes(total)}` : bytes(loaded)];
    const speed = phase === 'download' ? this.#speed(loaded, time) : undefined;
    if (speed === 0) details.push('stalled');
    if (speed) details.push(`${bytes(speed)}/s`);
    if (speed && total && loaded < total) details.push(`${duration((total - loaded) / speed)} left`);
    return { phase: phase === 'download' ? 'Downloading' : 'Loading', detail: details.join(' · '), fraction };
  }

  /** From the first sample and not from 0, since a resumed download starts part of the way in. */
  #speed(loaded: number, time: number): number | undefined {
    if (loaded < (this.#samples.at(-1)?.loaded ?? 0)) this.#samples = [];
    this.#samples.push({ time, loaded });
    while (time - (this.#samples[1]?.time ?? time) >= WINDOW_MS) this.#samples.shift();
    const first = this.#samples[0];
    if (!first || time - first.time < SETTLE_MS) return undefined;
    return (1000 * (loaded - first.loaded)) / (time - first.time);
  }
}
