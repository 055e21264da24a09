/** The models saved in this browser. */

import { cache, type CachedModel } from 'weft-llm';
import { announce, button, byId, el } from '../shared/dom.js';
import { messageOf } from '../shared/errors.js';
import { bytes } from '../shared/format.js';

export class CacheList {
  readonly #onUse: (source: string) => void;
  readonly #onDelete: () => void;

  constructor(onUse: (source: string) => void, onDelete: () => void) {
    this.#onUse = onUse;
    this.#onDelete = onDelete;
  }

  async refresh(): Promise<void> {
    // Where there is no storage there is nothing to list, and the probe says so.
    const models = await cache.list().catch(() => []);
    byId('cache').hidden = models.length === 0;
    byId('cache-list').replaceChildren(...models.map((model) => this.#row(model)));
  }

  #row({ source, bytes: size, complete }: CachedModel): HTMLElement {
    const state = el('p', { class: 'muted' }, complete ? bytes(size) : `${bytes(size)}, partly downloaded`);
    const verb = complete ? 'Use' : 'Resume';
    const use = button(
      verb,
      () => {
        this.#onUse(source);
      },
      { 'aria-label': `${verb} ${source}` },
    );
    const remove = button('Delete', () => void this.#delete(source, state), { 'aria-label': `Delete ${source}` });
    return el('li', { class: 'row' }, el('div', { class: 'grow' }, el('p', {}, source), state), use, remove);
  }

  async #delete(source: string, state: HTMLElement): Promise<void> {
    state.textContent = 'Deleting, once no tab is loading it…';
    byId('cache-error').textContent = '';
    try {
      await cache.delete(source);
      announce(`Deleted ${source}`);
      this.#onDelete();
    } catch (error) {
      byId('cache-error').textContent = messageOf(error);
    }
    await this.refresh();
    // The button that had the focus is gone.
    if (document.activeElement === document.body) byId(byId('cache').hidden ? 'picker-title' : 'cache-title').focus();
  }
}
