/** From the names that a caller gave to the entry of the cache that holds the model, or will. */

import { WeftError } from '../errors.js';
import type { CallContext, Settings } from '../protocol.js';
import { hubOf, identityOf, normalize, shortest } from './address.js';
import { digest, readManifest } from './catalog.js';
import { type Entry, type Origin, findEntry, handleOf, readEntry, sourceOf } from './entries.js';
import { canParseUrl, parseHubId } from './names.js';
import { type RemoteModel, findRemote } from './remote.js';
import type { CacheStore } from './store.js';

export interface Located {
  /** As it should be described once the model is in it. */
  entry: Entry;
  /** That of the address itself, where the hub has just said which file it means. */
  alias: string | undefined;
  remote(): Promise<RemoteModel>;
}

export interface Request {
  /** As the caller spelled them. */
  given: readonly string[];
  /** With the hub and the token of the environment. */
  settings: Settings;
  /** The caller's own `hub` option. */
  givenHub: string | undefined;
  running: CallContext;
}

export function namesOf({ given, settings }: Request): string[] {
  return given.map((name) => normalize(name, hubOf(settings)));
}

/** Whether only the cache can say what it means: it has a handle, or is no address at all. */
export function isListedName(request: Request): boolean {
  const [name = ''] = namesOf(request);
  return handleOf(request.given[0] ?? '') !== undefined || !(parseHubId(name) ?? canParseUrl(name));
}

/** Where a model that was asked for by its listed name can be downloaded from. */
export function addressOf({ source, origin }: Entry): string[] {
  if (origin?.names.length) return origin.names;
  const why = 'the cache does not keep all of its address, since a query may be a secret';
  throw new WeftError('io', `${source} needs a download, and ${why}; load it by its whole address`);
}

/** An entry that a name points to outright: by a handle, as a `cacheKey`, or as earlier releases named their entries. */
export async function namedEntry(store: CacheStore, { given, givenHub }: Request): Promise<Entry | undefined> {
  const [first = ''] = given;
  const hub = parseHubId(first) && givenHub ? [hubOf({ hub: givenHub })] : [];
  return readEntry(store, handleOf(first) ?? (await digest([...given, ...hub].join('\n'))));
}

/** The entry that is known to hold the model. It asks no server. */
export async function knownEntry(store: CacheStore, request: Request): Promise<Entry | undefined> {
  const { settings } = request;
  if (settings.cacheKey !== undefined) return readEntry(store, await digest(settings.cacheKey));
  const hub = hubOf(settings);
  const named = await namedEntry(store, request);
  const isHandle = handleOf(request.given[0] ?? '') !== undefined;
  if (named && (isHandle || (await readManifest(store, named.folder)))) return named;
  return (await findEntry(store, await identityOf(namesOf(request), hub), hub)) ?? named;
}

export async function locate(store: CacheStore, request: Request): Promise<Located> {
  const { settings, running } = request;
  const hub = hubOf(settings);
  const names = namesOf(request);
  const identity = await identityOf(names, hub);
  const remotes = new Map<string, RemoteModel>();
  const remoteOf = async (own: readonly string[]): Promise<RemoteModel> => {
    const remote = remotes.get(own.join()) ?? (await findRemote(own, settings, running));
    remotes.set(own.join(), remote);
    return remote;
  };
  const kept = names.some((name) => shortest(name).includes('?')) ? [] : names.map(shortest);
  const origin = (identities: string[]): Origin => ({ version: 1, names: kept, hub, identities });

  if (settings.cacheKey !== undefined) {
    const entry = { folder: await digest(settings.cacheKey), source: settings.cacheKey, origin: origin([]) };
    return { entry, alias: undefined, remote: () => remoteOf(names) };
  }

  let found = await knownEntry(store, request);
  const id = names.length === 1 ? parseHubId(names[0] ?? '') : undefined;
  const isNamed = found !== undefined && !found.origin?.identities.includes(identity);
  const asksHub = id !== undefined && id.file === undefined && !isNamed && (!found || settings.cache === 'reload');
  let fileIdentity = identity;
  if (asksHub) {
    const { gguf } = await remoteOf(names);
    if (gguf !== undefined) fileIdentity = await identityOf([`${id.repository}/${gguf}`], hub);
    found = await findEntry(store, fileIdentity, hub);
  }
  // A download goes on by the address that began it, since each kind of address tells versions apart in its own way.
  const begun = found?.origin?.hub === hub ? found.origin.names : [];
  const isSameKind = !parseHubId(begun[0] ?? '') === !id;
  const fetched = (): string[] => {
    if (found && isListedName(request)) return addressOf(found);
    return begun.length === 0 || isSameKind ? names : begun;
  };
  return {
    entry: {
      folder: found?.folder ?? fileIdentity,
      source: sourceOf(names),
      origin: isNamed ? undefined : origin([...new Set([fileIdentity, identity])]),
    },
    alias: asksHub ? identity : undefined,
    remote: async () => remoteOf(fetched()),
  };
}
