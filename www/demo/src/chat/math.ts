/** TeX as MathML. The converter loads with the first formula. */

import { el } from '../shared/dom.js';
import type { MathToken } from './dialect.js';

/** It shows its source until it has been converted, and for good if that fails. */
export function formula({ raw, tex, isBlock }: MathToken): HTMLElement {
  const element = el('span', { class: isBlock ? 'math block' : 'math', dir: 'ltr' }, raw);
  import('temml')
    .then(({ default: temml }) => {
      const converted = el('span');
      temml.render(tex, converted, { displayMode: isBlock, throwOnError: true, maxSize: [10, 100] });
      element.replaceChildren(...converted.childNodes);
    })
    .catch(() => undefined);
  return element;
}
