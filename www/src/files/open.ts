/** Turns any source into a folder for the engine, through the cache where that applies. */

import type { ByteSource } from '../../wasm/weft.js';
import { WeftError } from '../errors.js';
import type { SourceSpec } from '../protocol.js';
import { useCached, useDownloaded } from './cached.js';
import * as catalog from './catalog.js';
import { describeEntry, moveIdentity } from './entries.js';
import { type Located, addressOf, isListedName, knownEntry, locate, namedEntry, namesOf } from './locate.js';
import { parseHubId } from './names.js';
import { onDemandFiles } from './on-demand.js';
import { type Opening, memoized, noop } from './opening.js';
import { type RemoteModel, findRemote, noSuchPath } from './remote.js';
import { completed } from './snapshot.js';
import type { CacheStore } from './store.js';
import { blobFolder, openUncached } from './uncached.js';

export async function withFolder<T>(source: SourceSpec, opening: Opening<T>): Promise<T> {
  const { storage, emit, running } = opening;
  if ('blobs' in source) return opening.use(blobFolder(source.blobs), noop);
  const local = 'name' in source ? await storage.local(source.name) : null;
  if (local) return opening.use(local, noop);

  const settings = storage.withHubDefaults?.(opening.settings) ?? opening.settings;
  const given = 'name' in source ? [source.name] : source.urls;
  const request = { given, settings, givenHub: opening.settings.hub, running };
  const [name = ''] = namesOf(request);
  const id = parseHubId(name);
  const isAddress = id !== undefined || /^https?:/.test(name);
  const isListed = isListedName(request);
  const store = (isAddress && settings.cache !== 'none') || isListed ? await storage.cacheStore() : null;
  const listed = store && isListed ? await namedEntry(store, request) : undefined;
  if (isListed && !listed) throw storage.hasPaths ? noSuchPath(given[0] ?? '') : noSuchName(given[0] ?? '');

  if (storage.findSnapshot && store && id && (settings.cache ?? 'default') === 'default') {
    const own = await knownEntry(store, request);
    const isCached = own !== undefined && (await catalog.readManifest(store, own.folder)) !== undefined;
    const snapshot = isCached ? null : await storage.findSnapshot(id, settings);
    if (snapshot) return opening.use(await completed(snapshot, id.repository, settings, running), noop);
  }
  if (!store || settings.cache === 'none') {
    if (isAddress && settings.cache !== 'none')
      emit({ notice: 'there is no storage for a model cache here, so the model is not kept' });
    return useUncached(await findRemote(listed ? addressOf(listed) : namesOf(request), settings, running), opening);
  }
  return useEntry(store, await locate(store, request), opening);
}

async function useEntry<T>(store: CacheStore, located: Located, opening: Opening<T>): Promise<T> {
  const { settings, signal, emit, running, headersOnly } = opening;
  const { entry, alias } = located;
  const { folder } = entry;
  const onDemand = onDemandFiles(store, folder, () => located.remote(), running);
  const fromCache = async (): Promise<{ result: T } | 'damaged' | undefined> => {
    const manifest = settings.cache === 'reload' ? undefined : await catalog.readManifest(store, folder);
    return manifest && useCached(store, folder, manifest, onDemand, opening);
  };
  if (headersOnly) {
    const cached = await fromCache();
    if (typeof cached === 'object') return cached.result;
    const isResumed = cached === undefined && settings.cache !== 'reload';
    return useUncached(await located.remote(), opening, isResumed ? await store.entries(folder) : undefined);
  }
  const onWait = (): void => {
    emit({ progress: { phase: 'waiting', loaded: 0 } });
  };
  // A new address is noted in the entry, so that it works offline too.
  if (alias === undefined) {
    const cached = await store.lock(folder, { exclusive: false, signal, onWait }, fromCache);
    if (typeof cached === 'object') return cached.result;
  }
  const result = await store.lock(folder, { exclusive: true, signal, onWait }, async () => {
    // Another tab may have finished it in the meantime.
    const finished = await fromCache();
    if (typeof finished === 'object') {
      await describeEntry(store, entry).catch(noop);
      return finished.result;
    }
    const remote = await located.remote();
    if (finished === 'damaged') {
      emit({ notice: 'the cached copy is damaged, so it is downloaded again' });
      await store.remove(folder, catalog.MANIFEST);
      await catalog.removeParts(store, folder, () => true);
    }
    return useDownloaded(store, entry, remote, onDemand, opening);
  });
  const isReplaced = alias !== undefined && settings.cache === 'reload' && (await catalog.readManifest(store, folder));
  if (isReplaced) await moveIdentity(store, alias, folder, signal).catch(noop);
  return result;
}

function noSuchName(name: string): WeftError {
  const message = `${name} is not a URL, a hub id such as owner/repo or owner/repo/file.gguf, or a name in the cache`;
  return new WeftError('invalid_input', message);
}

/** `stored` has the parts of a download that stopped. */
function useUncached<T>(remote: RemoteModel, opening: Opening<T>, stored = new Map<string, number>()): Promise<T> {
  const { running, headersOnly } = opening;
  const open = async (name: string): Promise<ByteSource | null> => {
    const file = remote.file(name);
    const source = file && (await openUncached(file, running, { headersOnly }));
    if (source) opening.onMissing?.(Math.max(source.size - (await catalog.partialBytes(stored, name)), 0));
    return source;
  };
  const names = (): Promise<string[]> => remote.names(running.signal);
  return opening.use(memoized({ gguf: remote.gguf, open, names, hasDownloads: true }), noop);
}
