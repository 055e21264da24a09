import { copyButton } from '../shared/copy.js';
import { button, el, setText } from '../shared/dom.js';
import { MarkdownView } from './markdown.js';
import { type Answer, type Passage, sourceOf } from './record.js';

function passageView(passage: Passage, at: number): HTMLElement {
  const summary = el('summary', {}, `[${String(at + 1)}] ${sourceOf(passage)}`);
  return el('details', {}, summary, el('blockquote', { dir: 'auto' }, passage.text));
}

/** The model's message: folded reasoning, the answer, its sources, and how it went. */
export class AnswerView {
  readonly element: HTMLElement;
  readonly #reasoning = new MarkdownView();
  readonly #answer = new MarkdownView();
  readonly #summary = el('summary');
  readonly #fold = el('details', { class: 'reasoning', hidden: '' }, this.#summary, this.#reasoning.element);
  readonly #passages = el('div', { class: 'passages' });
  readonly #stats = el('span', { class: 'stats muted' });
  readonly #footer = el('footer', {}, this.#stats);

  constructor() {
    this.#answer.element.dir = 'auto';
    const attributes = { class: 'answer', 'aria-label': 'The model', 'aria-busy': 'true' };
    this.element = el('article', attributes, this.#fold, this.#answer.element, this.#passages, this.#footer);
  }

  show({ reasoning, text, passages, stats }: Answer): void {
    this.#fold.hidden = reasoning.trim() === '';
    setText(this.#summary, text === '' ? 'Thinking…' : 'Reasoning');
    this.#reasoning.show(reasoning);
    this.#answer.show(text);
    if (this.#passages.childElementCount !== passages.length) this.#passages.replaceChildren(...passages.map(passageView));
    setText(this.#stats, stats);
  }

  finish(answer: Answer, onRegenerate: () => void): void {
    this.show(answer);
    this.element.setAttribute('aria-busy', 'false');
    setText(this.#summary, 'Reasoning');
    const notes = answer.notes.map(({ tone, text }) => el('p', { class: `note ${tone}` }, text));
    if (answer.isRefused) notes.at(-1)?.append('\nLater answers leave this message out.');
    this.#footer.before(...notes);
    if (answer.text) this.#stats.before(copyButton('Copy', () => answer.text));
    const hasFailed = answer.notes.some(({ tone }) => tone === 'bad');
    this.#stats.before(button(hasFailed ? 'Try again' : 'Regenerate', onRegenerate, { class: 'quiet again' }));
  }
}
