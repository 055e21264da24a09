/** A provider for Vercel's AI SDK, version 6 or later. It imports only types from the SDK. */

import type { EmbeddingModelV3, LanguageModelV3, RerankingModelV3, TranscriptionModelV3 } from '@ai-sdk/provider';
import { fromBase64 } from '../audio/samples.js';
import * as is from '../client/validate.js';
import type { LLM } from '../types.js';
import { toRequest } from './request.js';
import { toResult, toStream } from './response.js';

const LOADED: is.Rule = ['what `await load(…)` gives', (value) => is.isRecord(value) && is.isRecord(value['info'])];

function identity(llm: LLM) {
  is.expect('the model', llm, LOADED);
  return { specificationVersion: 'v3', provider: 'weft', modelId: llm.info.architecture } as const;
}

/** The SDK knows an abort by the signal's own reason. */
async function withAbortReason<T>(call: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return call.catch((cause: unknown) => {
    throw signal?.aborted ? signal.reason : cause;
  });
}

/** For `generateText` and `streamText`. `providerOptions.weft` adds fields to the request, such as `reasoning_effort`. */
export function languageModel(llm: LLM): LanguageModelV3 {
  return {
    ...identity(llm),
    // The SDK then fetches pictures itself, with its own checks on their addresses.
    supportedUrls: {},
    async doGenerate(options) {
      const { params, warnings } = toRequest(options);
      const signal = options.abortSignal;
      const call = llm.chat.completions.create({ ...params, stream: false }, { signal });
      const answer = await withAbortReason(call, signal);
      return { ...toResult(answer), warnings };
    },
    async doStream(options) {
      const { params, warnings } = toRequest(options);
      const signal = options.abortSignal;
      const call = llm.chat.completions.create({ ...params, stream: true }, { signal });
      const chunks = await withAbortReason(call, signal);
      return { stream: toStream(chunks, { warnings, withRaw: options.includeRawChunks ?? false, signal }) };
    },
  };
}

/** For `embed` and `embedMany`. `providerOptions.weft` may give `dimensions`, `truncate` and `prompt_name`. */
export function embeddingModel(llm: LLM): EmbeddingModelV3 {
  return {
    ...identity(llm),
    maxEmbeddingsPerCall: Infinity,
    supportsParallelCalls: false,
    async doEmbed({ values, abortSignal: signal, providerOptions }) {
      if (values.length === 0) return { embeddings: [], usage: { tokens: 0 }, warnings: [] };
      const rules = { dimensions: is.integer(1), truncate: is.flag, prompt_name: is.text };
      const own = is.checked('providerOptions.weft', providerOptions?.['weft'] ?? {}, rules);
      const call = llm.embeddings.create({ ...own, input: values }, { signal });
      const { data, usage } = await withAbortReason(call, signal);
      return {
        embeddings: data.map(({ embedding }) => embedding),
        usage: { tokens: usage.total_tokens },
        warnings: [],
      };
    },
  };
}

/** For `rerank`. `providerOptions.weft` may give `truncate`, `max_tokens_per_doc` and `instruction`. */
export function rerankingModel(llm: LLM): RerankingModelV3 {
  return {
    ...identity(llm),
    async doRerank({ query, documents, topN, abortSignal: signal, providerOptions }) {
      const rules = { truncate: is.flag, max_tokens_per_doc: is.integer(1), instruction: is.text };
      const own = is.checked('providerOptions.weft', providerOptions?.['weft'] ?? {}, rules);
      const texts = documents.type === 'text' ? documents.values : documents.values.map((value) => JSON.stringify(value));
      const call = llm.rerank({ ...own, query, documents: texts, top_n: topN }, { signal });
      const { results } = await withAbortReason(call, signal);
      return { ranking: results.map(({ index, relevance_score }) => ({ index, relevanceScore: relevance_score })) };
    },
  };
}

/** For `transcribe`. `providerOptions.weft` may give `language`, `prompt` and `temperature`. */
export function transcriptionModel(llm: LLM): TranscriptionModelV3 {
  const model = identity(llm);
  return {
    ...model,
    async doGenerate({ audio, abortSignal: signal, providerOptions }) {
      const rules = { language: is.text, prompt: is.text, temperature: is.finite };
      const own = is.checked('providerOptions.weft', providerOptions?.['weft'] ?? {}, rules);
      const file = typeof audio === 'string' ? fromBase64(audio) : audio;
      const call = llm.audio.transcriptions.create({ ...own, file, response_format: 'verbose_json' }, { signal });
      const { text, segments, language_code: language, duration } = await withAbortReason(call, signal);
      return {
        text,
        segments: segments.map(({ text, start, end }) => ({ text, startSecond: start, endSecond: end })),
        language: language ?? undefined,
        durationInSeconds: duration,
        warnings: [],
        response: { timestamp: new Date(), modelId: model.modelId },
      };
    },
  };
}
