/** From any kind of audio to the samples that the engine takes. */

import * as is from '../client/validate.js';
import { WeftError, messageOf } from '../errors.js';
import type { Samples } from '../speech.js';

/** Gives each channel of a file. */
export type AudioDecoder = (file: ArrayBuffer) => Promise<{ channelData: Float32Array[]; sampleRate: number }>;

const AUDIO: is.Rule = [
  'a Blob, the bytes of a file, or { samples: Float32Array, sampleRate }',
  (value) => is.isRecord(value) && value['samples'] instanceof Float32Array,
];

/** The file in a chat message. */
export function fromBase64(text: string): Uint8Array {
  try {
    return Uint8Array.from(atob(text.replace(/^data:[^,]*,/, '')), (character) => character.charCodeAt(0));
  } catch (cause) {
    throw new WeftError('invalid_input', "input_audio's data must be base64", { cause });
  }
}

export async function samplesOf(given: unknown, decode: AudioDecoder): Promise<Samples> {
  if (!(given instanceof Blob || given instanceof Uint8Array || given instanceof ArrayBuffer)) {
    is.expect('audio', given, AUDIO);
    const { samples, sampleRate } = given as Samples;
    is.expect('sampleRate', sampleRate, is.integer(1));
    return { samples: samples.slice(), sampleRate };
  }
  const file = await new Blob([given as BlobPart]).arrayBuffer();
  if (file.byteLength === 0) throw new WeftError('invalid_input', 'the audio file is empty');
  const { channelData, sampleRate } = await decode(file).catch((cause: unknown) => {
    if (cause instanceof WeftError) throw cause;
    throw new WeftError('invalid_input', `the file is damaged, or is no audio that can be decoded here: ${messageOf(cause)}`);
  });
  if (!channelData[0]?.length) throw new WeftError('invalid_input', 'the file is damaged, or holds no audio');
  const mean = (_: number, at: number): number =>
    channelData.reduce((sum, channel) => sum + (channel[at] ?? 0), 0) / channelData.length;
  return { samples: channelData.length === 1 ? channelData[0] : channelData[0].map(mean), sampleRate };
}
