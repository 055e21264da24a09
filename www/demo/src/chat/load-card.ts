/** The card that says what a model will cost before any of it is downloaded, and then loads it. */

import { cache, probe, type ProbeReport, type Progress } from 'weft-llm';
import { explain } from '../shared/advice.js';
import { byId, el, factNodes, onSingleClick, onSubmit, setText, swap } from '../shared/dom.js';
import { bytes, count, sentence } from '../shared/format.js';
import { ProgressMeter } from '../shared/progress.js';
import { type Choice, keyOf } from './choice.js';
import { loadOptions, type Model } from './model.js';

async function isBegun({ source }: Choice): Promise<boolean> {
  const saved = await cache.list().catch(() => []);
  return typeof source === 'string' && saved.some((model) => keyOf(model.source) === keyOf(source));
}

function describe({ device, model, shouldRun, reasons }: ProbeReport, isResumed: boolean): HTMLElement[] {
  const notes = reasons.map((reason) => el('p', { class: shouldRun ? 'note warn' : 'note bad' }, sentence(reason)));
  if (!model) return notes;
  if (!model.chats) {
    const text = 'This model cannot chat. One for speech or for search is named in Settings.';
    notes.push(el('p', { class: 'note bad' }, text));
  }
  const facts = factNodes([
    ['Download', model.downloadBytes > 0 ? bytes(model.downloadBytes) + (isResumed ? ' to go' : '') : 'None'],
    ['Memory', bytes(model.memory.total)],
    ['Runs on', device.backend === 'gpu' ? 'The GPU' : 'The CPU'],
    ['Context', `${count(model.context)} tokens`],
  ]);
  return [el('dl', { class: 'facts' }, ...facts), ...notes];
}

export class LoadCard {
  readonly #card = byId('plan');
  readonly #body = byId('plan-body');
  readonly #error = byId('plan-error');
  readonly #start = byId('load');
  readonly #cancel = byId('cancel');
  readonly #model: Model;
  readonly #onSettled: (loaded: boolean) => void;
  #choice: Choice | undefined;
  #controller: AbortController | undefined;
  #loading = false;

  constructor(model: Model, onSettled: (loaded: boolean) => void) {
    this.#model = model;
    this.#onSettled = onSettled;
    onSingleClick(this.#start, () => void this.#load());
    onSubmit(byId('token-form'), () => {
      this.refresh();
    });
    onSingleClick(this.#cancel, () => {
      this.cancel();
    });
  }

  async show(choice: Choice, { focus = true } = {}): Promise<void> {
    if (this.#loading) return;
    const signal = this.#begin();
    this.#choice = choice;
    byId('plan-name').textContent = choice.name;
    this.#body.replaceChildren(el('p', { class: 'muted' }, 'Finding out its size…'));
    this.#card.hidden = false;
    this.#card.scrollIntoView({ block: 'nearest' });
    try {
      const report = await probe(choice.source, { ...loadOptions(choice), signal, onNotice: () => undefined });
      const isResumed = await isBegun(choice);
      if (signal.aborted) return;
      choice.takesPictures = report.model?.takesPictures ?? false;
      this.#body.replaceChildren(...describe(report, isResumed));
      const verb = report.model?.downloadBytes ? (isResumed ? 'Resume' : 'Download') : 'Load';
      this.#start.textContent = report.shouldRun ? `${verb} and chat` : `${verb} anyway`;
      this.#start.hidden = !report.model?.chats;
      if (focus && report.shouldRun) this.#start.focus();
    } catch (error) {
      if (signal.aborted) return;
      this.#body.replaceChildren();
      this.#fail(error);
    }
    this.#cancel.hidden = true;
    this.#card.scrollIntoView({ block: 'nearest' });
  }

  /** For when the settings or the cache have changed what the card says. */
  refresh(): void {
    if (this.#choice) void this.show(this.#choice, { focus: false });
  }

  /** Stops a load, or else puts the card away. */
  cancel(): void {
    this.#controller?.abort();
    if (this.#loading) return;
    if (this.#card.contains(document.activeElement)) byId('source').focus();
    this.#choice = undefined;
    this.#card.hidden = true;
  }

  #fail(error: unknown): void {
    this.#error.textContent = explain(error);
    byId('token-form').hidden = !this.#error.textContent.includes('a token');
  }

  #begin(): AbortSignal {
    this.#controller?.abort();
    this.#controller = new AbortController();
    this.#error.textContent = '';
    byId('token-form').hidden = true;
    swap(this.#cancel, this.#start);
    return this.#controller.signal;
  }

  async #load(): Promise<void> {
    if (!this.#choice) return;
    const signal = this.#begin();
    const meter = new ProgressMeter();
    let latest: Progress | undefined;
    const paint = (): void => {
      const text = latest && meter.describe(latest);
      const bar = byId('load-bar', HTMLProgressElement);
      if (text?.fraction === undefined) bar.removeAttribute('value');
      else bar.value = text.fraction;
      setText(byId('load-phase'), text?.phase ?? 'Starting');
      setText(byId('load-detail'), text?.detail ?? '');
    };
    // By the clock, so that the figures can be read, and a stall shows.
    const timer = setInterval(paint, 250);
    paint();
    this.#setLoading(true);
    let loaded = false;
    try {
      await this.#model.load(this.#choice, { signal, onProgress: (progress) => (latest = progress) });
      loaded = true;
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
      this.#start.textContent = signal.aborted ? 'Resume' : 'Try again';
      swap(this.#start, this.#cancel);
    }
    clearInterval(timer);
    this.#setLoading(false);
    if (loaded) this.cancel();
    // Less is left to download now.
    else if (signal.aborted) this.refresh();
    this.#onSettled(loaded);
  }

  #setLoading(loading: boolean): void {
    this.#loading = loading;
    byId('loading').hidden = !loading;
    byId('choices', HTMLFieldSetElement).disabled = loading;
    byId('back', HTMLButtonElement).disabled = loading;
    byId('cache').inert = loading;
    this.#card.scrollIntoView({ block: 'nearest' });
  }
}
