/** A loaded model, as its caller sees it. */

import type { Body, GenerateCall, Settings } from '../protocol.js';
import type { AdapterOptions, Embedder, LLM, ModelInfo, RequestOptions } from '../types.js';
import { append } from './backlog.js';
import { requestBody, retrievalJson, rowsBody } from './body.js';
import { createFetch } from './fetch.js';
import { streamed, whole } from './generate.js';
import type { CallSetup, Link } from './link.js';
import { RUN, callOptions, requestOptions, runOptions } from './options.js';
import { DOWNLOAD, specOf } from './sources.js';
import { type AudioSupport, createTranscriber } from './transcribe.js';
import * as is from './validate.js';

/** How a model was loaded. */
export interface Origin extends AudioSupport {
  name: string;
  /** For further downloads. */
  settings: Settings;
  base: () => string | undefined;
}

/** Where the symbol is missing, compilers that rewrite `await using` look for this one. */
const ASYNC_DISPOSE: typeof Symbol.asyncDispose = ((Symbol as Partial<SymbolConstructor>).asyncDispose ??
  Symbol.for('Symbol.asyncDispose')) as typeof Symbol.asyncDispose;

const SCALE: is.Rule = ['a finite number', (value) => typeof value === 'number' && Number.isFinite(Math.fround(value))];
const ADAPTER = { ...RUN, ...DOWNLOAD, scale: SCALE } satisfies Record<keyof AdapterOptions, is.Rule>;

export function createLlm(link: Link, info: ModelInfo, origin: Origin): LLM {
  /** Without audio, a call takes its place in the queue at once, so that calls keep their order. */
  const withBody = <T>(params: unknown, call: (body: Body) => Promise<T>): Promise<T> => {
    const body = requestBody(params, origin.base(), origin.decodeAudio);
    return body instanceof Promise ? body.then(call) : call(body);
  };
  const audio = { transcriptions: createTranscriber(link, origin, false), translations: createTranscriber(link, origin, true) };
  const generate = (endpoint: GenerateCall['endpoint']) => async (params: unknown, options?: RequestOptions) =>
    withBody<unknown>(params, (body) => {
      const request = { endpoint, body, model: origin.name };
      const call = (setup: CallSetup): Promise<null> => link.call('generate', request, setup);
      const isStreamed = is.isRecord(params) && params['stream'] === true;
      return isStreamed ? streamed(call, requestOptions(options), append) : whole(call, requestOptions(options));
    });
  const retrieve = (reranks: boolean) => async (params: unknown, options?: RequestOptions): Promise<unknown> => {
    const request = { reranks, json: retrievalJson(params), model: origin.name };
    // The listener that `load` was given expects bytes.
    const setup = { onProgress: () => undefined, ...requestOptions(options) };
    return JSON.parse(await link.call('retrieve', request, setup)) as unknown;
  };
  return {
    info,
    // The engine shapes the responses, as these types describe them.
    chat: { completions: { create: generate('chat') } as LLM['chat']['completions'] },
    completions: { create: generate('completion') } as LLM['completions'],
    embeddings: { create: retrieve(false) } as Embedder,
    rerank: retrieve(true) as LLM['rerank'],
    audio,
    fetch: createFetch(link, origin.name, origin.decodeAudio, audio),
    async tokenize(text) {
      is.expect('text', text, is.text);
      return link.call('tokenize', text);
    },
    async countTokens(params, options) {
      return withBody(params, (body) => link.call('countTokens', body, requestOptions(options)));
    },
    async detokenize(tokens) {
      is.expect('tokens', tokens, is.tokens);
      return link.call('detokenize', [...tokens]);
    },
    async logits(given, options) {
      return link.call('logits', rowsBody(given, origin.base()), runOptions(options));
    },
    async loadAdapter(given, options = {}) {
      const { signal, onProgress, scale = 1, hub, ...own } = is.checked("loadAdapter's options", options, ADAPTER);
      // The token was given for the model's hub alone.
      const settings = { ...origin.settings, ...(hub ? { hub: String(hub), token: undefined } : {}), ...own };
      await link.call('loadAdapter', { source: specOf(given, origin.base()), settings, scale }, { signal, onProgress });
    },
    async scaleAdapter(scale, options) {
      is.expect('scale', scale, SCALE);
      await link.call('scaleAdapter', scale, callOptions(options));
    },
    async removeAdapter(options) {
      await link.call('removeAdapter', null, callOptions(options));
    },
    saveState: async (options) => link.call('saveState', null, callOptions(options)),
    async restoreState(state, options) {
      is.expect('state', state, ['a Uint8Array', (value) => value instanceof Uint8Array]);
      await link.call('restoreState', state, callOptions(options));
    },
    dispose: () => link.dispose(),
    [ASYNC_DISPOSE]: () => link.dispose(),
  };
}
