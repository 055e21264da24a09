/** Models on disk. */

import { type FileHandle, open, readFile, readdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ByteSource } from '../../wasm/weft.js';
import { WeftError, messageOf } from '../errors.js';
import type { OpenFolder } from '../files/opening.js';
import { checkFileSize } from '../images/read.js';

export function unlessMissing(cause: unknown): null {
  if ((cause as { code?: string }).code === 'ENOENT') return null;
  throw cause;
}

/** Fewer bytes at the file's end. */
export async function readAt(file: FileHandle, offset: number, length: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  for (let at = 0; at < length;) {
    const { bytesRead } = await file.read(bytes, at, length - at, offset + at);
    if (bytesRead === 0) return bytes.slice(0, at);
    at += bytesRead;
  }
  return bytes;
}

export async function readImageFile(name: string): Promise<Blob> {
  try {
    const path = name.startsWith('file:') ? fileURLToPath(name) : name;
    const found = await stat(path);
    if (!found.isFile()) throw new WeftError('invalid_input', `the image ${name} is not a file`);
    checkFileSize(found.size);
    return new Blob([await readFile(path)]);
  } catch (cause) {
    throw cause instanceof WeftError ? cause : new WeftError('io', `cannot read the image: ${messageOf(cause)}`);
  }
}

/** Its files stay open until `close`, since saving state reads them again. */
export async function localFolder(name: string): Promise<OpenFolder | null> {
  const path = name.startsWith('file:') ? fileURLToPath(name) : name;
  const found = await stat(path).catch(() => null);
  if (!found) return null;
  if (!found.isDirectory() && /(\.safetensors|config\.json)$/.test(path)) {
    throw new WeftError('invalid_input', `${path} is one part of a checkpoint; give the folder that holds it`);
  }
  const directory = found.isDirectory() ? path : dirname(path);
  return folderAt(directory, found.isDirectory() ? undefined : basename(path));
}

export function folderAt(directory: string, gguf: string | undefined): OpenFolder {
  const handles: FileHandle[] = [];
  const openFile = async (file: string): Promise<ByteSource | null> => {
    const handle = await open(join(directory, file)).catch(unlessMissing);
    if (!handle) return null;
    handles.push(handle);
    const { size, mtimeMs } = await handle.stat();
    const read = async (offset: number, length: number): Promise<Uint8Array> => {
      const bytes = await readAt(handle, offset, length);
      if ((await handle.stat()).mtimeMs !== mtimeMs)
        throw new WeftError('io', `${file} has changed since it was opened`);
      return bytes;
    };
    return { size, read };
  };
  const close = (): Promise<unknown> => Promise.all(handles.map((handle) => handle.close()));
  return { gguf, open: openFile, names: () => readdir(directory), close };
}
