/** Copies a picture when it is given. A session sends it again with every turn, and its source may change by then. */

import type { Picture } from '../openai.js';
import { kindOf } from './idl.js';

const DRAWABLE = [
  'ImageBitmap',
  'VideoFrame',
  'OffscreenCanvas',
  'HTMLCanvasElement',
  'HTMLImageElement',
  'SVGImageElement',
  'HTMLVideoElement',
];

function firstFrame(video: HTMLVideoElement): Promise<unknown> | undefined {
  const hasSource = Boolean(video.currentSrc || video.src || video.srcObject);
  const isComing = hasSource && !video.error && video.preload !== 'none';
  if (video.readyState >= video.HAVE_CURRENT_DATA || !isComing) return undefined;
  return new Promise((resolve) => {
    for (const type of ['loadeddata', 'error', 'emptied']) video.addEventListener(type, resolve, { once: true });
  });
}

/** Nothing, if there is no need to wait. */
function loading(source: ImageBitmapSource): Promise<unknown> | undefined {
  const kind = kindOf(source);
  if (kind === 'HTMLVideoElement') return firstFrame(source as HTMLVideoElement);
  const image = source as Partial<HTMLImageElement>;
  return kind.endsWith('ImageElement') && !image.complete ? image.decode?.() : undefined;
}

async function toBitmap(source: ImageBitmapSource): Promise<ImageBitmap> {
  const loaded = loading(source);
  if (loaded) await loaded;
  const bitmap = await createImageBitmap(source);
  // Reading a pixel throws the `SecurityError` for a picture from another origin.
  const context = new OffscreenCanvas(1, 1).getContext('2d');
  context?.drawImage(bitmap, 0, 0);
  context?.getImageData(0, 0, 1, 1);
  return bitmap;
}

export function copyPicture(value: unknown): Picture | Promise<Picture> {
  const kind = kindOf(value);
  if (kind === 'Blob' || kind === 'File' || kind === 'ArrayBuffer' || ArrayBuffer.isView(value)) {
    return new Blob([value as BlobPart]);
  }
  if (kind === 'ImageData') {
    const { width, height, data } = value as ImageData;
    return { width, height, data: data.slice() };
  }
  if (DRAWABLE.includes(kind)) return toBitmap(value as ImageBitmapSource);
  throw new TypeError('an image must be a Blob, the bytes of a file, or what createImageBitmap takes');
}
