/** The models saved in this browser. A deleted one stays for a while, since bringing it back would take a download. */

import { cache, type CachedModel } from 'weft-llm';
import { byId } from '../shared/dom.js';
import { messageOf } from '../shared/errors.js';
import { bytes } from '../shared/format.js';
import { readStored, writeStored } from '../shared/storage.js';
import { type Item, SavedList } from './saved-list.js';

const UNDO_MS = 10_000;
/** The sources that are yet to be deleted. The next visit does that if this tab is closed first. */
const PENDING_KEY = 'weft-demo-deleting-v1';

function setPending(sources: Set<string>): void {
  writeStored('localStorage', PENDING_KEY, [...sources]);
}

export class CacheList {
  readonly #list = new SavedList(byId('cache-list'), async () => (await cache.list()).map((model) => this.#item(model)));
  readonly #pending = new Set(readStored('localStorage', PENDING_KEY) as string[] | null);
  readonly #onUse: (source: string) => void;
  readonly #onDelete: () => void;
  #timer: number | undefined;

  constructor(onUse: (source: string) => void, onDelete: () => void) {
    this.#onUse = onUse;
    this.#onDelete = onDelete;
  }

  /** Deletes for good what the visitor has deleted, and shows the cache as it is, in every tab. */
  async settle(): Promise<void> {
    for (const source of [...this.#pending]) {
      this.#pending.delete(source);
      await cache.delete(source).catch((error: unknown) => (byId('cache-error').textContent = messageOf(error)));
      this.#list.forget(source);
      setPending(this.#pending);
    }
    await this.#list.changed();
  }

  #item({ source, bytes: size, complete }: CachedModel): Item {
    const undo = (): Promise<void> => {
      this.#pending.delete(source);
      setPending(this.#pending);
      return Promise.resolve();
    };
    return {
      id: source,
      title: source,
      detail: complete ? bytes(size) : `${bytes(size)}, partly downloaded`,
      actions: { [complete ? 'Use' : 'Resume']: this.#onUse.bind(null, source) },
      remove: () => {
        setPending(this.#pending.add(source));
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => void this.settle().then(this.#onDelete), UNDO_MS);
        return Promise.resolve(undo);
      },
    };
  }
}
