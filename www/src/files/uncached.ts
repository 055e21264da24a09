/** Files that are read where they are: Blobs, and servers that honour ranges. */

import type { ByteSource, Folder } from '../../wasm/weft.js';
import { WeftError } from '../errors.js';
import type { CallContext } from '../protocol.js';
import { type RemoteFile, Transient, request, retrying, shown, toBlob } from './http.js';
import { nameList } from './names.js';

/** A file up to this size takes one request. */
const SMALL_BYTES = 1 << 20;

function blobSource(blob: Blob): ByteSource {
  return {
    size: blob.size,
    read: async (offset, length) => new Uint8Array(await blob.slice(offset, offset + length).arrayBuffer()),
  };
}

export function blobFolder(blobs: readonly Blob[]): Folder {
  const { gguf, files } = nameList(blobs, (blob) => (blob as Partial<File>).name ?? '');
  return {
    gguf,
    open(name) {
      const blob = files.get(name);
      return Promise.resolve(blob ? blobSource(blob) : null);
    },
  };
}

/** With `headersOnly`, a file is never downloaded whole just because its server ignores ranges. */
export function openUncached(
  file: RemoteFile,
  { signal, emit }: CallContext,
  headersOnly: boolean,
): Promise<ByteSource | null> {
  return retrying(signal, async () => {
    const answer = await request(file, signal);
    if (!answer) return null;
    const { size, version, ranged } = answer;
    if (size !== undefined && size > SMALL_BYTES && (ranged || headersOnly)) {
      answer.cancel();
      return {
        size,
        read: (offset, length) => retrying(signal, () => readRange(file, version, offset, length, signal)),
      };
    }
    if (headersOnly && size === undefined && /\.(gguf|safetensors)$/i.test(file.name)) {
      answer.cancel();
      throw new WeftError('io', `${shown(file)} cannot be probed: its server does not say how large it is`);
    }
    const onBytes = (loaded: number): void => {
      emit({
        progress: { phase: 'download', file: file.name, loaded, ...(size === undefined ? {} : { total: size }) },
      });
    };
    return blobSource(await toBlob(answer, onBytes));
  });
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
  const answer = await request(file, signal, offset, offset + length);
  try {
    if (answer?.version !== version || answer.start > offset) {
      throw new WeftError('io', `${shown(file)} changed while it was being read`);
    }
    for (let at = answer.start - offset; at < length;) {
      const bytes = await answer.next();
      if (!bytes) throw new Transient(file, 'the connection closed early');
      if (at + bytes.length > 0) out.set(bytes.subarray(Math.max(-at, 0), length - at), Math.max(at, 0));
      at += bytes.length;
    }
    return out;
  } finally {
    answer?.cancel();
  }
}
