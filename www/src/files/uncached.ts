/** Files that are read where they are: Blobs, and servers that honour ranges. */

import type { ByteSource, Folder } from '../../wasm/weft.js';
import { WeftError } from '../errors.js';
import type { CallContext } from '../protocol.js';
import { type RemoteFile, TransientError, displayUrl, request, retrying, toBlob } from './http.js';
import { nameList } from './names.js';

/** A file up to this size takes one request. */
const SMALL_BYTES = 1 << 20;

function blobSource(blob: Blob): ByteSource {
  return {
    size: blob.size,
    read: async (offset, length) => new Uint8Array(await blob.slice(offset, offset + length).arrayBuffer()),
  };
}

/** Only a file that was picked as part of a folder has a path. */
function pathOf({ webkitRelativePath = '', name = '' }: Partial<File>): string {
  return webkitRelativePath || name;
}

export function blobFolder(blobs: readonly Blob[]): Folder {
  const { gguf, files } = nameList(blobs, pathOf);
  return {
    gguf,
    names: () => Promise.resolve([...files.keys()]),
    open(name) {
      const blob = files.get(name);
      return Promise.resolve(blob ? blobSource(blob) : null);
    },
  };
}

/** With `headersOnly`, a file is never downloaded whole just because its server ignores ranges. */
export function openUncached(
  file: RemoteFile,
  running: CallContext,
  { headersOnly = false } = {},
): Promise<ByteSource | null> {
  const { signal, emit } = running;
  return retrying(signal, async () => {
    const response = await request(file, signal);
    if (!response) return null;
    const { size, version, ranged } = response;
    if (size !== undefined && size > SMALL_BYTES && (ranged || headersOnly)) {
      response.cancel();
      return streamedSource(file, { size, version }, running);
    }
    if (headersOnly && size === undefined && /\.(gguf|safetensors)$/i.test(file.name)) {
      response.cancel();
      throw new WeftError('io', `${displayUrl(file)} cannot be probed: its server does not say how large it is`);
    }
    const onBytes = (loaded: number): void => {
      emit({
        progress: { phase: 'download', file: file.name, loaded, ...(size === undefined ? {} : { total: size }) },
      });
    };
    return blobSource(await toBlob(response, onBytes));
  });
}

export function streamedSource(
  file: RemoteFile,
  { size, version }: { size: number; version: string },
  running: CallContext,
): ByteSource {
  const read = (offset: number, length: number): Promise<Uint8Array> => {
    const { signal } = running;
    return retrying(signal, () => readRange(file, version, offset, length, signal));
  };
  return { size, read, isStreamed: true };
}

async function readRange(
  file: RemoteFile,
  version: string,
  offset: number,
  length: number,
  signal: AbortSignal,
): Promise<Uint8Array> {
  const out = new Uint8Array(length);
  if (length === 0) return out;
  const response = await request(file, signal, offset, offset + length);
  try {
    if (response?.version !== version || response.start > offset) {
      throw new WeftError('io', `${displayUrl(file)} changed while it was being read`);
    }
    for (let at = response.start - offset; at < length;) {
      const bytes = await response.next();
      if (!bytes) throw new TransientError(file, 'the connection closed early');
      if (at + bytes.length > 0) out.set(bytes.subarray(Math.max(-at, 0), length - at), Math.max(at, 0));
      at += bytes.length;
    }
    return out;
  } finally {
    response?.cancel();
  }
}
