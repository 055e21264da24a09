/** A bar chart of one phase's time by kernel. */

import type { Benchmark, KernelTime } from 'weft-llm';
import { el } from '../shared/dom.js';
import { count, figure, plural } from '../shared/format.js';

const MOST_BARS = 8;

/** The slowest first, and the long tail as one. */
function bars(kernels: readonly KernelTime[]): KernelTime[] {
  const sorted = kernels.toSorted((a, b) => b.ms - a.ms);
  if (sorted.length <= MOST_BARS) return sorted;
  const rest = sorted.splice(MOST_BARS - 1);
  const sum = (key: 'dispatches' | 'ms' | 'share'): number => rest.reduce((total, kernel) => total + kernel[key], 0);
  return [
    ...sorted,
    { kernel: `${count(rest.length)} others`, dispatches: sum('dispatches'), ms: sum('ms'), share: sum('share') },
  ];
}

function bar({ kernel, ms, share }: KernelTime): HTMLElement {
  const fill = el('div', { class: 'bar' });
  fill.style.width = `${String(100 * share)}%`;
  const label = el(
    'div',
    { class: 'row' },
    el('span', { class: 'grow' }, kernel),
    el('span', { class: 'muted' }, `${figure(ms)} ms · ${count(100 * share)}%`),
  );
  return el('li', {}, label, el('div', { class: 'track' }, fill));
}

export function chart(title: string, { tokens, tokensPerSecond, kernels }: Benchmark['decode']): HTMLElement {
  const heading = el('span', { class: 'muted' }, `${title}, ${plural(tokens, 'token')}`);
  const caption = el('figcaption', {}, heading, el('strong', {}, figure(tokensPerSecond)), ' tokens/s');
  const body =
    kernels.length > 0
      ? el('ol', {}, ...bars(kernels).map(bar))
      : el('p', { class: 'muted' }, 'Kernels could not be timed one by one here.');
  return el('figure', { class: 'card' }, caption, body);
}
