/** A loaded model, as its caller sees it. */

import type { EmbeddingParams, SamplingParams } from '../openai.js';
import type { GenerateRequest, Settings } from '../protocol.js';
import type {
  AdapterOptions,
  CallOptions,
  Completions,
  Embedder,
  LLM,
  ModelInfo,
  RunOptions,
  Stream,
} from '../types.js';
import { type Shaper, chatShaper, completionShaper } from './answers.js';
import { createEmbeddings } from './embeddings.js';
import { streamed, whole } from './generate.js';
import type { Link } from './link.js';
import { chatRequest, completionRequest } from './requests.js';
import { rowSpecs, rows } from './rows.js';
import { DOWNLOAD, specOf } from './sources.js';
import * as is from './validate.js';

/** How a model was loaded. */
export interface Origin {
  name: string;
  /** For further downloads. */
  settings: Settings;
  base: () => string | undefined;
}

const RUN = { signal: is.signal, onProgress: is.callback } satisfies Record<keyof RunOptions, is.Rule>;
const SCALE: is.Rule = ['a finite number', (value) => typeof value === 'number' && Number.isFinite(Math.fround(value))];
const ADAPTER = { ...RUN, ...DOWNLOAD, scale: SCALE } satisfies Record<keyof AdapterOptions, is.Rule>;

function runOptions(options: RunOptions = {}): RunOptions {
  return is.checked("a call's options", options, RUN);
}

export function callOptions(options: CallOptions = {}): CallOptions {
  return is.checked("a call's options", options, { signal: is.signal });
}

function completions<Params extends SamplingParams, Whole, Chunk extends object>(
  link: Link,
  { name, base }: Origin,
  toRequest: (params: Params, base: string | undefined) => GenerateRequest,
  newShaper: (model: string, withLogprobs: boolean) => Shaper<Whole, Chunk>,
): Completions<Params, Whole, Chunk> {
  const create = async (params: Params, given?: RunOptions): Promise<Whole | Stream<Chunk>> => {
    const [request, options] = [toRequest(params, base()), runOptions(given)];
    const shaper = newShaper(params.model ?? name, request['top_logprobs'] !== null);
    const usageApart = params.stream_options?.include_usage === true;
    return params.stream
      ? streamed(link, request, shaper, { ...options, usageApart })
      : whole(link, request, shaper, options);
  };
  return { create } as Completions<Params, Whole, Chunk>;
}

export function createLlm(link: Link, info: ModelInfo, origin: Origin): LLM {
  const embed = async (params: EmbeddingParams, options?: CallOptions): Promise<unknown> =>
    createEmbeddings(link, origin.name, params, callOptions(options));
  return {
    info,
    chat: { completions: completions(link, origin, chatRequest, chatShaper) },
    completions: completions(link, origin, completionRequest, completionShaper),
    embeddings: { create: embed } as Embedder,
    async tokenize(text) {
      is.expect('text', text, is.text);
      return link.call('tokenize', text);
    },
    async detokenize(tokens) {
      is.expect('tokens', tokens, is.tokens);
      return link.call('detokenize', [...tokens]);
    },
    async logits(given, options) {
      is.expect('rows', given, rows);
      return link.call('logits', rowSpecs(given, origin.base()), runOptions(options));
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
  };
}
