/** Pictures and embeddings, which JSON cannot hold. They are checked, and copied into forms that can cross to a worker. */

import { WeftError } from '../errors.js';
import { canParseUrl } from '../files/names.js';
import type { Picture } from '../openai.js';
import type { Attachment, PictureSpec } from '../protocol.js';
import * as is from './validate.js';

const PICTURE = 'a data:, http:, https: or blob: URL, a Blob, the bytes of a file, an ImageBitmap, or RGBA as { width, height, data }';
/** Bare base64 has none of these. */
const PATH = /^(file:|\.{1,2}[/\\]|\/[^\n]{0,1000}$|[a-z]:[/\\])|\.(png|jpe?g|webp|gif|bmp|avif|tiff?|heic)$/i;
const BYTES: is.Rule = [
  'a Uint8Array or a Uint8ClampedArray',
  (value) => value instanceof Uint8Array || value instanceof Uint8ClampedArray,
];

const picture: is.Rule = [PICTURE, (value) => typeof value === 'string' || is.isRecord(value)];

/** `base` is what a relative URL starts from. Without one, a relative name is a path. */
export function pictureAttachment(given: Picture, base: string | undefined): Attachment {
  is.expect('an image', given, picture);
  const name = typeof given === 'string' ? given : given instanceof URL ? given.href : '';
  const isPath = base === undefined && !/^(data|https?|blob):/i.test(name) && PATH.test(name);
  return isPath ? { path: name } : { image: pictureSpec(given, base) };
}

function pictureSpec(given: Picture, base: string | undefined): PictureSpec {
  if (typeof given === 'string' || given instanceof URL) {
    const url = String(given);
    if (/^data:/i.test(url)) return url;
    // Bare base64 must not be sent to the page's server as a path.
    const isUrl = /^(https?:|blob:|[\w-]+-extension:|\.{0,2}\/.{0,2000}$)/i.test(url) && canParseUrl(url, base);
    is.expect('an image', url, [PICTURE, () => isUrl]);
    return new URL(url, base).href;
  }
  if (given instanceof Blob) return given;
  if (given instanceof Uint8Array || given instanceof ArrayBuffer) return new Blob([given as BlobPart]);
  if (typeof ImageBitmap !== 'undefined' && given instanceof ImageBitmap) {
    if (given.width === 0) throw new WeftError('invalid_input', 'the ImageBitmap has been closed');
    return given;
  }
  if (!('data' in given)) throw new WeftError('invalid_input', `an image must be ${PICTURE}`);
  const { width, height, data } = given;
  is.expect("an image's width", width, is.integer(1));
  is.expect("an image's height", height, is.integer(1));
  is.expect("an image's data", data, BYTES);
  return { width, height, data: new Uint8Array(data) };
}

export function embeddingOf(given: unknown): Float32Array {
  const isNumbers = given instanceof Float32Array || is.listOf(is.finite)[1](given);
  const values = isNumbers ? Float32Array.from(given as number[]) : undefined;
  if (values?.every(Number.isFinite)) return values;
  throw new WeftError('invalid_input', 'an embedding must be a list or a Float32Array of finite numbers');
}
