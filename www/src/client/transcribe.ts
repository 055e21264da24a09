/** `llm.audio`: speech to text, from a file or from a live stream. */

import { type Recording, liveText } from '../audio/live.js';
import { type AudioDecoder, samplesOf } from '../audio/samples.js';
import { WeftError } from '../errors.js';
import type { TranscriptionEvent, TranscriptionParams, TranscriptionSegment, TranscriptionVerbose } from '../speech.js';
import type { RequestOptions, Transcriber } from '../types.js';
import { plainJson } from './body.js';
import { streamed } from './generate.js';
import type { CallSetup, Link } from './link.js';
import { callOptions, requestOptions } from './options.js';
import * as is from './validate.js';

export interface AudioSupport {
  decodeAudio: AudioDecoder;
  /** Only a browser has it. */
  record: ((stream: MediaStream) => Promise<Recording>) | undefined;
}

export function createTranscriber(link: Link, { decodeAudio, record }: AudioSupport, translates: boolean): Transcriber {
  async function create(params: TranscriptionParams, options?: RequestOptions): Promise<unknown> {
    is.expect('a request', params, is.record);
    const { file, ...fields } = params;
    // The listener that `load` was given expects bytes.
    const setup = { onProgress: () => undefined, ...requestOptions(options) };
    const request = { json: plainJson(fields), audio: await samplesOf(file, decodeAudio), translates };
    const call = (own: CallSetup): Promise<string> => link.call('transcribe', request, own);
    if (fields.stream) return streamed<TranscriptionEvent>(call, setup, (unread, event) => unread.push(event));
    const body = await call(setup);
    return (fields.response_format ?? 'json').endsWith('json') ? JSON.parse(body) : body;
  }

  return {
    create: create as Transcriber['create'],
    live(params, options) {
      is.expect('a request', params, is.record);
      if (!record) throw new WeftError('unsupported', 'only a browser has a MediaStream');
      const { stream, ...fields } = params;
      const { signal } = callOptions(options);
      const transcribe = async (file: TranscriptionParams['file']): Promise<TranscriptionSegment[]> =>
        ((await create({ ...fields, file, response_format: 'verbose_json' }, { signal })) as TranscriptionVerbose).segments;
      return liveText(() => record(stream), transcribe, signal);
    },
  };
}
