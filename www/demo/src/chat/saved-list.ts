/** A list of things that this browser keeps, each of which can be deleted and brought back. It follows other tabs. */

import { announce, button, el } from '../shared/dom.js';

export interface Item {
  id: string;
  title: string;
  detail: string;
  /** The buttons before "Delete", by their labels. */
  actions: Record<string, () => void>;
  /** Resolves to the way back. */
  remove: () => Promise<() => Promise<void>>;
}

export class SavedList {
  readonly #list: HTMLElement;
  readonly #read: () => Promise<Item[]>;
  readonly #otherTabs: BroadcastChannel;
  /** A deleted item keeps its row, so that the next does not slide under the pointer. */
  readonly #deleted = new Map<string, { item: Item; at: number; undo: () => Promise<void> }>();

  constructor(list: HTMLElement, read: () => Promise<Item[]>) {
    this.#list = list;
    this.#read = read;
    this.#otherTabs = new BroadcastChannel(`weft-demo-${list.id}`);
    this.#otherTabs.onmessage = () => void this.refresh();
  }

  /** Shows a change in every tab. */
  changed(): Promise<void> {
    this.#otherTabs.postMessage(null);
    return this.refresh();
  }

  /** The item can no longer be brought back. */
  forget(id: string): void {
    this.#deleted.delete(id);
  }

  async refresh(): Promise<void> {
    // Where there is no storage there is nothing to list.
    const items = (await this.#read().catch(() => [])).filter(({ id }) => !this.#deleted.has(id));
    for (const { item, at } of [...this.#deleted.values()].sort((a, b) => a.at - b.at)) items.splice(at, 0, item);
    const focused = [...this.#list.children].findIndex((row) => row.contains(document.activeElement));
    this.#list.replaceChildren(...items.map((item, at) => this.#row(item, at)));
    this.#list.children[focused]?.querySelector('button')?.focus();
  }

  #row(item: Item, at: number): HTMLElement {
    const { id, title, detail } = item;
    const deleted = this.#deleted.get(id);
    const remove = async (): Promise<void> => {
      this.#deleted.set(id, { item, at, undo: await item.remove() });
      announce(`Deleted ${title}`);
      await this.changed();
    };
    const undo = async (): Promise<void> => {
      await deleted?.undo();
      this.forget(id);
      await this.changed();
    };
    const actions = deleted ? { Undo: () => void undo() } : { ...item.actions, Delete: () => void remove() };
    const buttons = Object.entries(actions).map(([label, action]) => button(label, action, { 'aria-label': `${label} ${title}` }));
    const text = el('div', { class: 'grow' }, el('p', { dir: 'auto' }, title), el('p', { class: 'muted' }, deleted ? 'Deleted' : detail));
    return el('li', { class: deleted ? 'row deleted' : 'row' }, text, ...buttons);
  }
}
