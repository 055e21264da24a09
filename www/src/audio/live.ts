/** Live text. Whisper reads whole clips, so the audio since the last final text is transcribed again as it grows. */

import { throwIfAborted } from '../errors.js';
import type { LiveText, Samples, TranscriptionSegment } from '../speech.js';

export interface Recording {
  sampleRate: number;
  /** The samples that have come since the last call. */
  take(): Float32Array[];
  hasEnded(): boolean;
  stop(): Promise<void>;
}

const INTERVAL_MS = 400;
/** Text is final after a pause of this many seconds. */
const PAUSE_SECONDS = 0.7;
/** A pause is at most this share of the loudest passage's energy. */
const PAUSE_ENERGY = 0.01;
/** Without a pause, all but the last segment is made final here, before the model's 30 seconds are full. */
const LONGEST_SECONDS = 24;

function joined(pieces: Float32Array[]): Float32Array {
  const whole = new Float32Array(pieces.reduce((sum, { length }) => sum + length, 0));
  pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0);
  return whole;
}

function endsInPause({ samples, sampleRate }: Samples): boolean {
  const size = Math.round(PAUSE_SECONDS * sampleRate);
  const energies: number[] = [];
  for (let end = samples.length; end > 0; end -= size) {
    energies.push(samples.subarray(Math.max(end - size, 0), end).reduce((sum, sample) => sum + sample * sample, 0));
  }
  return energies.length > 1 && (energies[0] ?? 0) <= PAUSE_ENERGY * Math.max(...energies);
}

export async function* liveText(
  start: () => Promise<Recording>,
  transcribe: (audio: Samples) => Promise<TranscriptionSegment[]>,
  signal: AbortSignal | null | undefined,
): AsyncGenerator<LiveText> {
  const recording = await start();
  const { sampleRate } = recording;
  let samples: Float32Array = new Float32Array();
  let offset = 0;
  let interim = '';
  const event = (type: LiveText['type'], segments: TranscriptionSegment[]): LiveText => ({
    type,
    text: segments.map(({ text }) => text).join('').trim(),
    start: offset + (segments[0]?.start ?? 0),
    end: offset + (segments.at(-1)?.end ?? 0),
  });
  try {
    for (let hasEnded = false; !hasEnded; ) {
      await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
      throwIfAborted(signal);
      hasEnded = recording.hasEnded();
      samples = joined([samples, ...recording.take()]);
      if (samples.length === 0) continue;
      const seconds = samples.length / sampleRate;
      const segments = await transcribe({ samples, sampleRate });

      const isLong = seconds > LONGEST_SECONDS;
      const isOver = hasEnded || endsInPause({ samples, sampleRate }) || (isLong && segments.length < 2);
      const done = segments.splice(0, isOver ? Infinity : isLong ? segments.length - 1 : 0);
      if (done.length > 0) {
        interim = '';
        yield event('final', done);
      }
      const guess = event('interim', segments);
      if (guess.text !== interim) yield guess;
      interim = guess.text;

      const doneSeconds = isOver ? seconds : (done.at(-1)?.end ?? 0);
      samples = samples.slice(Math.round(doneSeconds * sampleRate));
      offset += doneSeconds;
    }
  } finally {
    await recording.stop();
  }
}
