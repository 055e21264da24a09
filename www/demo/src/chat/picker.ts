/** The ways to choose a model: a suggestion, an id or URL, or files. */

import { button, byId, el, onSubmit } from '../shared/dom.js';
import { type Choice, fromFiles, fromText, isGguf, type Quant, suggestionFor, SUGGESTIONS } from './choice.js';

const QUANTS = ['Q8_0', 'Q4_0', 'F16'] as const;

export interface Picker {
  /** Chooses a hub id or URL as if it had been typed. */
  choose: (source: string) => void;
  take: (files: Iterable<File> | null) => void;
}

export function setUpPicker(onChoose: (choice: Choice) => void, onEdit: () => void): Picker {
  const source = byId('source', HTMLInputElement);
  const quant = byId('quant', HTMLSelectElement);
  const files = byId('files', HTMLInputElement);
  const chosenQuant = (): Quant => QUANTS.find((name) => name === quant.value);

  const cards = SUGGESTIONS.map((suggestion) => {
    const card = button(
      '',
      () => {
        choose(suggestion.source);
      },
      { value: suggestion.source },
    );
    card.append(
      el('strong', {}, suggestion.name),
      el('span', { class: 'muted' }, suggestion.about),
      el('span', { class: 'size' }, suggestion.size),
    );
    return card;
  });
  byId('suggestions').append(...cards);

  function reflect(): void {
    const text = source.value.trim();
    for (const card of cards) card.setAttribute('aria-pressed', String(card.value === text));
    quant.disabled = isGguf(text);
  }

  function fill(text: string): void {
    source.value = text;
    quant.value = suggestionFor(text)?.quant ?? '';
    reflect();
  }

  function submit(): void {
    const text = source.value.trim();
    if (text) onChoose(fromText(text, chosenQuant()));
  }

  function choose(text: string): void {
    fill(text);
    submit();
  }

  function take(list: Iterable<File> | null): void {
    const [first, ...rest] = list ?? [];
    if (!first || source.matches(':disabled')) return;
    source.value = '';
    reflect();
    onChoose(fromFiles([first, ...rest], chosenQuant()));
  }

  onSubmit(byId('source-form'), submit);
  byId('source-form').addEventListener('input', () => {
    reflect();
    onEdit();
  });
  byId('pick-files').addEventListener('click', () => {
    files.click();
  });
  files.addEventListener('change', () => {
    take(files.files);
    // Or picking the same file again would be no change.
    files.value = '';
  });

  // A link only fills the field in: nothing is fetched until the visitor asks.
  fill(new URLSearchParams(location.search).get('model') ?? SUGGESTIONS[0].source);
  return { choose, take };
}
