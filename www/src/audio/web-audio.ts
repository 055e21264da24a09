/** Decoding and recording in a page. */

import { WeftError, messageOf } from '../errors.js';
import type { Recording } from './live.js';
import type { AudioDecoder } from './samples.js';

/** The browser resamples as it decodes, and the models take this rate. */
const MODEL_RATE = 16_000;

function needWebAudio(): void {
  if (typeof OfflineAudioContext !== 'undefined') return;
  throw new WeftError('unsupported', 'a worker cannot decode or record audio; pass { samples, sampleRate }');
}

export const decodeAudioInBrowser: AudioDecoder = async (file) => {
  needWebAudio();
  const audio = await new OfflineAudioContext(1, 1, MODEL_RATE).decodeAudioData(file);
  const channelData = Array.from({ length: audio.numberOfChannels }, (_, channel) => audio.getChannelData(channel));
  return { channelData, sampleRate: audio.sampleRate };
};

/** `script` is the worklet's URL. */
export async function record(stream: MediaStream, script: string): Promise<Recording> {
  needWebAudio();
  const tracks = stream instanceof MediaStream ? stream.getAudioTracks() : [];
  if (tracks.length === 0) throw new WeftError('invalid_input', 'stream must be a MediaStream with an audio track');
  // Firefox connects a microphone only to a context of the device's own rate.
  const context = new AudioContext();
  const stop = (): Promise<void> => context.close();
  await context.audioWorklet.addModule(script).catch(async (cause: unknown) => {
    await stop();
    throw new WeftError('io', `cannot load the recorder's script: ${messageOf(cause)}`, { cause });
  });
  const mono = { channelCount: 1, channelCountMode: 'explicit', numberOfOutputs: 0 } as const;
  const recorder = new AudioWorkletNode(context, 'weft-recorder', mono);
  const pieces: Float32Array[] = [];
  recorder.port.onmessage = ({ data }: MessageEvent<Float32Array>) => pieces.push(data);
  context.createMediaStreamSource(stream).connect(recorder);
  return {
    sampleRate: context.sampleRate,
    take: () => pieces.splice(0),
    // Stopping a track fires no event.
    hasEnded: () => tracks.every(({ readyState }) => readyState === 'ended'),
    stop,
  };
}
