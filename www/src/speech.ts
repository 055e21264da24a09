/** Speech to text, in the shapes of OpenAI's API. */

/** One channel, from -1 to 1, at any rate. */
export interface Samples {
  samples: Float32Array;
  sampleRate: number;
}

/** A file, or its samples. A browser decodes a file only on a page's main thread. */
export type AudioInput = Blob | Uint8Array | ArrayBuffer | Samples;

export interface SpeechParams {
  /** Ignored. */
  model?: string | undefined;
  /** A code such as `de`. Without one, it is detected. */
  language?: string | undefined;
  /** Text that comes before the audio. It guides the spelling and the style. */
  prompt?: string | undefined;
  /** The default is 0, which is raised for a passage that repeats itself. */
  temperature?: number | undefined;
}

export interface TranscriptionParams extends SpeechParams {
  file: AudioInput;
  response_format?: 'json' | 'verbose_json' | 'text' | 'srt' | 'vtt' | undefined;
  /** It needs `verbose_json`. */
  timestamp_granularities?: readonly ('word' | 'segment')[] | undefined;
  stream?: boolean | null | undefined;
}

export interface Transcription {
  text: string;
  usage: { type: 'duration'; seconds: number };
}

/** Times are in seconds. */
export interface TranscriptionWord {
  word: string;
  start: number;
  end: number;
}

export interface TranscriptionSegment {
  id: number;
  seek: number;
  start: number;
  end: number;
  text: string;
  tokens: number[];
  temperature: number;
  avg_logprob: number;
  compression_ratio: number;
  no_speech_prob: number;
}

export interface TranscriptionVerbose extends Transcription {
  task: 'transcribe' | 'translate';
  /** Its English name, such as `german`. */
  language: string;
  /** Such as `de`. It is `null` for silence. */
  language_code: string | null;
  duration: number;
  segments: TranscriptionSegment[];
  words?: TranscriptionWord[];
}

/** With `verbose_json`, a delta also has its segment and words, and the last event all of a `TranscriptionVerbose`. */
export type TranscriptionEvent =
  | { type: 'transcript.text.delta'; delta: string; segment?: TranscriptionSegment; words?: TranscriptionWord[] }
  | ({ type: 'transcript.text.done' } & Transcription & Partial<TranscriptionVerbose>);

export interface LiveParams extends SpeechParams {
  /** Such as a microphone's. The text ends once its tracks have been stopped. */
  stream: MediaStream;
}

export interface LiveText {
  /** Interim text is a guess at what follows the last final text, and the next event replaces it. */
  type: 'interim' | 'final';
  text: string;
  /** In seconds, from the start of listening. */
  start: number;
  end: number;
}
