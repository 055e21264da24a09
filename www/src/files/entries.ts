/** Which entry of the cache holds a model, however its address is spelled, and what each entry is listed as. */

import type { CachedModel } from '../types.js';
import { HUB, identityOf, normalize } from './address.js';
import { MANIFEST, type Manifest, ORIGIN, SOURCE, digest, readJson, readManifest, writeJson } from './catalog.js';
import { parseHubId, withoutQuery } from './names.js';
import type { CacheStore } from './store.js';

/** A listed name ends with this where the address alone would not find the entry. */
const HANDLE = /#cache=([\da-f]{24})$/;

/** Where an entry's files come from. Entries from before this file existed lack it. */
export interface Origin {
  version: 1;
  /** One hub id, or URLs. It is empty if they have a query, which may be a secret. */
  names: string[];
  hub: string;
  /** A digest of each address that has led here. */
  identities: string[];
}

export interface Entry {
  folder: string;
  source: string;
  origin: Origin | undefined;
}

export async function readEntry(store: CacheStore, folder: string): Promise<Entry | undefined> {
  const source = await readJson(store, folder, SOURCE);
  if (typeof source !== 'string') return undefined;
  const origin = (await readJson(store, folder, ORIGIN)) as Partial<Origin> | null | undefined;
  const isSound = origin?.version === 1 && Array.isArray(origin.names) && Array.isArray(origin.identities);
  return { folder, source, origin: isSound ? (origin as Origin) : undefined };
}

async function allEntries(store: CacheStore): Promise<Entry[]> {
  const entries = await Promise.all((await store.folders()).map((folder) => readEntry(store, folder)));
  return entries.filter((entry) => entry !== undefined);
}

/** Whether an entry with no origin was stored under its source, and not under a query or a list that is now unknown. */
async function isOfItsSource({ folder, source }: Entry, hub: string): Promise<boolean> {
  const hasHub = hub !== HUB && parseHubId(source);
  const spellings = hasHub ? [`${source}\n${hub}`] : [source, `${source}?download=true`, `${source}\n${HUB}`];
  return (await Promise.all(spellings.map(digest))).includes(folder);
}

async function identitiesOf(store: CacheStore, entry: Entry, hub: string): Promise<string[]> {
  if (entry.origin) return entry.origin.identities;
  if (!(await isOfItsSource(entry, hub))) return [];
  const name = normalize(entry.source, hub);
  const repository = parseHubId(name)?.repository;
  const gguf = ((await readJson(store, entry.folder, MANIFEST)) as Manifest | null | undefined)?.gguf;
  const names = [name, ...(repository && gguf ? [`${repository}/${gguf}`] : [])];
  return Promise.all(names.map((own) => identityOf([own], hub)));
}

/** A complete one is preferred, since earlier releases may have left several. */
export async function findEntry(store: CacheStore, identity: string, hub: string): Promise<Entry | undefined> {
  let partial: Entry | undefined;
  for (const entry of await allEntries(store)) {
    if (!(await identitiesOf(store, entry, hub)).includes(identity)) continue;
    if (await readManifest(store, entry.folder)) return entry;
    partial ??= entry;
  }
  return partial;
}

/** The folder that a listed name points to. */
export function handleOf(name: string): string | undefined {
  return HANDLE.exec(name)?.[1];
}

/** A query may be a secret, so no name shows one. */
export function sourceOf(names: readonly string[]): string {
  return withoutQuery(names[0] ?? '');
}

/** Call it with the entry's lock. The first source and names stay, and the identities are added. */
export async function describeEntry(store: CacheStore, { folder, source, origin }: Entry): Promise<void> {
  const earlier = await readEntry(store, folder);
  if (!earlier) await writeJson(store, folder, SOURCE, source);
  if (!origin) return;
  const known = earlier ? await identitiesOf(store, earlier, origin.hub) : [];
  const identities = [...new Set([...known, ...origin.identities])];
  // Under a `cacheKey`, the URL may change.
  const kept = identities.length > 0 ? earlier?.origin : undefined;
  await writeJson(store, folder, ORIGIN, { ...(kept ?? origin), identities });
}

/** After a reload, a tag may mean another file. The entry that it was listed under is replaced. */
export async function moveIdentity(store: CacheStore, identity: string, to: string, signal: AbortSignal): Promise<void> {
  for (const { folder, source, origin } of await allEntries(store)) {
    if (folder === to || !origin?.identities.includes(identity)) continue;
    const identities = origin.identities.filter((other) => other !== identity);
    const isListedAsIt = (await identityOf([source], origin.hub)) === identity;
    await store.lock(folder, { exclusive: true, signal }, () =>
      isListedAsIt ? store.remove(folder) : writeJson(store, folder, ORIGIN, { ...origin, identities }),
    );
  }
}

async function listedName(entry: Entry, isComplete: boolean): Promise<string> {
  const { folder, source, origin } = entry;
  const isKeyOrId = (await digest(source)) === folder || parseHubId(source) !== undefined;
  // Without its address, a download cannot go on.
  const isFound = origin
    ? origin.names.join() === source
    : !isComplete || (await isOfItsSource(entry, HUB));
  return isKeyOrId || isFound ? source : `${source}#cache=${folder}`;
}

export async function listModels(store: CacheStore): Promise<CachedModel[]> {
  const models = [];
  for (const entry of await allEntries(store)) {
    const bytes = [...(await store.entries(entry.folder)).values()].reduce((sum, size) => sum + size, 0);
    const complete = Boolean(await readManifest(store, entry.folder));
    models.push({ source: await listedName(entry, complete), bytes, complete });
  }
  return models.sort((a, b) => a.source.localeCompare(b.source));
}

/** Removes the model that this name loads, or else every one whose address is this but for a query. */
export async function deleteModel(store: CacheStore, name: string, signal: AbortSignal): Promise<boolean> {
  const entries = await allEntries(store);
  const named: Entry[] = [];
  for (const entry of entries) {
    const hub = entry.origin?.hub ?? HUB;
    const isSame = (await identitiesOf(store, entry, hub)).includes(await identityOf([normalize(name, hub)], hub));
    if (handleOf(name) === undefined ? isSame : handleOf(name) === entry.folder) named.push(entry);
  }
  const isLoose = named.length === 0 && handleOf(name) === undefined;
  const removed = isLoose ? entries.filter(({ source }) => [name, withoutQuery(name)].includes(source)) : named;
  for (const { folder } of removed) await store.lock(folder, { exclusive: true, signal }, () => store.remove(folder));
  return removed.length > 0;
}
