/** Audio decoding under Node, from the optional `audio-decode` package. */

import type { AudioDecoder } from '../audio/samples.js';
import { WeftError, messageOf } from '../errors.js';

/** In a variable, so that a bundler does not look for it. */
const PACKAGE = 'audio-decode';

export const decodeAudioInNode: AudioDecoder = async (file) => {
  const loading = import(/* @vite-ignore */ /* webpackIgnore: true */ PACKAGE) as Promise<{ default: AudioDecoder }>;
  const { default: decode } = await loading.catch((cause: unknown) => {
    const remedy = 'run `npm install audio-decode`, or pass { samples, sampleRate }';
    throw new WeftError('unsupported', `Node cannot decode audio: ${remedy} (${messageOf(cause)})`);
  });
  return decode(file);
};
