/** Image decoding under Node, from the optional `sharp` package. */

import type Sharp from 'sharp';
import { checkImageSize } from '../../wasm/weft.js';
import { WeftError, messageOf } from '../errors.js';
import { readHeader } from '../images/header.js';
import type { Pixels } from '../openai.js';

/** In a variable, so that a bundler does not look for it. */
const PACKAGE = 'sharp';

export async function decodeWithSharp(file: Uint8Array): Promise<Pixels> {
  let sharp: typeof Sharp;
  try {
    sharp = ((await import(/* @vite-ignore */ /* webpackIgnore: true */ PACKAGE)) as { default: typeof Sharp }).default;
  } catch (cause) {
    const isMissing = (cause as { code?: string }).code === 'ERR_MODULE_NOT_FOUND';
    const remedy = isMissing ? 'run `npm install sharp`' : `mend the sharp package (${messageOf(cause)})`;
    throw new WeftError('unsupported', `Node cannot decode images: ${remedy}, or pass RGBA as { width, height, data }`);
  }
  if (readHeader(file)?.format === 'BMP') throw new WeftError('unsupported', 'the sharp package cannot decode BMP');
  const image = sharp(file, { ignoreIcc: true, limitInputPixels: false, failOn: 'error' });
  const { width, height } = await image.metadata();
  checkImageSize(width, height);
  const upright = image.rotate().toColourspace('srgb').ensureAlpha();
  const { data, info } = await upright.raw().toBuffer({ resolveWithObject: true });
  return { width: info.width, height: info.height, data };
}
