/** Models' sources, checked and made independent of the page's address. */

import { WeftError } from '../errors.js';
import { HUB, normalize, startsWithHost } from '../files/address.js';
import { canParseUrl, parseHubId, withoutQuery } from '../files/names.js';
import type { SourceSpec } from '../protocol.js';
import type { DownloadOptions, ModelSource } from '../types.js';
import * as is from './validate.js';

export const DOWNLOAD = {
  cache: is.oneOf('default', 'reload', 'none'),
  hub: ['an http or https URL', (value) => /^https?:\/\/[^/@]+(\/|$)/.test(String(value))],
  cacheKey: is.text,
  token: ['visible ASCII characters', (value) => typeof value === 'string' && /^[!-~]*$/.test(value)],
} satisfies Record<keyof DownloadOptions, is.Rule>;

function absolute(name: string | URL, base: string | undefined): string {
  if (/^https?:\/\/[^/?#]*@/i.test(String(name))) {
    throw new WeftError('invalid_input', 'a URL cannot hold a user name or a password');
  }
  if (name instanceof URL) return name.href;
  if (base === undefined || parseHubId(name) || startsWithHost(name)) return name;
  const isUrl = /^(https?:|blob:|[\w-]+-extension:|\.{0,2}\/)|\/$|\.gguf($|[?#])/i.test(name) && canParseUrl(name, base);
  // Anything else may be a name in the cache.
  return isUrl ? new URL(name, base).href : name;
}

export function specOf(source: ModelSource, base: string | undefined): SourceSpec {
  const isName = (item: unknown): item is string | URL =>
    (typeof item === 'string' && item !== '') || item instanceof URL;
  if (isName(source)) return { name: absolute(source, base) };
  const items: unknown[] = Array.isArray(source) ? source : [source];
  if (items.length > 0 && items.every((item) => item instanceof Blob)) return { blobs: items };
  if (items.length > 0 && items.every(isName)) {
    const urls = items.map((item) => absolute(item, base));
    if (urls.every((url) => canParseUrl(url) || startsWithHost(url))) return { urls };
  }
  throw new WeftError('invalid_input', 'a source is a hub id, a URL, a path, a Blob, or a list of URLs or of Blobs');
}

export function nameOf(source: SourceSpec): string {
  if ('blobs' in source) return (source.blobs[0] as Partial<File>).name ?? 'model';
  return withoutQuery('name' in source ? source.name : (source.urls[0] ?? '')).replace(/#.*/, '');
}

/** A hub id without a file would mean the repository's model. */
export function projectorSpec(source: ModelSource, base: string | undefined): SourceSpec {
  const spec = specOf(source, base);
  const id = 'name' in spec ? parseHubId(normalize(spec.name, HUB)) : undefined;
  if (id && id.file === undefined)
    throw new WeftError('invalid_input', 'mmproj must name a file, as in owner/repo/mmproj-F16.gguf');
  return spec;
}
