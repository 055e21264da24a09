/** A browser's own image decoders. */

import { checkImageSize } from '../../wasm/weft.js';
import { WeftError } from '../errors.js';
import type { Pixels } from '../openai.js';

/** iOS refuses a canvas as large as a photograph. */
const TILE = 2048;

/** Drawn over white, since a canvas premultiplies, and would not give translucent colours back as they were. */
export function bitmapPixels(bitmap: ImageBitmap): Pixels {
  const { width, height } = bitmap;
  const canvas = new OffscreenCanvas(Math.min(width, TILE), Math.min(height, TILE));
  const context = canvas.getContext('2d', { willReadFrequently: true });
  if (!context) throw new WeftError('unsupported', 'this browser has no canvas to read an image from');
  context.fillStyle = '#fff';
  const data = new Uint8Array(4 * width * height);
  for (let top = 0; top < height; top += TILE) {
    for (let left = 0; left < width; left += TILE) {
      context.fillRect(0, 0, TILE, TILE);
      context.drawImage(bitmap, -left, -top);
      const tile = context.getImageData(0, 0, Math.min(TILE, width - left), Math.min(TILE, height - top));
      for (let y = 0; y < tile.height; y++)
        data.set(tile.data.subarray(4 * y * tile.width, 4 * (y + 1) * tile.width), 4 * ((top + y) * width + left));
    }
  }
  return { width, height, data };
}

export async function decodeInBrowser(file: Uint8Array<ArrayBuffer>): Promise<Pixels> {
  // The reference processor ignores colour profiles too. EXIF orientation applies by default.
  const bitmap = await createImageBitmap(new Blob([file]), { colorSpaceConversion: 'none' });
  try {
    checkImageSize(bitmap.width, bitmap.height);
    return bitmapPixels(bitmap);
  } finally {
    bitmap.close();
  }
}
