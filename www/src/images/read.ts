/** From any kind of picture to its pixels. */

import { checkImageSize } from '../../wasm/weft.js';
import { WeftError, messageOf, throwIfAborted, toWeftError } from '../errors.js';
import { withoutQuery } from '../files/names.js';
import type { Pixels } from '../openai.js';
import type { PictureSpec } from '../protocol.js';
import { bitmapPixels } from './canvas.js';
import { readHeader } from './header.js';

const MAX_FILE_BYTES = 256 << 20;
/** Later calls wait for this one, so a silent server cannot be given for ever. */
const STALL_MS = 60_000;
const COMMON_FORMATS = ['PNG', 'JPEG', 'WebP', 'GIF', 'BMP'];

/** It turns the picture upright, and calls `checkImageSize` before it reads pixels. */
export type Decoder = (file: Uint8Array<ArrayBuffer>) => Promise<Pixels>;

export function checkFileSize(bytes: number): void {
  if (bytes > MAX_FILE_BYTES) throw new WeftError('invalid_input', 'the image file is over the limit of 256 MiB');
}

/** Without `fetch`, which a Content-Security-Policy seldom allows for these. */
function fromDataUrl(url: string): Uint8Array<ArrayBuffer> {
  const comma = url.indexOf(',');
  checkFileSize(0.75 * (url.length - comma - 1));
  let text: string | undefined;
  try {
    if (/;base64$/i.test(url.slice(0, comma))) text = atob(decodeURIComponent(url.slice(comma + 1)));
  } catch {
    // It is refused below.
  }
  if (text === undefined) throw new WeftError('invalid_input', "an image's data: URL must hold base64");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

async function download(url: string, signal: AbortSignal): Promise<Blob> {
  throwIfAborted(signal);
  const controller = new AbortController();
  const cancel = (): void => {
    controller.abort();
  };
  signal.addEventListener('abort', cancel);
  let timer = setTimeout(cancel, STALL_MS);
  const failure = (why: string): WeftError => new WeftError('io', `cannot download ${withoutQuery(url)}: ${why}`);
  try {
    const { ok, status, body } = await fetch(url, { signal: controller.signal });
    if (!ok || !body) throw failure(`the server answered ${String(status)}`);
    const reader = body.getReader();
    const parts: BlobPart[] = [];
    let size = 0;
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      size += part.value.length;
      checkFileSize(size);
      parts.push(part.value);
      clearTimeout(timer);
      timer = setTimeout(cancel, STALL_MS);
    }
    return new Blob(parts);
  } catch (cause) {
    if (cause instanceof WeftError) throw cause;
    throw failure(controller.signal.aborted ? 'the server stopped sending' : 'no connection, or no CORS');
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', cancel);
    cancel();
  }
}

/** The file behind an address, or else the picture as it is. */
export async function fetchPicture(picture: PictureSpec, signal: AbortSignal): Promise<PictureSpec> {
  return typeof picture === 'string' && !/^data:/i.test(picture) ? download(picture, signal) : picture;
}

async function fileOf(picture: string | Blob, signal: AbortSignal): Promise<Uint8Array<ArrayBuffer>> {
  if (typeof picture === 'string' && /^data:/i.test(picture)) return fromDataUrl(picture);
  const blob = typeof picture === 'string' ? await download(picture, signal) : picture;
  checkFileSize(blob.size);
  return new Uint8Array(await blob.arrayBuffer());
}

export async function readPicture(picture: PictureSpec, decode: Decoder, signal: AbortSignal): Promise<Pixels> {
  if (typeof picture !== 'string' && !(picture instanceof Blob)) {
    checkImageSize(picture.width, picture.height);
    return 'data' in picture ? picture : bitmapPixels(picture);
  }
  const file = await fileOf(picture, signal);
  if (file.length === 0) throw new WeftError('invalid_input', 'the image file is empty');
  const { format, size } = readHeader(file) ?? {};
  if (format === 'HTML') throw new WeftError('invalid_input', 'this is an HTML page, not an image');
  if (format === undefined) throw new WeftError('invalid_input', 'this is not a PNG, JPEG, WebP, GIF or BMP image');
  const unsupported = new WeftError(
    'unsupported',
    `${format} images cannot be decoded here; convert it to PNG or JPEG`,
  );
  if (format === 'SVG') throw unsupported;
  if (size) checkImageSize(...size);
  return decode(file).catch((cause: unknown) => {
    if (cause instanceof WeftError || 'weftCode' in Object(cause)) throw toWeftError(cause, 'invalid_input');
    if (!COMMON_FORMATS.includes(format)) throw unsupported;
    throw new WeftError('invalid_input', `the ${format} image is truncated or damaged: ${messageOf(cause)}`);
  });
}
