/** Holds the one chat model, and loads it again when it was lost, its settings changed, or the page was left. */

import { type LLM, load, type LoadOptions, type ModelInfo, type Progress } from 'weft-llm';
import { byId } from '../shared/dom.js';
import { needsReload } from '../shared/errors.js';
import { readStored, writeStored } from '../shared/storage.js';
import { settings } from '../shared/stored-settings.js';
import { type Choice, rememberQuant } from './choice.js';

const LAST_KEY = 'weft-demo-last-model-v1';
/** One tile of SmolVLM's. A picture of the default size would take a CPU minutes. */
const IMAGE_PIXELS = 512 * 512;

export interface Loading {
  signal: AbortSignal;
  onProgress: (progress: Progress) => void;
}

export function loadOptions({ quant }: Choice): LoadOptions {
  const { backend, context } = settings();
  const token = byId('token', HTMLInputElement).value.trim() || undefined;
  return { quant, backend, ctx: context, token, sampling: 'model', imagePixels: IMAGE_PIXELS };
}

/** Files that were picked cannot be opened again. */
export function lastChoice(): (Choice & { source: string }) | undefined {
  const stored = readStored('localStorage', LAST_KEY) as Choice | null;
  return typeof stored?.source === 'string' ? { ...stored, source: stored.source } : undefined;
}

export class Model {
  /** The next message loads it, if it is not loaded. */
  choice: Choice | undefined;
  #loaded: { llm: LLM; options: string } | undefined;
  readonly #onLoad: (choice: Choice, info: ModelInfo, notices: string[]) => void;

  constructor(onLoad: (choice: Choice, info: ModelInfo, notices: string[]) => void) {
    this.#onLoad = onLoad;
  }

  async load(choice: Choice, loading: Loading): Promise<LLM> {
    // Two models may not fit at once.
    await this.#unload();
    rememberQuant(choice);
    const options = loadOptions(choice);
    const notices: string[] = [];
    const llm = await load(choice.source, { ...options, ...loading, onNotice: (text) => notices.push(text) });
    this.choice = choice;
    this.#loaded = { llm, options: JSON.stringify(options) };
    // Any other query may be a secret.
    const source = typeof choice.source === 'string' ? choice.source.replace(/\?download=true$/, '') : '?';
    writeStored('localStorage', LAST_KEY, source.includes('?') ? null : { ...choice, source });
    this.#onLoad(choice, llm.info, notices);
    return llm;
  }

  async ready(loading: Loading): Promise<LLM> {
    if (!this.choice) throw new Error('choose a model first, under “Models”');
    if (this.#loaded?.options === JSON.stringify(loadOptions(this.choice))) return this.#loaded.llm;
    return this.load(this.choice, loading);
  }

  async recoverFrom(error: unknown): Promise<void> {
    if (needsReload(error)) await this.#unload();
  }

  async #unload(): Promise<void> {
    const llm = this.#loaded?.llm;
    this.#loaded = undefined;
    // A model that cannot even be disposed of is gone anyway.
    await llm?.dispose().catch(() => undefined);
  }
}
