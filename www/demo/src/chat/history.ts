/** The conversations that this browser keeps, in IndexedDB, and their list. */

import { createStore, del, get, set, values } from 'idb-keyval';
import { byId } from '../shared/dom.js';
import { plural } from '../shared/format.js';
import { saveFile } from '../shared/save-file.js';
import { readStored, writeStored } from '../shared/storage.js';
import { asMarkdown, type ChatRecord, newId, titleOf } from './record.js';
import { type Item, SavedList } from './saved-list.js';

/** The id of the conversation that this tab shows. */
const OPEN_KEY = 'weft-demo-open-chat-v1';
const store = createStore('weft-demo-chats-v1', 'chats');

export class History {
  readonly #dialog = byId('history', HTMLDialogElement);
  readonly #list = new SavedList(byId('history-list'), () => this.#items());
  readonly #onOpen: (record: ChatRecord) => void;
  readonly #onDelete: (id: string) => Promise<void>;
  #saving = Promise.resolve();

  /** `onDelete` resolves once that conversation will not be saved again. */
  constructor(onOpen: (record: ChatRecord) => void, onDelete: (id: string) => Promise<void>) {
    this.#onOpen = onOpen;
    this.#onDelete = onDelete;
    byId('open-history').addEventListener('click', () => {
      this.#dialog.showModal();
      void this.#saving.then(() => this.#list.refresh());
    });
  }

  async lastOpen(): Promise<ChatRecord | undefined> {
    const id = readStored('sessionStorage', OPEN_KEY);
    return typeof id === 'string' ? get<ChatRecord>(id, store).catch(() => undefined) : undefined;
  }

  noteOpen({ id }: ChatRecord): void {
    writeStored('sessionStorage', OPEN_KEY, id);
  }

  save(record: ChatRecord): void {
    const write = async (): Promise<void> => {
      // Another tab has changed it, so this one goes on as a copy and neither is lost.
      if (((await get<ChatRecord>(record.id, store))?.updated ?? record.updated) !== record.updated) {
        record.id = newId();
        this.noteOpen(record);
      }
      const updated = Date.now();
      await set(record.id, { ...record, updated }, store);
      record.updated = updated;
      byId('history-error').textContent = '';
    };
    this.#saving = this.#saving.then(write).catch(() => {
      byId('history-error').textContent = 'This browser could not keep the conversation. It lasts until the page is left.';
    });
  }

  async #items(): Promise<Item[]> {
    const records = (await values<ChatRecord>(store)).sort((a, b) => b.updated - a.updated);
    return records.map((record) => ({
      id: record.id,
      title: titleOf(record),
      detail: `${new Date(record.updated).toLocaleString()} · ${plural(record.turns.length, 'message')}`,
      actions: {
        Open: () => {
          this.#dialog.close();
          this.#onOpen(record);
        },
        Export: () => {
          saveFile(`${titleOf(record)}.md`, asMarkdown(record));
        },
      },
      remove: async () => {
        await this.#onDelete(record.id);
        await this.#saving;
        const latest = (await get<ChatRecord>(record.id, store)) ?? record;
        await del(record.id, store);
        return () => set(record.id, latest, store);
      },
    }));
  }
}
