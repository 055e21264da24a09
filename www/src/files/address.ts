/** Addresses as people copy them, and the one identity that all spellings of an address have. */

import { digest } from './catalog.js';
import { canParseUrl, isGguf, parseHubId } from './names.js';

export const HUB = 'https://huggingface.co';

const HUB_HOST = /^(https?:\/\/)?(?:www\.)?(?:huggingface|hf)\.co\//i;
/** A hub id's owner, or a folder, may have a dot too, but hardly one of these endings. */
const PUBLIC_HOST = /^[\w.-]+\.(com|org|net|io|co|dev|app|ai|cloud|edu|gov)(:\d+)?\//i;
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1):\d+\//;
const ON_HUB = /^([^/]+\/[^/]+)(?:\/(tree|blob|resolve)\/([^/]+))?(?:\/(.*))?$/;

export function hubOf({ hub = HUB }: { hub?: string | undefined }): string {
  return hub.replace(/\/+$/, '');
}

export function startsWithHost(name: string): boolean {
  return PUBLIC_HOST.test(name) || LOOPBACK_HOST.test(name);
}

/** Only `download` is known to change nothing. Any other parameter may be what picks the file. */
function withoutDownload(query: string): string {
  const kept = query.split('&').filter((part) => part !== '' && !/^download(=(true|1)?)?$/.test(part));
  return kept.length > 0 ? `?${kept.join('&')}` : '';
}

function split(name: string): { path: string; query: string } {
  const [, path = '', query = ''] = /^([^?#]*)(?:\?([^#]*))?/s.exec(name) ?? [];
  return { path, query };
}

/** The hub that an address is on, and its path there. */
function onHub(path: string, hub: string): { site: string; rest: string } | undefined {
  if (path.startsWith(`${hub}/`)) return { site: hub, rest: path.slice(hub.length + 1) };
  const [host, scheme] = HUB_HOST.exec(path) ?? [];
  if (host) return { site: scheme ? HUB : hub, rest: path.slice(host.length) };
  return startsWithHost(path) || /^[a-z][a-z\d+.-]*:/i.test(path) ? undefined : { site: hub, rest: path };
}

/** A hub id or a URL. Anything that is neither stays as it is. */
export function normalize(name: string, hub: string): string {
  const { path, query } = split(name);
  const { site, rest = '' } = onHub(path, hub) ?? {};
  const [, repository, kind, revision = 'main', inside = ''] = ON_HUB.exec(rest) ?? [];
  if (site !== undefined && repository !== undefined && !/^(datasets|spaces)\//.test(repository)) {
    // The hub's list of files shows one of them this way.
    const file = new URLSearchParams(query).get('show_file_info') ?? inside;
    const isFolder = kind === 'tree' && !isGguf(file);
    if (kind === 'resolve' || (kind !== undefined && (file !== '' || revision !== 'main'))) {
      const own = isFolder ? file.replace(/(.)\/?$/, '$1/') : file;
      return `${site}/${repository}/resolve/${revision}/${own}${kind === 'resolve' ? withoutDownload(query) : ''}`;
    }
    const id = file === '' ? repository : `${repository}/${file}`;
    // Another server may be the hub and have plain files too.
    const isPlainFile = path.startsWith(`${hub}/`) && hub !== HUB && inside !== '';
    if (parseHubId(id) && !isPlainFile) return id;
  }
  const scheme = LOOPBACK_HOST.test(name) ? 'http://' : startsWithHost(name) ? 'https://' : '';
  return canParseUrl(scheme + name) ? scheme + name.replace(/#.*/s, '') : name;
}

/** The same address, without what changes nothing. */
export function shortest(name: string): string {
  const { path, query } = split(name);
  return canParseUrl(name) ? path + withoutDownload(query) : name;
}

/** The same digest for every spelling. `names` have been normalized. */
export function identityOf(names: readonly string[], hub: string): Promise<string> {
  const identity = (name: string): string => {
    const { repository, tag, file } = parseHubId(name) ?? {};
    if (repository === undefined) {
      return canParseUrl(name) ? new URL(shortest(name)).href.replace(/\/resolve\/main\/$/, '') : name;
    }
    const inside = file === undefined ? (tag ? `:${tag.toUpperCase()}` : '') : `/resolve/main/${file}`;
    return new URL(`${hub}/${repository}${inside}`).href;
  };
  return digest(names.map(identity).join('\n'));
}
