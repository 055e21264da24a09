/** The one model of all sessions: when it is loaded, and when it is disposed of. */

import type { LLM, LoadOptions, ModelSource, ProbeReport, Progress } from '../types.js';
import { abortable } from './abort.js';
import { hasCode } from './exceptions.js';

export interface Runtime {
  load: (source: ModelSource, options: LoadOptions) => Promise<LLM>;
  probe: (source: ModelSource, options: LoadOptions) => Promise<ProbeReport>;
  /** How long the model stays loaded after its last session. */
  idleMs: number;
}

interface Load {
  readonly llm: Promise<LLM>;
  readonly stop: AbortController;
  isDone: boolean;
}

export class SharedModel {
  readonly #runtime: Runtime;
  readonly #source: ModelSource;
  readonly #options: LoadOptions;
  /** Sessions, and calls of `create` that are under way. */
  readonly #holders = new Set<object>();
  readonly #listeners = new Set<(fraction: number) => void>();
  #load: Load | undefined;
  #probing: Promise<ProbeReport> | undefined;
  #report: ProbeReport | undefined;
  #idleTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(runtime: Runtime, source: ModelSource, options: LoadOptions) {
    this.#runtime = runtime;
    this.#source = source;
    this.#options = options;
  }

  get state(): 'unloaded' | 'loading' | 'loaded' {
    if (!this.#load) return 'unloaded';
    return this.#load.isDone ? 'loaded' : 'loading';
  }

  /** Without a model it probes afresh, since the cache may have changed. */
  async report(): Promise<ProbeReport> {
    if (this.#load && this.#report) return this.#report;
    this.#probing ??= this.#runtime
      .probe(this.#source, { ...this.#options, onProgress: undefined })
      .finally(() => (this.#probing = undefined));
    return (this.#report = await this.#probing);
  }

  /** Keeps the model, or its load, until the function that it returns is called. */
  hold(): () => void {
    const holder = {};
    this.#holders.add(holder);
    clearTimeout(this.#idleTimer);
    return () => {
      if (!this.#holders.delete(holder) || this.#holders.size > 0) return;
      const drop = this.#drop.bind(this, this.#load);
      if (this.state === 'loaded' && this.#runtime.idleMs > 0) this.#idleTimer = setTimeout(drop, this.#runtime.idleMs);
      else drop();
    };
  }

  /** Runs a holder's work, after loading the model if need be. `onProgress` is told of that load. */
  async use<T>(work: (llm: LLM) => Promise<T>, onProgress?: (fraction: number) => void): Promise<T> {
    const load = (this.#load ??= this.#start());
    if (onProgress) this.#listeners.add(onProgress);
    const llm = await load.llm.finally(() => onProgress && this.#listeners.delete(onProgress));
    try {
      return await work(llm);
    } catch (cause) {
      // Sessions keep their messages, so they can go on with a model that is loaded again.
      if (hasCode(cause, 'crashed', 'device')) this.#drop(load);
      throw cause;
    }
  }

  #start(): Load {
    const stop = new AbortController();
    const onProgress = (progress: Progress): void => {
      const { overall } = progress;
      if (overall) for (const listener of this.#listeners) listener(overall.fraction);
      this.#options.onProgress?.(progress);
    };
    const llm = abortable([stop.signal, this.#options.signal], async (signal) => {
      const loaded = await this.#runtime.load(this.#source, { ...this.#options, signal, onProgress });
      // Nobody gets a model whose load ended just as it was aborted.
      if (signal.aborted) await loaded.dispose();
      return loaded;
    });
    const load: Load = { llm, stop, isDone: false };
    llm.then(() => (load.isDone = true), this.#drop.bind(this, load));
    return load;
  }

  #drop(load: Load | undefined): void {
    if (!load || load !== this.#load) return;
    this.#load = undefined;
    load.stop.abort();
    load.llm.then((llm) => llm.dispose()).catch(() => null);
  }
}
