/** Holds the one loaded model, and loads it again when it was lost or its settings changed. */

import { type LLM, load, type LoadOptions, type ModelInfo, type Progress } from 'weft-llm';
import { codeOf } from '../shared/errors.js';
import type { Choice } from './choice.js';
import { settings } from './settings.js';

export interface Loading {
  signal: AbortSignal;
  onProgress: (progress: Progress) => void;
}

export function loadOptions({ quant }: Choice): LoadOptions {
  const { backend, context } = settings();
  return { quant, backend, ctx: context };
}

export class Model {
  #choice: Choice | undefined;
  #loaded: { llm: LLM; options: string } | undefined;
  readonly #onLoad: (choice: Choice, info: ModelInfo, notices: string[]) => void;

  constructor(onLoad: (choice: Choice, info: ModelInfo, notices: string[]) => void) {
    this.#onLoad = onLoad;
  }

  async load(choice: Choice, loading: Loading): Promise<LLM> {
    // Two models may not fit at once.
    await this.#unload();
    const options = loadOptions(choice);
    const notices: string[] = [];
    const llm = await load(choice.source, { ...options, ...loading, onNotice: (text) => notices.push(text) });
    this.#choice = choice;
    this.#loaded = { llm, options: JSON.stringify(options) };
    this.#onLoad(choice, llm.info, notices);
    return llm;
  }

  async ready(loading: Loading): Promise<LLM> {
    if (!this.#choice) throw new Error('choose a model first');
    if (this.#loaded?.options === JSON.stringify(loadOptions(this.#choice))) return this.#loaded.llm;
    return this.load(this.#choice, loading);
  }

  async recoverFrom(error: unknown): Promise<void> {
    const code = codeOf(error);
    if (code === 'device' || code === 'crashed' || code === 'disposed' || code === 'out_of_memory')
      await this.#unload();
  }

  async #unload(): Promise<void> {
    const llm = this.#loaded?.llm;
    this.#loaded = undefined;
    // A model that cannot even be disposed of is gone anyway.
    await llm?.dispose().catch(() => undefined);
  }
}
