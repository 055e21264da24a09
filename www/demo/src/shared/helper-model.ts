/** A model for speech or for search. It loads when it is first needed, and is downloaded only with the visitor's consent. */

import { type LLM, load, probe } from 'weft-llm';
import { el } from './dom.js';
import { needsReload } from './errors.js';
import { bytes } from './format.js';
import { ProgressMeter } from './progress.js';
import { settings } from './stored-settings.js';
import { helperFor, suggestionFor } from './suggestions.js';

const PURPOSES = { speech: 'Turning speech into text', search: 'Searching your files' };

export interface Waiting {
  signal: AbortSignal;
  onStatus: (text: string) => void;
}

function confirmDownload(text: string, size: number): Promise<boolean> {
  const buttons = [el('button', { class: 'primary', value: 'yes' }, `Download ${bytes(size)}`), el('button', {}, 'Not now')];
  const form = el('form', { method: 'dialog' }, el('p', {}, text), el('div', { class: 'row' }, ...buttons));
  const dialog = el('dialog', { 'aria-label': 'Download a model' }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => {
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    });
  });
}

export class HelperModel {
  readonly #job: keyof typeof PURPOSES;
  #loaded: { llm: LLM; key: string } | undefined;

  constructor(job: keyof typeof PURPOSES) {
    this.#job = job;
  }

  /** `chosen` is a source, or empty for the suggested model. */
  async use<T>(waiting: Waiting, work: (llm: LLM) => Promise<T>, chosen = settings()[this.#job]): Promise<T> {
    try {
      return await work(await this.#ready(waiting, chosen));
    } catch (error) {
      if (needsReload(error)) await this.#unload();
      throw error;
    }
  }

  async #ready({ signal, onStatus }: Waiting, chosen: string): Promise<LLM> {
    const { backend } = settings();
    const key = `${backend} ${chosen}`;
    if (this.#loaded?.key === key) return this.#loaded.llm;
    await this.#unload();
    onStatus('Starting…');
    const shared = { backend, signal, onNotice: () => undefined };
    const source = chosen || helperFor(this.#job, (await probe(undefined, shared)).device);
    const options = { ...shared, quant: suggestionFor(source)?.quant, concurrency: 1 };
    const { model, reasons } = await probe(source, options);
    if (!model) throw new Error(reasons.join('\n'));
    const need = `${PURPOSES[this.#job]} needs the model ${source}`;
    if (model.downloadBytes > 0 && !(await confirmDownload(`${need}. It is kept in this browser.`, model.downloadBytes)))
      throw new Error(`${need}, which has not been downloaded`);
    const meter = new ProgressMeter();
    const llm = await load(source, {
      ...options,
      onProgress(progress) {
        const { phase, detail } = meter.describe(progress);
        onStatus(`${phase}… ${detail}`);
      },
    });
    this.#loaded = { llm, key };
    return llm;
  }

  async #unload(): Promise<void> {
    const llm = this.#loaded?.llm;
    this.#loaded = undefined;
    await llm?.dispose();
  }
}
