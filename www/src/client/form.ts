/** The audio routes of `llm.fetch`, whose requests are forms. */

import { WeftError } from '../errors.js';
import type { TranscriptionParams } from '../speech.js';
import type { Transcriber } from '../types.js';

/** Python spells a flag with a capital. Any other text is left for the engine to refuse. */
function flagOf(value: FormDataEntryValue): unknown {
  return typeof value === 'string' && /^(true|false)$/i.test(value) ? /true/i.test(value) : value;
}

/** Every field of a form but its file is text. */
function paramsOf(form: FormData): TranscriptionParams {
  const params: Record<string, unknown> = {};
  form.forEach((value, key) => {
    const name = key.replace(/\[.*/, '');
    if (name === 'timestamp_granularities') params[name] = form.getAll(key);
    else if (name === 'temperature') params[name] = Number(value);
    else params[name] = name === 'stream' ? flagOf(value) : value;
  });
  return params as unknown as TranscriptionParams;
}

export async function answerForm(transcriber: Transcriber, request: Request): Promise<Response> {
  const form = await request.formData().catch((cause: unknown) => {
    throw new WeftError('invalid_input', 'this route takes multipart/form-data', { cause });
  });
  const params = paramsOf(form);
  const options = { signal: request.signal };
  if (params.stream !== true) {
    const answer: unknown = await transcriber.create(params, options);
    return typeof answer === 'string' ? new Response(answer) : Response.json(answer);
  }
  const events = (await transcriber.create({ ...params, stream: true }, options))[Symbol.asyncIterator]();
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await events.next();
      if (next.done) controller.close();
      else controller.enqueue(new TextEncoder().encode(`data: ${JSON.stringify(next.value)}\n\n`));
    },
    cancel: () => void events.return?.(),
  });
  return new Response(body, { headers: { 'content-type': 'text/event-stream' } });
}
