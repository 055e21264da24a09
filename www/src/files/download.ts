/** Downloads one file into the cache, going on from whatever an earlier attempt left. */

import { Sha256 } from '../../wasm/weft.js';
import { WeftError, messageOf } from '../errors.js';
import type { CallContext } from '../protocol.js';
import { PART_BYTES, type StoredFile, digest, partName, release, removeParts, storedBytes } from './catalog.js';
import { type HttpResponse, type RemoteFile, TransientError, displayUrl, request, retrying } from './http.js';
import { isPreviewed } from './names.js';
import type { CacheStore } from './store.js';

const PROGRESS_MS = 50;
/** The largest vocabularies make headers of 16 MB. */
const HEADER_BYTES = 24 << 20;

/** The file is large and new, and its headers are to be checked before it is downloaded. */
export class Deferred extends Error {
  readonly about: { size: number; version: string };

  constructor(size: number, version: string) {
    super();
    this.about = { size, version };
  }
}

/** The cache cannot hold the file, though the file itself is fine. */
export class StorageFullError extends Error {}

export interface Destination {
  store: CacheStore;
  folder: string;
  /** Keys of the model as it is cached now, which stay until a newer one is whole. */
  kept: ReadonlySet<string>;
  /** It may throw `Deferred`. */
  mayDefer?: boolean;
  /** Is called, once or more, when enough of the file is stored for its headers to be read. */
  onHeaders?: (partial: StoredFile) => void;
}

export async function keyOf(name: string, identity: string): Promise<string> {
  return `${await digest(name)}-${await digest(identity)}`;
}

/** `null` if there is no such file. */
export function download(file: RemoteFile, to: Destination, context: CallContext): Promise<StoredFile | null> {
  return retrying(context.signal, async (reached) => {
    let response = await request(file, context.signal);
    if (!response) return null;
    const { size, version } = response;
    try {
      // Bytes of a file that has no version can never be told to match.
      const identity = file.sha256 ?? (version ? `${version} ${String(size)}` : crypto.randomUUID());
      const prefix = await digest(file.name);
      const key = await keyOf(file.name, identity);
      await removeParts(
        to.store,
        to.folder,
        (other) => other.startsWith(prefix) && other !== key && !to.kept.has(other),
      );
      let have = storedBytes(await to.store.entries(to.folder), key);
      if (to.mayDefer && have === 0 && size !== undefined && isPreviewed(file.name, size)) {
        throw new Deferred(size, version);
      }
      if (have > 0 && response.ranged && size !== undefined && have < size) {
        response.cancel();
        response = await request(file, context.signal, have);
        if (response?.version !== version) throw new TransientError(file, 'it changed during the download', 0);
      }
      if (have !== size && response.start !== have) {
        await removeParts(to.store, to.folder, (other) => other === key);
        if (response.start > 0) throw new TransientError(file, 'the server sent other bytes than those asked for');
        have = 0;
      }
      const freeBytes = (await to.store.room()) ?? Infinity;
      if ((size ?? 0) - have > freeBytes) throw new StorageFullError('there is not enough storage');
      if (have !== size) have = await streamToCache(response, file, to, key, context, reached);
      const stored = { key, size: have };
      await verify(file, to, stored);
      return stored;
    } finally {
      response?.cancel();
    }
  });
}

/** Stores the response's bytes, and what there is of a last part even after a failure. Returns the file's size. */
async function streamToCache(
  response: HttpResponse,
  file: RemoteFile,
  { store, folder, onHeaders }: Destination,
  key: string,
  { emit }: CallContext,
  reached: (bytes: number) => void,
): Promise<number> {
  const part = new Uint8Array(PART_BYTES);
  let index = Math.floor(response.start / PART_BYTES);
  let filled = response.start % PART_BYTES;
  if (filled > 0) part.set(await store.read(folder, partName(key, index), 0, filled));
  const loaded = (): number => index * PART_BYTES + filled;
  const writePart = async (): Promise<void> => {
    await store.write(folder, partName(key, index), part.subarray(0, filled)).catch((cause: unknown) => {
      throw new StorageFullError(messageOf(cause));
    });
  };
  let reported = -1;
  const reportProgress = (): void => {
    if (loaded() === reported) return;
    reported = loaded();
    const total = response.size === undefined ? {} : { total: Math.max(response.size, loaded()) };
    emit({ progress: { phase: 'download', file: file.name, loaded: loaded(), ...total } });
  };

  const progressTimer = setInterval(reportProgress, PROGRESS_MS);
  try {
    reportProgress();
    for (let bytes = await response.next(); bytes; bytes = await response.next()) {
      for (let taken = 0; taken < bytes.length;) {
        if (filled === PART_BYTES) {
          await writePart();
          index++;
          filled = 0;
          if (loaded() >= HEADER_BYTES && response.size !== undefined) onHeaders?.({ key, size: response.size });
        }
        const piece = bytes.subarray(taken, taken + PART_BYTES - filled);
        part.set(piece, filled);
        filled += piece.length;
        taken += piece.length;
      }
      // Node's chunks may share a pool.
      if (bytes.length === bytes.buffer.byteLength) release(bytes);
      reached(loaded());
    }
  } finally {
    clearInterval(progressTimer);
    await writePart();
    release(part);
  }
  if (loaded() < (response.size ?? 0)) throw new TransientError(file, 'the connection closed early');
  reportProgress();
  return loaded();
}

/** Hashes what was stored, and not what was received, so that the parts of earlier attempts count too. */
async function verify(file: RemoteFile, { store, folder }: Destination, { key, size }: StoredFile): Promise<void> {
  if (file.sha256 === undefined) return;
  const hash = new Sha256();
  try {
    for (let index = 0; index * PART_BYTES < size; index++) {
      const part = await store.read(folder, partName(key, index), 0, PART_BYTES);
      hash.update(part);
      release(part);
    }
    if (hash.digest() === file.sha256) return;
  } finally {
    hash.free();
  }
  await removeParts(store, folder, (other) => other === key);
  throw new WeftError('io', `${displayUrl(file)} arrived damaged: its SHA-256 is not the one that the hub gives`);
}
