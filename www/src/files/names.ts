/** What the names of models and of their files say. */

import { WeftError } from '../errors.js';

export interface HubId {
  repository: string;
  tag: string | undefined;
  file: string | undefined;
}

export function isGguf(name: string): boolean {
  return /\.gguf$/i.test(name);
}

/** A smaller file is downloaded at once, since its headers are a good part of it. */
const PREVIEWED_BYTES = 4 << 20;

/** Whether its size and headers are learnt before it is downloaded, as those of weights are. */
export function isPreviewed(name: string, size: number): boolean {
  return size > PREVIEWED_BYTES && !/\.(json|jinja)$/.test(name);
}

/** Whether it is a vision encoder's file. */
export function isProjector(name: string): boolean {
  return isGguf(name) && /mmproj/i.test(name);
}

/** All the files of a GGUF model, given its first. */
export function shardsOf(gguf: string): string[] {
  const count = Number(/-00001-of-(\d{5})\.gguf$/i.exec(gguf)?.[1] ?? 1);
  const shard = (index: number): string => gguf.replace('-00001-of-', `-${String(index + 1).padStart(5, '0')}-of-`);
  return Array.from({ length: count }, (_, index) => shard(index));
}

export function parseHubId(name: string): HubId | undefined {
  const [, repository, tag, file] = /^([\w-][\w.-]*\/[\w-][\w.-]*)(?::([\w.-]+)|\/([^?]+\.gguf))?$/i.exec(name) ?? [];
  if (repository === undefined || isGguf(repository) || file?.split('/').includes('..')) return undefined;
  return { repository, tag, file };
}

/** `URL.canParse`, which Chrome has only from 120 on. */
export function canParseUrl(url: string, base?: string): boolean {
  try {
    new URL(url, base);
    return true;
  } catch {
    return false;
  }
}

/** A signed URL's query is a secret. */
export function withoutQuery(name: string): string {
  return name.replace(/\?.*/, '');
}

export function lastSegment(url: string): string {
  const segment = new URL(url).pathname.replace(/.*\//, '');
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/**
 * Names files that were given as a list. A list with a `config.json` is a checkpoint, and one with an
 * `adapter_config.json` an adapter. Any other is the shards of a GGUF file:
 * in the order of their names if those are numbered, or else as given. Projectors may be among them.
 */
export function nameList<T>(
  all: readonly T[],
  pathOf: (item: T) => string,
): { gguf: string | undefined; files: Map<string, T> } {
  // An embedding model has further settings and weights in numbered folders.
  const nameOf = (item: T): string =>
    /(?:^|\/)(\d_[A-Z][A-Za-z]+\/config\.json|\d_Dense\/model\.safetensors|[^/]*)$/.exec(pathOf(item))?.[1] ?? '';
  const files = new Map(all.map((item) => [nameOf(item), item]));
  if (files.has('config.json') || files.has('adapter_config.json')) return { gguf: undefined, files };
  const names = [...files.keys()];
  if (names.some((name) => name.endsWith('.safetensors'))) {
    throw new WeftError('invalid_input', 'a checkpoint needs its config.json and tokenizer.json too, and an adapter its adapter_config.json');
  }
  const others = all.filter((item) => !isProjector(nameOf(item)));
  const items = others.length > 0 ? others : all;
  const first = items.map(nameOf).find((name) => items.length === 1 || /-00001-of-\d{5}/.test(name));
  if (first) return { gguf: first, files };
  const number = (value: number): string => String(value).padStart(5, '0');
  const shard = (index: number): string => `model-${number(index + 1)}-of-${number(items.length)}.gguf`;
  const projectors = [...files].filter(([name]) => isProjector(name));
  return { gguf: shard(0), files: new Map([...items.map((item, at) => [shard(at), item] as const), ...projectors]) };
}
