/** The ways to choose a model: a suggestion, an id or URL, or files. */

import type { DeviceReport } from 'weft-llm';
import { button, byId, el, onSubmit } from '../shared/dom.js';
import { messageOf } from '../shared/errors.js';
import { bytes } from '../shared/format.js';
import { type Quant, type Suggestion, suggestionsFor } from '../shared/suggestions.js';
import { type Choice, fromFiles, fromText, isGguf, QUANTS, usualQuant } from './choice.js';

export interface Picker {
  /** Chooses a hub id or URL as if it had been typed. */
  choose: (source: string) => void;
  take: (files: Iterable<File> | null) => void;
  suggestFor: (device: DeviceReport) => void;
}

export function setUpPicker(onChoose: (choice: Choice) => void, onEdit: () => void): Picker {
  const source = byId('source', HTMLInputElement);
  const quant = byId('quant', HTMLSelectElement);
  const files = byId('files', HTMLInputElement);
  let picked: [File, ...File[]] | undefined;
  let device: DeviceReport | undefined;
  /** Until the visitor chooses a conversion, it follows the model. */
  let isQuantChosen = false;

  function card({ name, source: own, about, size }: Suggestion): HTMLElement {
    const element = button('', choose.bind(null, own), { value: own });
    element.append(
      el('strong', {}, name),
      el('span', { class: 'muted' }, about),
      el('span', { class: 'size' }, `About ${bytes(size * 1e9)}`),
    );
    return element;
  }

  function suggest(): void {
    const job = byId('job-pictures', HTMLInputElement).checked ? 'pictures' : 'chat';
    byId('suggestions').replaceChildren(...suggestionsFor(job, device).map(card));
    reflect();
  }

  function reflect(): void {
    const text = source.value.trim();
    for (const own of byId('suggestions').querySelectorAll('button')) own.setAttribute('aria-pressed', String(own.value === text));
    if (!isQuantChosen) quant.value = usualQuant(text) ?? '';
    quant.disabled = isGguf(text);
    source.required = !picked;
    byId('files-error').textContent = '';
  }

  function fill(text: string): void {
    picked = undefined;
    source.value = text;
    isQuantChosen = false;
    reflect();
  }

  function submit(): void {
    const text = source.value.trim();
    const chosenQuant: Quant = QUANTS.find((name) => name === quant.value);
    try {
      if (picked) onChoose(fromFiles(picked, chosenQuant));
      else if (text) onChoose(fromText(text, chosenQuant));
    } catch (error) {
      onEdit();
      byId('files-error').textContent = messageOf(error);
    }
  }

  function choose(text: string): void {
    fill(text);
    submit();
  }

  function take(list: Iterable<File> | null): void {
    const [first, ...rest] = list ?? [];
    if (!first || source.matches(':disabled')) return;
    picked = [first, ...rest];
    source.value = '';
    reflect();
    submit();
  }

  onSubmit(byId('source-form'), submit);
  source.addEventListener('input', () => {
    picked = undefined;
    reflect();
    onEdit();
  });
  quant.addEventListener('change', () => {
    isQuantChosen = true;
    if (!byId('plan').hidden) submit();
  });
  byId('jobs').addEventListener('change', suggest);
  byId('pick-files').addEventListener('click', () => {
    files.click();
  });
  files.addEventListener('change', () => {
    take(files.files);
    // Or picking the same file again would be no change.
    files.value = '';
  });

  suggest();
  // A link only fills the field in: nothing is fetched until the visitor asks.
  fill(new URLSearchParams(location.search).get('model') ?? suggestionsFor('chat', device)[0]?.source ?? '');
  return {
    choose,
    take,
    suggestFor(report) {
      device = report;
      suggest();
    },
  };
}
