/** Where the files of a hub id or a URL are. */

import { chooseGguf } from '../../wasm/weft.js';
import { WeftError, throwIfAborted } from '../errors.js';
import type { CallContext, Settings } from '../protocol.js';
import { hubOf } from './address.js';
import { fetchThrough } from './forwarded-fetch.js';
import { type RemoteFile, TransientError, request, retrying, toBlob } from './http.js';
import { type HubId, canParseUrl, lastSegment, nameList, parseHubId, withoutQuery } from './names.js';

/** Tried where a server has no list of its files. */
const USUAL_PROJECTORS = ['mmproj-F16.gguf', 'mmproj.gguf'];

export interface RemoteModel {
  gguf: string | undefined;
  /** The files among which a projector is looked for. */
  names(signal: AbortSignal): Promise<string[]>;
  /** `null` for a file that is known not to exist. */
  file(name: string): RemoteFile | null;
}

type OnHub = (name: string, path: string) => RemoteFile;

interface Listing {
  sha?: string;
  siblings?: { rfilename: string; lfs?: { sha256?: string } }[];
}

function encodePath(path: string): string {
  return path.split('/').map(encodeURIComponent).join('/');
}

export function noSuchPath(name: string): WeftError {
  return new WeftError('io', `${name} is not a file or a folder, nor a URL or a hub id such as owner/repo`);
}

/** `names` is one hub id, or URLs, and has been normalized. */
export async function findRemote(
  names: readonly string[],
  settings: Settings,
  { signal, emit }: CallContext,
): Promise<RemoteModel> {
  const notice = (text: string): void => {
    emit({ notice: text });
  };
  const hub = hubOf(settings);
  const send: RemoteFile['fetch'] = settings.hasFetch ? fetchThrough(emit) : (url, init) => fetch(url, init);
  const at = (name: string, url: string): RemoteFile => {
    const isHub = url.startsWith(`${hub}/`);
    const headers: Record<string, string> =
      isHub && settings.token ? { authorization: `Bearer ${settings.token}` } : {};
    // The address bar shows a file's page, and not the file.
    return { name, url: isHub ? url.replace(/^([^?]*?)\/blob\//, '$1/resolve/') : url, headers, notice, fetch: send };
  };
  const [first = ''] = names;
  const id = names.length === 1 ? parseHubId(first) : undefined;
  if (id) return onHub(id, (name, path) => at(name, `${hub}/${path}`), signal);
  if (!canParseUrl(first)) throw noSuchPath(first);
  if (names.length > 1) {
    const { gguf, files } = nameList(names, (url) => url.replace(/[^/?]*(\?.*)?$/, '') + lastSegment(url));
    const file = (name: string): RemoteFile | null => (files.has(name) ? at(name, files.get(name) ?? '') : null);
    return { gguf, names: () => Promise.resolve([...files.keys()]), file };
  }
  const gguf = lastSegment(first) || undefined;
  const beside = (name: string): string => new URL(`./${encodePath(name)}${new URL(first).search}`, first).href;
  const file = (name: string): RemoteFile => at(name, name === gguf ? first : beside(name));
  const path = first.startsWith(`${hub}/`) ? withoutQuery(first).slice(hub.length + 1) : '';
  const [, repository, revision, folder = ''] = /^([^/]+\/[^/]+)\/(?:resolve|blob)\/([^/]+)\/(.*\/)?/.exec(path) ?? [];
  const siblings = async (signal: AbortSignal): Promise<string[]> => {
    const listing =
      repository && revision
        ? await list(repository, revision, (name, path) => at(name, `${hub}/${path}`), signal)
        : {};
    const listed = listing.siblings?.map(({ rfilename }) => relativeTo(folder, rfilename));
    return listed ?? firstFound([`mmproj-${gguf ?? ''}`, ...USUAL_PROJECTORS].map(file), signal);
  };
  return { gguf, names: siblings, file };
}

/** `folder` is empty, or part of a URL that ends in a slash. */
function relativeTo(folder: string, path: string): string {
  const depth = folder.split('/').length - 1;
  const isInside = encodePath(path).startsWith(folder);
  return isInside ? path.split('/').slice(depth).join('/') : '../'.repeat(depth) + path;
}

/** For a missing file, servers also answer with a refusal, a page, or no CORS header, which looks like no answer. */
async function firstFound(files: RemoteFile[], signal: AbortSignal): Promise<string[]> {
  let unanswered: TransientError | undefined;
  for (const file of files) {
    try {
      if (await exists(file, signal)) return [file.name];
    } catch (cause) {
      throwIfAborted(signal);
      if (cause instanceof TransientError) unanswered ??= cause;
    }
  }
  if (unanswered) throw unanswered;
  return [];
}

async function exists(file: RemoteFile, signal: AbortSignal): Promise<boolean> {
  const response = await request(file, signal);
  response?.cancel();
  return response !== null;
}

/** A mirror may have the files and no list of them. */
async function list(repository: string, revision: string, at: OnHub, signal: AbortSignal): Promise<Listing> {
  const file = at('the list of files', `api/models/${repository}/revision/${revision}?blobs=true`);
  const read = async (): Promise<string | undefined> => {
    const response = await request(file, signal);
    return response ? (await toBlob(response)).text() : undefined;
  };
  return JSON.parse((await retrying(signal, read)) ?? '{}') as Listing;
}

async function onHub({ repository, tag, file }: HubId, at: OnHub, signal: AbortSignal): Promise<RemoteModel> {
  const listing = await list(repository, 'main', at, signal);
  const hashes = listing.siblings && new Map(listing.siblings.map(({ rfilename, lfs }) => [rfilename, lfs?.sha256]));
  const weights = ['model.safetensors', 'model.safetensors.index.json', 'adapter_model.safetensors'];
  const isCheckpoint = !tag && (!hashes || weights.some((name) => hashes.has(name)));
  const missing = (): WeftError => new WeftError('io', `the hub has no model ${repository}, or no list of its files`);
  if (!hashes && tag) throw missing();
  const has = (name: string): Promise<boolean> =>
    retrying(signal, () => exists(at(name, `${repository}/resolve/main/${name}`), signal));
  if (!hashes && !file && !(await has('config.json')) && !(await has('adapter_config.json'))) throw missing();
  const names = [...(hashes?.keys() ?? [])];
  return {
    gguf: file ?? (isCheckpoint ? undefined : chooseGguf(names, tag)),
    names: () => Promise.resolve(names),
    file(name) {
      if (hashes && !hashes.has(name)) return null;
      // Every file comes from one commit.
      const path = `${repository}/resolve/${encodeURIComponent(listing.sha ?? 'main')}/${encodePath(name)}`;
      return { ...at(name, path), listed: hashes !== undefined, sha256: hashes?.get(name) };
    },
  };
}
