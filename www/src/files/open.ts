/** Turns any source into a folder for the engine, through the cache where that applies. */

import type { ByteSource, Folder } from '../../wasm/weft.js';
import { toWeftError } from '../errors.js';
import type { CallContext, Settings, SourceSpec } from '../protocol.js';
import * as catalog from './catalog.js';
import { Deferred, StorageFullError, download, keyOf } from './download.js';
import { parseHubId, withoutQuery } from './names.js';
import { type OnDemandFiles, onDemandFiles } from './on-demand.js';
import { type RemoteModel, findRemote } from './remote.js';
import type { CacheStore } from './store.js';
import { blobFolder, openUncached, streamedSource } from './uncached.js';

export interface Storage {
  cacheStore(): Promise<CacheStore | null>;
  /** The folder at a path, if there is such a path. */
  local(name: string): Promise<Folder | null>;
}

export interface Opening<T> extends CallContext {
  /** Whichever call is under way. A folder outlives the call that made it. */
  running: CallContext;
  storage: Storage;
  settings: Settings;
  /** Only headers will be read, so nothing is downloaded into the cache. */
  headersOnly: boolean;
  /** It calls `opened` once it has found every file valid. */
  use(folder: Folder, opened: () => Promise<void>, isRemote: boolean): Promise<T>;
  /** Is given a folder with the headers of a GGUF file, while the rest of it is downloaded. */
  onHeaders?: ((folder: Folder) => void) | undefined;
}

const noop = (): Promise<void> => Promise.resolve();

/** Looks for each file once, and notes whether any is read from the network a range at a time. */
function memoized(folder: Folder): Folder {
  const opened = new Map<string, ByteSource | null>();
  return {
    ...folder,
    get isStreamed() {
      return [...opened.values()].some((source) => source?.isStreamed);
    },
    async open(name, mayPreview) {
      if (!opened.has(name) || opened.get(name)?.isPreview) opened.set(name, await folder.open(name, mayPreview));
      return opened.get(name) ?? null;
    },
  };
}

export async function withFolder<T>(source: SourceSpec, opening: Opening<T>): Promise<T> {
  const { storage, settings, signal, emit, running, headersOnly } = opening;
  if ('blobs' in source) return opening.use(blobFolder(source.blobs), noop, false);
  const names = 'name' in source ? [source.name] : source.urls;
  const [name = ''] = names;
  const local = 'name' in source ? await storage.local(name) : null;
  if (local) return opening.use(local, noop, false);

  const isCacheable = settings.cache !== 'none' && (parseHubId(name) !== undefined || /^https?:/.test(name));
  const store = isCacheable ? await storage.cacheStore() : null;
  const uncached = async (): Promise<T> => {
    const remote = await findRemote(names, settings, { signal, emit: running.emit });
    const open = async (file: string): Promise<ByteSource | null> => {
      const found = remote.file(file);
      return found && openUncached(found, running, { headersOnly });
    };
    const list = (): Promise<string[]> => remote.names(running.signal);
    return opening.use(memoized({ gguf: remote.gguf, open, names: list, hasDownloads: true }), noop, true);
  };
  if (!store) {
    if (isCacheable) emit({ notice: 'there is no storage for a model cache here, so the model is not kept' });
    return uncached();
  }

  const hub = parseHubId(name) && settings.hub ? [settings.hub.replace(/\/+$/, '')] : [];
  const folder = await catalog.digest(settings.cacheKey ?? [...names, ...hub].join('\n'));
  let remote: RemoteModel | undefined;
  const findOnce = async (): Promise<RemoteModel> => (remote ??= await findRemote(names, settings, running));
  const onDemand = onDemandFiles(store, folder, findOnce, running);
  const fromCache = async (): Promise<{ result: T } | 'damaged' | undefined> => {
    const manifest = settings.cache === 'reload' ? undefined : await catalog.readManifest(store, folder);
    return manifest && useCached(store, folder, manifest, onDemand, opening);
  };
  if (headersOnly) {
    const cached = await fromCache();
    return typeof cached === 'object' ? cached.result : uncached();
  }
  const onWait = (): void => {
    emit({ progress: { phase: 'waiting', loaded: 0 } });
  };
  const cached = await store.lock(folder, { exclusive: false, signal, onWait }, fromCache);
  if (typeof cached === 'object') return cached.result;
  return store.lock(folder, { exclusive: true, signal, onWait }, async () => {
    // Another tab may have finished it in the meantime.
    const finished = await fromCache();
    if (typeof finished === 'object') return finished.result;
    const found = await findOnce();
    if (finished === 'damaged') {
      emit({ notice: 'the cached copy is damaged, so it is downloaded again' });
      await store.remove(folder);
    }
    return useDownloaded(store, folder, settings.cacheKey ?? withoutQuery(name), found, onDemand, opening);
  });
}

async function useCached<T>(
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
    const result = await opening.use(memoized({ gguf: manifest.gguf, open, names: onDemand.names }), opened, false);
    state.loaded = true;
    return { result };
  } catch (cause) {
    if (state.unreadable || (!state.parsed && toWeftError(cause, 'io').code === 'invalid_model')) return 'damaged';
    throw cause;
  }
}

async function useDownloaded<T>(
  store: CacheStore,
  folder: string,
  source: string,
  remote: RemoteModel,
  onDemand: OnDemandFiles,
  opening: Opening<T>,
): Promise<T> {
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
        const mayDefer = mayPreview && !/\.(json|jinja)$/.test(name);
        const stored = await download(file, { store, folder, kept, mayDefer, onHeaders }, opening);
        if (stored) files.push([name, stored]);
        return stored && catalog.storedSource(store, folder, stored);
      }
    } catch (cause) {
      if (cause instanceof Deferred) return { ...streamedSource(file, cause.about, opening), isPreview: true };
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

  await catalog.writeJson(store, folder, catalog.SOURCE, source).catch(giveUp);
  try {
    const downloading = memoized({
      gguf: remote.gguf,
      open: (name, mayPreview) => tracked(open(name, mayPreview)),
      names: onDemand.names,
      hasDownloads: true,
    });
    const result = await opening.use(downloading, () => tracked(commit().catch(giveUp)), true);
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
      [...(await store.entries(folder)).keys()].every((name) => name === catalog.SOURCE);
    await isEmpty()
      .then((empty) => (empty ? store.remove(folder) : undefined))
      .catch(noop);
  }
}
