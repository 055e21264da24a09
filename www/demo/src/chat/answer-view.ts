import { copyButton } from '../shared/copy.js';
import { button, el, setNote, setText, type Tone } from '../shared/dom.js';
import { MarkdownView } from './markdown.js';

export interface Parts {
  reasoning: string;
  answer: string;
}

export interface Outcome {
  stats: string;
  note?: { tone: Tone; text: string } | undefined;
}

/** The model's message: folded reasoning, the answer, and how it went. */
export class AnswerView {
  readonly element: HTMLElement;
  readonly #reasoning = new MarkdownView();
  readonly #answer = new MarkdownView();
  readonly #summary = el('summary');
  readonly #fold = el('details', { class: 'reasoning', hidden: '' }, this.#summary, this.#reasoning.element);
  readonly #note = el('p', { class: 'note' });
  readonly #stats = el('span', { class: 'stats muted' });
  readonly #again: HTMLButtonElement;
  #text = '';

  constructor(onRegenerate: () => void) {
    this.#again = button('Regenerate', onRegenerate, { class: 'quiet' });
    this.#answer.element.dir = 'auto';
    const attributes = { class: 'answer', 'aria-label': 'The model', 'aria-busy': 'true' };
    this.element = el(
      'article',
      attributes,
      this.#fold,
      this.#answer.element,
      this.#note,
      el('footer', {}, this.#stats),
    );
  }

  /** The answer alone, as Markdown. */
  get text(): string {
    return this.#text;
  }

  show({ reasoning, answer }: Parts): void {
    this.#text = answer;
    this.#fold.hidden = reasoning.trim() === '';
    setText(this.#summary, answer === '' ? 'Thinking…' : 'Reasoning');
    this.#reasoning.show(reasoning);
    this.#answer.show(answer);
  }

  status(text: string): void {
    setText(this.#stats, text);
  }

  finish({ stats, note }: Outcome): void {
    this.element.setAttribute('aria-busy', 'false');
    this.status(stats);
    setText(this.#summary, 'Reasoning');
    if (note) setNote(this.#note, note.tone, note.text);
    if (note?.tone === 'bad') this.#again.textContent = 'Try again';
    if (this.#text) this.#stats.before(copyButton('Copy', () => this.#text));
    this.#stats.before(this.#again);
  }

  /** Only the last answer can be made again, since later turns build on the others. */
  set last(last: boolean) {
    this.#again.hidden = !last;
  }
}
