/** A loaded model, as its caller sees it. */

import type { GenerateCall, Settings } from '../protocol.js';
import type { AdapterOptions, CallOptions, Embedder, LLM, ModelInfo, RequestOptions, RunOptions } from '../types.js';
import { requestBody, rowsBody } from './body.js';
import { createFetch } from './fetch.js';
import { streamed, whole } from './generate.js';
import type { Link } from './link.js';
import { DOWNLOAD, specOf } from './sources.js';
import * as is from './validate.js';

/** How a model was loaded. */
export interface Origin {
  name: string;
  /** For further downloads. */
  settings: Settings;
  base: () => string | undefined;
}

/** Where the symbol is missing, compilers that rewrite `await using` look for this one. */
const ASYNC_DISPOSE: typeof Symbol.asyncDispose = ((Symbol as Partial<SymbolConstructor>).asyncDispose ??
  Symbol.for('Symbol.asyncDispose')) as typeof Symbol.asyncDispose;

const RUN = { signal: is.signal, onProgress: is.callback } satisfies Record<keyof RunOptions, is.Rule>;
const SCALE: is.Rule = ['a finite number', (value) => typeof value === 'number' && Number.isFinite(Math.fround(value))];
const ADAPTER = { ...RUN, ...DOWNLOAD, scale: SCALE } satisfies Record<keyof AdapterOptions, is.Rule>;

const REQUEST = {
  ...RUN,
  onPromptProgress: is.callback,
  timeout: ['a number of milliseconds', (value) => typeof value === 'number' && value >= 0],
  headers: ['anything', () => true],
  maxRetries: is.integer(0),
} satisfies Record<keyof RequestOptions, is.Rule>;

function requestOptions(options: RequestOptions = {}): RequestOptions {
  return is.checked("a call's options", options, REQUEST);
}

function runOptions(options: RunOptions = {}): RunOptions {
  return is.checked("a call's options", options, RUN);
}

export function callOptions(options: CallOptions = {}): CallOptions {
  return is.checked("a call's options", options, { signal: is.signal });
}

export function createLlm(link: Link, info: ModelInfo, origin: Origin): LLM {
  const generate = (endpoint: GenerateCall['endpoint']) => async (params: unknown, options?: RequestOptions) => {
    const request = { endpoint, body: requestBody(params, origin.base()), model: origin.name };
    const isStreamed = is.isRecord(params) && params['stream'] === true;
    return (isStreamed ? streamed : whole)(link, request, requestOptions(options));
  };
  const retrieve = (reranks: boolean) => async (params: unknown, options?: RequestOptions): Promise<unknown> => {
    const request = { reranks, json: requestBody(params, origin.base()).json, model: origin.name };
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
    fetch: createFetch(link, origin.name),
    async tokenize(text) {
      is.expect('text', text, is.text);
      return link.call('tokenize', text);
    },
    async countTokens(params, options) {
      return link.call('countTokens', requestBody(params, origin.base()), requestOptions(options));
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
