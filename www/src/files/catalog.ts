/** The layout of the model cache. `docs/model-cache.md` describes it. */

import type { ByteSource } from '../../wasm/weft.js';
import type { CacheStore } from './store.js';

export const PART_BYTES = 8 << 20;
export const SOURCE = 'source.json';
export const MANIFEST = 'complete.json';
export const ORIGIN = 'origin.json';

const MAX_JSON_BYTES = 1 << 20;

export interface StoredFile {
  /** Its parts are named `KEY.0`, `KEY.1` and so on. */
  key: string;
  size: number;
}

/** Written last, once every file has been checked. */
export interface Manifest {
  gguf?: string | undefined;
  files: [name: string, StoredFile][];
}

export async function digest(text: string): Promise<string> {
  const bytes = new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text)), 0, 12);
  return [...bytes].map((byte) => byte.toString(16).padStart(2, '0')).join('');
}

export function partName(key: string, index: number): string {
  return `${key}.${String(index)}`;
}

function keyOfPart(name: string): string {
  return name.replace(/\..*/, '');
}

/** How many bytes of a file are there, without a gap. */
export function storedBytes(entries: ReadonlyMap<string, number>, key: string): number {
  for (let index = 0; ; index++) {
    const size = entries.get(partName(key, index)) ?? 0;
    if (size !== PART_BYTES) return index * PART_BYTES + (size < PART_BYTES ? size : 0);
  }
}

export function writeJson(store: CacheStore, folder: string, name: string, value: unknown): Promise<void> {
  return store.write(folder, name, new TextEncoder().encode(JSON.stringify(value)));
}

/** `undefined` if it is missing or damaged. */
export async function readJson(store: CacheStore, folder: string, name: string): Promise<unknown> {
  try {
    return JSON.parse(new TextDecoder().decode(await store.read(folder, name, 0, MAX_JSON_BYTES)));
  } catch {
    return undefined;
  }
}

/** The manifest, if there is one and every byte that it lists is still there. */
export async function readManifest(store: CacheStore, folder: string): Promise<Manifest | undefined> {
  const entries = await store.entries(folder);
  const manifest = (await readJson(store, folder, MANIFEST)) as Manifest | undefined;
  try {
    return manifest?.files.every(([, { key, size }]) => storedBytes(entries, key) === size) ? manifest : undefined;
  } catch {
    return undefined;
  }
}

export function storedSource(store: CacheStore, folder: string, { key, size }: StoredFile): ByteSource {
  const readPart = (offset: number, length: number): Promise<Uint8Array> =>
    store.read(folder, partName(key, Math.floor(offset / PART_BYTES)), offset % PART_BYTES, length);
  return {
    size,
    async read(offset, length) {
      if (length > 0 && (offset % PART_BYTES) + length <= PART_BYTES) return readPart(offset, length);
      const out = new Uint8Array(length);
      for (let at = 0; at < length; ) {
        const wanted = Math.min(length - at, PART_BYTES - ((offset + at) % PART_BYTES));
        const piece = await readPart(offset + at, wanted);
        if (piece.length < wanted) return out.slice(0, at);
        out.set(piece, at);
        release(piece);
        at += wanted;
      }
      return out;
    },
  };
}

/** Frees a buffer now. The garbage collector would let dozens pile up first. */
export function release(bytes: Uint8Array): void {
  try {
    (bytes.buffer as ArrayBuffer).transfer(0);
  } catch {
    // Older runtimes lack this, and some buffers cannot be detached.
  }
}

/** Removes the parts that `isStale` picks, by their key. */
export async function removeParts(store: CacheStore, folder: string, isStale: (key: string) => boolean): Promise<void> {
  for (const name of (await store.entries(folder)).keys()) {
    if (![SOURCE, MANIFEST, ORIGIN].includes(name) && isStale(keyOfPart(name))) await store.remove(folder, name);
  }
}

/** The bytes of this file that a stopped download has stored, of whichever version. */
export async function partialBytes(entries: ReadonlyMap<string, number>, name: string): Promise<number> {
  const prefix = await digest(name);
  const keys = [...entries.keys()].filter((part) => part.startsWith(prefix)).map(keyOfPart);
  return Math.max(0, ...[...new Set(keys)].map((key) => storedBytes(entries, key)));
}
