/** A loaded model, as its caller sees it. */

import { throwIfAborted } from '../errors.js';
import type { SamplingParams } from '../openai.js';
import type { GenerateRequest, HostEvent, Piece } from '../protocol.js';
import type { CallOptions, Completions, LLM, ModelInfo, Stream } from '../types.js';
import { type Shaper, chatShaper, completionShaper, totals } from './answers.js';
import type { Link } from './link.js';
import { chatRequest, completionRequest } from './requests.js';
import * as is from './validate.js';

export function callOptions(options: CallOptions = {}): CallOptions {
  return is.checked("a call's options", options, { signal: is.signal });
}

async function whole<Whole>(
  link: Link,
  request: GenerateRequest,
  shaper: Shaper<Whole, unknown>,
  { signal }: CallOptions,
): Promise<Whole> {
  const all: Piece = { text: '', logprobs: [] };
  const onEvent = (event: HostEvent): void => {
    if (!('text' in event)) return;
    all.text += event.text;
    all.logprobs.push(...event.logprobs);
  };
  const ending = await link.call('generate', request, { signal, onEvent });
  return shaper.whole(all, ending);
}

/** The answer is written whether or not it is being read, so that a forgotten stream cannot block later calls. */
async function streamed<Chunk extends object>(
  link: Link,
  request: GenerateRequest,
  shaper: Shaper<unknown, Chunk>,
  { signal, usageApart }: CallOptions & { usageApart: boolean },
): Promise<Stream<Chunk>> {
  throwIfAborted(signal);
  const own = new AbortController();
  const forward = (): void => {
    own.abort(signal?.reason);
  };
  signal?.addEventListener('abort', forward);
  const pieces: Piece[] = [];
  let wake: (value?: unknown) => void = () => undefined;
  const nextEvent = (): Promise<unknown> => new Promise((resolve) => (wake = resolve));
  const started = nextEvent();
  const onEvent = (event: HostEvent): void => {
    if ('text' in event) pieces.push(event);
    wake();
  };
  const ending = link.call('generate', request, { signal: own.signal, onEvent });
  const state = { running: true };
  const onEnd = (): void => {
    state.running = false;
    signal?.removeEventListener('abort', forward);
    wake();
  };
  // A request that is refused rejects here, and not at its first chunk.
  await Promise.race([ending.finally(onEnd), started.then(() => (state.running ? null : ending))]);

  async function* chunks(): AsyncGenerator<Chunk> {
    while (state.running || pieces.length > 0) {
      throwIfAborted(signal);
      const piece = pieces.shift();
      if (piece) yield shaper.chunk(piece, null);
      else await nextEvent();
    }
    const ended = await ending;
    const last = shaper.chunk({ text: '', logprobs: [] }, ended.finish);
    if (usageApart) yield last;
    const withTotals: Chunk = { ...(usageApart ? shaper.chunk(null, null) : last), ...totals(ended) };
    yield withTotals;
  }
  // A generator's own `finally` would not run if it is left before its first chunk.
  const generator = chunks();
  const iterator: AsyncIterableIterator<Chunk> = {
    [Symbol.asyncIterator]: () => iterator,
    next: () => generator.next(),
    return() {
      own.abort();
      return generator.return(undefined);
    },
  };
  return iterator;
}

function completions<Params extends SamplingParams, Whole, Chunk extends object>(
  link: Link,
  name: string,
  toRequest: (params: Params) => GenerateRequest,
  newShaper: (model: string, withLogprobs: boolean) => Shaper<Whole, Chunk>,
): Completions<Params, Whole, Chunk> {
  const create = async (params: Params, given?: CallOptions): Promise<Whole | Stream<Chunk>> => {
    const [request, options] = [toRequest(params), callOptions(given)];
    const shaper = newShaper(params.model ?? name, request['top_logprobs'] !== null);
    const usageApart = params.stream_options?.include_usage === true;
    return params.stream
      ? streamed(link, request, shaper, { ...options, usageApart })
      : whole(link, request, shaper, options);
  };
  return { create } as Completions<Params, Whole, Chunk>;
}

export function createLlm(link: Link, info: ModelInfo, name: string): LLM {
  return {
    info,
    chat: { completions: completions(link, name, chatRequest, chatShaper) },
    completions: completions(link, name, completionRequest, completionShaper),
    async tokenize(text) {
      is.expect('text', text, is.text);
      return link.call('tokenize', text);
    },
    async detokenize(tokens) {
      is.expect('tokens', tokens, is.tokens);
      return link.call('detokenize', [...tokens]);
    },
    async logits(tokens, options) {
      is.expect('tokens', tokens, is.tokens);
      return link.call('logits', [...tokens], callOptions(options));
    },
    saveState: async (options) => link.call('saveState', null, callOptions(options)),
    async restoreState(state, options) {
      is.expect('state', state, ['a Uint8Array', (value) => value instanceof Uint8Array]);
      await link.call('restoreState', state, callOptions(options));
    },
    dispose: () => link.dispose(),
  };
}
