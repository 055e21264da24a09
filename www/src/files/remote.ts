/** Where the files of a hub id or a URL are. */

import { chooseGguf } from '../../wasm/weft.js';
import { WeftError } from '../errors.js';
import type { Settings } from '../protocol.js';
import { type RemoteFile, request, retrying, toBlob } from './http.js';
import { type HubId, isGguf, lastSegment, nameList, parseHubId } from './names.js';

const HUB = 'https://huggingface.co';

export interface RemoteModel {
  gguf: string | undefined;
  /** Empty where there is no list of the files. */
  names: string[];
  /** `null` for a file that is known not to exist. */
  file(name: string): RemoteFile | null;
}

interface Listing {
  sha?: string;
  siblings?: { rfilename: string; lfs?: { sha256?: string } }[];
}

function encodePath(path: string): string {
  return path.split('/').map(encodeURIComponent).join('/');
}

/** `names` is one hub id, or URLs. */
export async function findRemote(
  names: readonly string[],
  settings: Settings,
  signal: AbortSignal,
): Promise<RemoteModel> {
  const hub = (settings.hub ?? HUB).replace(/\/+$/, '');
  const at = (name: string, url: string): RemoteFile => {
    const isHub = url.startsWith(`${hub}/`);
    const headers: Record<string, string> =
      isHub && settings.token ? { authorization: `Bearer ${settings.token}` } : {};
    // The address bar shows a file's page, and not the file.
    return { name, url: isHub ? url.replace(/^([^?]*?)\/blob\//, '$1/resolve/') : url, headers };
  };
  const [first = ''] = names;
  const id =
    names.length === 1
      ? parseHubId(first.startsWith(`${hub}/`) && !isGguf(first) ? first.slice(hub.length + 1) : first)
      : undefined;
  if (id) return onHub(id, (name, path) => at(name, `${hub}/${path}`), signal);
  if (!URL.canParse(first)) {
    throw new WeftError('io', `${first} is not a file or a folder, nor a URL or a hub id such as owner/repo`);
  }
  if (names.length > 1) {
    const { gguf, files } = nameList(names, (url) => url.replace(/[^/?]*(\?.*)?$/, '') + lastSegment(url));
    return { gguf, names: [...files.keys()], file: (name) => (files.has(name) ? at(name, files.get(name) ?? '') : null) };
  }
  const gguf = lastSegment(first) || undefined;
  const beside = (name: string): string => new URL(`./${encodePath(name)}${new URL(first).search}`, first).href;
  return { gguf, names: [], file: (name) => at(name, name === gguf ? first : beside(name)) };
}

async function exists(file: RemoteFile, signal: AbortSignal): Promise<boolean> {
  const answer = await request(file, signal);
  answer?.cancel();
  return answer !== null;
}

async function onHub(
  { repository, tag, file }: HubId,
  at: (name: string, path: string) => RemoteFile,
  signal: AbortSignal,
): Promise<RemoteModel> {
  const list = async (): Promise<string | undefined> => {
    const answer = await request(at('the list of files', `api/models/${repository}/revision/main?blobs=true`), signal);
    return answer ? (await toBlob(answer)).text() : undefined;
  };
  // A mirror may have the files and no list of them.
  const listing = JSON.parse((await retrying(signal, list)) ?? '{}') as Listing;
  const hashes = listing.siblings && new Map(listing.siblings.map(({ rfilename, lfs }) => [rfilename, lfs?.sha256]));
  const isCheckpoint =
    !tag && (!hashes || hashes.has('model.safetensors') || hashes.has('model.safetensors.index.json'));
  const missing = (): WeftError => new WeftError('io', `the hub has no model ${repository}, or no list of its files`);
  if (!hashes && tag) throw missing();
  const probed = at('config.json', `${repository}/resolve/main/config.json`);
  if (!hashes && !file && !(await retrying(signal, () => exists(probed, signal)))) throw missing();
  const names = [...(hashes?.keys() ?? [])];
  return {
    gguf: file ?? (isCheckpoint ? undefined : chooseGguf(names, tag)),
    names,
    file(name) {
      if (hashes && !hashes.has(name)) return null;
      // Every file comes from one commit.
      const path = `${repository}/resolve/${encodeURIComponent(listing.sha ?? 'main')}/${encodePath(name)}`;
      return { ...at(name, path), listed: hashes !== undefined, sha256: hashes?.get(name) };
    },
  };
}
