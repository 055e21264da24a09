/** An entry of the cache as a folder for the engine: one that is complete, or one that is filled as files are opened. */

import type { ByteSource, Folder } from '../../wasm/weft.js';
import { toWeftError } from '../errors.js';
import * as catalog from './catalog.js';
import { Deferred, StorageFullError, download, keyOf } from './download.js';
import { type Entry, describeEntry } from './entries.js';
import type { OnDemandFiles } from './on-demand.js';
import { type Opening, memoized, noop } from './opening.js';
import type { RemoteModel } from './remote.js';
import type { CacheStore } from './store.js';
import { openUncached, streamedSource } from './uncached.js';

export async function useCached<T>(
  store: CacheStore,
  folder: string,
  manifest: catalog.Manifest,
  onDemand: OnDemandFiles,
  opening: Opening<T>,
): Promise<{ result: T } | 'damaged'> {
  const files = new Map(manifest.files);
  const state = { parsed: false, unreadable: false, loaded: false };
  const read: CacheStore['read'] = (...where) =>
    store.read(...where).catch((cause: unknown) => {
      state.unreadable = true;
      throw cause;
    });
  const open = (name: string): Promise<ByteSource | null> => {
    const stored = files.get(name);
    if (!stored && state.loaded) return onDemand.open(name);
    return Promise.resolve(stored ? catalog.storedSource({ ...store, read }, folder, stored) : null);
  };
  const opened = (): Promise<void> => {
    state.parsed = true;
    return noop();
  };
  try {
    const result = await opening.use(memoized({ gguf: manifest.gguf, open, names: onDemand.names }), opened);
    state.loaded = true;
    return { result };
  } catch (cause) {
    if (state.unreadable || (!state.parsed && toWeftError(cause, 'io').code === 'invalid_model')) return 'damaged';
    throw cause;
  }
}

export async function useDownloaded<T>(
  store: CacheStore,
  entry: Entry,
  remote: RemoteModel,
  onDemand: OnDemandFiles,
  opening: Opening<T>,
): Promise<T> {
  const { folder } = entry;
  const earlier = await catalog.readManifest(store, folder);
  let kept = new Set(earlier?.files.map(([, { key }]) => key));
  const files: catalog.Manifest['files'] = [];
  const state = { caching: true, committed: false, loaded: false, busy: Promise.resolve() as Promise<unknown> };
  const isUnkept = (key: string): boolean => !kept.has(key);
  const giveUp = (cause: unknown): void => {
    state.caching = false;
    opening.emit({
      notice: `the model cannot be cached, so it is read from the network: ${toWeftError(cause, 'io').message}`,
    });
  };

  const open = async (name: string, mayPreview = false): Promise<ByteSource | null> => {
    if (state.loaded) return onDemand.open(name);
    const file = remote.file(name);
    if (!file) return null;
    try {
      if (state.caching) {
        const onHeaders = (partial: catalog.StoredFile): void => {
          const source = catalog.storedSource(store, folder, partial);
          const openPartial: Folder['open'] = (wanted) => Promise.resolve(wanted === name ? source : null);
          if (name === remote.gguf) opening.onHeaders?.({ gguf: name, open: openPartial, names: onDemand.names });
        };
        const stored = await download(file, { store, folder, kept, mayDefer: mayPreview, onHeaders }, opening);
        if (stored) files.push([name, stored]);
        return stored && catalog.storedSource(store, folder, stored);
      }
    } catch (cause) {
      if (cause instanceof Deferred) {
        opening.emit({ expected: { file: name, total: cause.about.size } });
        return { ...streamedSource(file, cause.about, opening), isPreview: true };
      }
      if (!(cause instanceof StorageFullError)) throw cause;
      giveUp(cause);
      const isUnfinished = (key: string): boolean => isUnkept(key) && !files.some(([, stored]) => stored.key === key);
      await catalog.removeParts(store, folder, isUnfinished).catch(noop);
    }
    return openUncached(file, opening.running);
  };
  const commit = async (): Promise<void> => {
    state.committed = true;
    // A checkpoint loads without its tokenizer, which the next load should look for again.
    const lacksTokenizer = remote.gguf === undefined && !files.some(([name]) => name === 'tokenizer.json');
    if (!state.caching || lacksTokenizer) return;
    // What was added after an earlier load stays, unless it has changed.
    for (const [name, stored] of earlier?.files ?? []) {
      const { sha256 } = remote.file(name) ?? {};
      const isCurrent = sha256 !== undefined && stored.key === (await keyOf(name, sha256));
      if (isCurrent && !files.some(([other]) => other === name)) files.push([name, stored]);
    }
    await catalog.writeJson(store, folder, catalog.MANIFEST, { gguf: remote.gguf, files } satisfies catalog.Manifest);
    kept = new Set(files.map(([, { key }]) => key));
    await catalog.removeParts(store, folder, isUnkept);
  };
  const tracked = <R>(work: Promise<R>): Promise<R> => {
    state.busy = work.catch(noop);
    return work;
  };

  await describeEntry(store, entry).catch(giveUp);
  try {
    const downloading = memoized({
      gguf: remote.gguf,
      open: (name, mayPreview) => tracked(open(name, mayPreview)),
      names: onDemand.names,
      hasDownloads: true,
    });
    const result = await opening.use(downloading, () => tracked(commit().catch(giveUp)));
    state.loaded = true;
    return result;
  } catch (cause) {
    // After an abort the last write is still under way, and must end before the lock is given up.
    await state.busy;
    const isRefused = !state.committed && ['invalid_model', 'unsupported'].includes(toWeftError(cause, 'io').code);
    if (isRefused) await catalog.removeParts(store, folder, isUnkept).catch(noop);
    throw cause;
  } finally {
    const isEmpty = async (): Promise<boolean> =>
      [...(await store.entries(folder)).keys()].every((name) => [catalog.SOURCE, catalog.ORIGIN].includes(name));
    await isEmpty()
      .then((empty) => (empty ? store.remove(folder) : undefined))
      .catch(noop);
  }
}
