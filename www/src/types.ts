/** The package's interface, but for the shapes of requests and answers. */

/// <reference lib="esnext.disposable" preserve="true" />

import type {
  ChatCompletion,
  ChatCompletionChunk,
  ChatParams,
  Completion,
  CompletionChunk,
  CompletionParams,
  EmbeddingParams,
  Embeddings,
  InputRow,
  RerankParams,
  Reranking,
} from './openai.js';
import type { LiveParams, LiveText, Transcription, TranscriptionEvent, TranscriptionParams, TranscriptionVerbose } from './speech.js';

/**
 * - A hub id: `owner/repo`, `owner/repo:Q4_K_M` or `owner/repo/file.gguf`, or the address of its page on the hub.
 * - The URL of a GGUF file or its first shard, or of a checkpoint's folder, ending in `/`. In a page it may be relative,
 *   starting with `/`, `./` or `../`.
 * - A `File` or `Blob` that holds a GGUF file. It is read in place.
 * - A list of URLs or of files: the shards of a GGUF file and its `mmproj`, or the files of a checkpoint.
 * - Under Node, a path.
 * - The `source` of a model in `cache.list()`.
 */
export type ModelSource = string | URL | Blob | readonly (string | URL)[] | readonly Blob[];

export interface Progress {
  /** `waiting` means that another tab is downloading this model. Only the calls that do so are told `embed` or `transcribe`. */
  phase: 'waiting' | 'download' | 'load' | 'embed' | 'transcribe';
  /** The file that is being downloaded. */
  file?: string;
  /** Bytes, texts for `embed`, or seconds of audio for `transcribe`. A resumed download starts above 0. */
  loaded: number;
  total?: number;
  /** During `load`, how far all of it is. */
  overall?: {
    /** From 0 to 1, over every file and phase. It never falls. */
    fraction: number;
    /** The bytes of all downloads. `total` grows as small files are found. */
    loaded: number;
    total: number;
  };
}

/** Tokens of a prompt. Those that an earlier request has computed count as loaded. */
export interface PromptProgress {
  loaded: number;
  total: number;
}

/** As much of `fetch` as downloads use. */
export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export interface CallOptions {
  signal?: AbortSignal | null | undefined;
}

export interface RunOptions extends CallOptions {
  /** A call may download: a model's first picture fetches its projector. By default `load`'s listener is told. */
  onProgress?: ((progress: Progress) => void) | undefined;
}

/** The options of a request, as OpenAI's client has them. */
export interface RequestOptions extends RunOptions {
  /** Is told after each step through the prompt. */
  onPromptProgress?: ((progress: PromptProgress) => void) | undefined;
  /** Milliseconds until the answer, or the first chunk of a stream. After that the call rejects with `aborted`. */
  timeout?: number | undefined;
  /** Ignored. */
  headers?: unknown;
  /** Ignored. */
  maxRetries?: number | undefined;
}

export interface DownloadOptions {
  /** `default` uses a cached model without asking the network. `reload` looks for a newer one. */
  cache?: 'default' | 'reload' | 'none' | undefined;
  /** Names the model in the cache in place of its source. It suits signed URLs, which change. */
  cacheKey?: string | undefined;
  /** The hub's address. */
  hub?: string | URL | undefined;
  /** Sent to the hub alone. Under Node, the default is `HF_TOKEN`. */
  token?: string | undefined;
}

/** `cache`, `hub` and `token` default to those given to `load`. */
export interface AdapterOptions extends RunOptions, DownloadOptions {
  /** Multiplies the adapter's own alpha over rank. The default is 1. */
  scale?: number | undefined;
}

export interface DeviceOptions extends CallOptions {
  /** `auto`, the default, takes the CPU, and says so, when there is no WebGPU or only a software adapter. */
  backend?: 'auto' | 'gpu' | 'cpu' | undefined;
  /** Use the adapter whose name contains this. A browser offers only one. */
  adapter?: string | undefined;
  /** Use WebGPU's default limits and no optional feature. */
  baseline?: boolean | undefined;
  /** The default is `high-performance`. */
  powerPreference?: 'high-performance' | 'low-power' | undefined;
  /** `false` runs in the calling thread. That is the default under Node, and where workers cannot be started. */
  worker?: boolean | undefined;
  /** The URL of a copy of the package's `www/wasm/` folder, which has the worker and the wasm modules. Node ignores it. */
  assets?: string | URL | undefined;
  /** The URL of a copy of `www/wasm/worker.js`, where that must be apart from the others. Node ignores it. */
  workerUrl?: string | URL | undefined;
  /** Facts that the user should know, such as a fall back to the CPU. By default they go to `console.warn`. */
  onNotice?: ((text: string) => void) | undefined;
}

export interface LoadOptions extends DeviceOptions, DownloadOptions {
  /** Tokens of context: 4,096, or the trained length if that is less. */
  ctx?: number | undefined;
  /** How many answers are written at once, 1 to 32. The default is 8. Up to 256 further requests wait. */
  concurrency?: number | undefined;
  /** The attention cache's type. */
  kv?: 'f16' | 'f32' | 'q8_0' | undefined;
  /** Forces either way to attend where an indexer has chosen the keys. `auto`, the default, goes by the depth. */
  attention?: 'auto' | 'dense' | 'sparse' | undefined;
  /** Whether an answer that repeats earlier text checks several tokens a step. `auto`, the default, goes by the time. */
  speculation?: 'auto' | 'always' | 'off' | undefined;
  /**
   * `fast` may round activations to 8 bits, and `exact` never does. By default answers are fast, and logits, log
   * probabilities and embeddings are exact.
   */
  precision?: 'fast' | 'exact' | undefined;
  /**
   * Whether a model's first load times a few kernels and keeps the fastest, which adds at most 2 seconds to it. `auto`,
   * the default, does on a hardware GPU, if there is a cache to keep the result in.
   */
  autotune?: 'auto' | 'always' | 'off' | undefined;
  /** Converts a Hugging Face checkpoint while loading it. */
  quant?: 'Q8_0' | 'Q4_0' | 'F16' | 'BF16' | 'F32' | undefined;
  /** MiB for checkpoints of a recurrent model's state. The default is 192. */
  stateMemory?: number | undefined;
  /** How byte-level BPE splits text, such as `llama-bpe` or `qwen2`, in place of what the model's files say. */
  preTokenizer?: string | undefined;
  /** The text of a Jinja chat template, in place of the model's own. */
  chatTemplate?: string | undefined;
  /**
   * When requests take the sampling settings of the model's files. `auto`, the default, is if they have no sampling
   * field and no seed. With `model` those settings are the base of every request.
   */
  sampling?: 'auto' | 'model' | 'off' | undefined;
  /** The vision encoder's GGUF file. By default the first picture looks for one beside the model. */
  mmproj?: ModelSource | undefined;
  /** Pictures are scaled down to at most this many pixels. The default is 1,048,576. */
  imagePixels?: number | undefined;
  /** Where a per-layer embedding table stays. `auto`, the default, goes by the device's memory. */
  tables?: 'auto' | 'memory' | 'file' | undefined;
  /** How a text's rows become one embedding. By default the model's files say. */
  pooling?: 'mean' | 'first' | 'last' | undefined;
  /** A LoRA adapter's GGUF file, applied at scale 1. */
  lora?: ModelSource | undefined;
  /** Downloads the model's files, and those of its adapters, in place of the global `fetch`. */
  fetch?: Fetch | undefined;
  /** Of the CPU backend: by default one for each core, up to 16. A page has one unless it is cross-origin isolated. */
  threads?: number | undefined;
  /**
   * `frames` cuts the GPU's work into pieces of about a frame, so that the page keeps drawing, and `off` runs at full
   * speed. `auto`, the default, is `frames` while a page is visible.
   */
  pacing?: 'auto' | 'frames' | 'off' | undefined;
  /** The app's own `GPUDevice`. The model then runs in the calling thread, and does not outlive the device's loss. */
  device?: { readonly queue: unknown } | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
}

export interface ModelInfo {
  backend: 'gpu' | 'cpu';
  /** The adapter's name, or `CPU`. */
  device: string;
  /** GGUF's name for the family, such as `qwen35`. */
  architecture: string;
  /** The most tokens that a prompt and its answer can have together. */
  context: number;
  vocabulary: number;
}

/** Leaving a `for await` loop early stops the answer. */
export type Stream<Chunk> = AsyncIterable<Chunk>;

export interface Completions<Params, Whole, Chunk> {
  create(params: Params & { stream: true }, options?: RunOptions | RequestOptions): Promise<Stream<Chunk>>;
  create(params: Params & { stream?: false | null | undefined }, options?: RunOptions | RequestOptions): Promise<Whole>;
  create(params: Params, options?: RunOptions | RequestOptions): Promise<Whole | Stream<Chunk>>;
}

export interface Embedder {
  create(
    params: EmbeddingParams & { encoding_format: 'base64' },
    options?: CallOptions | RequestOptions,
  ): Promise<Embeddings<string>>;
  create(
    params: EmbeddingParams & { encoding_format?: 'float' | null },
    options?: CallOptions | RequestOptions,
  ): Promise<Embeddings>;
  create(params: EmbeddingParams, options?: CallOptions | RequestOptions): Promise<Embeddings<number[] | string>>;
}

/** A loaded model. Answers, embeddings and reranking overlap. Any other call waits for those before it, and runs alone. */
export interface Transcriber {
  create(params: TranscriptionParams & { stream: true }, options?: RequestOptions): Promise<Stream<TranscriptionEvent>>;
  create(params: TranscriptionParams & { response_format: 'verbose_json' }, options?: RequestOptions): Promise<TranscriptionVerbose>;
  create(params: TranscriptionParams & { response_format: 'text' | 'srt' | 'vtt' }, options?: RequestOptions): Promise<string>;
  create(params: TranscriptionParams, options?: RequestOptions): Promise<Transcription>;
  /** Listens to a stream. It works only in a page. Leaving the loop stops the listening, but not the stream. */
  live(params: LiveParams, options?: CallOptions): Stream<LiveText>;
}

export interface LLM {
  readonly info: ModelInfo;
  readonly chat: { readonly completions: Completions<ChatParams, ChatCompletion, ChatCompletionChunk> };
  readonly completions: Completions<CompletionParams, Completion, CompletionChunk>;
  readonly embeddings: Embedder;
  /** The model must be Whisper. A translation is into English. */
  readonly audio: { readonly transcriptions: Transcriber; readonly translations: Transcriber };
  /** Orders documents by how well they answer a query. The model must be a reranker. */
  rerank(params: RerankParams, options?: CallOptions | RequestOptions): Promise<Reranking>;
  /** Answers the routes of `weft serve` under any base URL, for clients that take a `fetch` of their own. */
  readonly fetch: (input: string | URL | Request, init?: RequestInit) => Promise<Response>;
  /** Control tokens are parsed, and no BOS is added. */
  tokenize(text: string): Promise<number[]>;
  /** How many tokens the prompt of a chat request has. It may exceed the context. */
  countTokens(params: ChatParams, options?: RequestOptions): Promise<number>;
  /** Control tokens print nothing. */
  detokenize(tokens: readonly number[]): Promise<string>;
  /** The logits after each row, run from position 0. A picture is many rows. */
  logits(rows: readonly InputRow[], options?: RunOptions): Promise<Float32Array[]>;
  /** Applies a LoRA adapter's GGUF file, in place of any earlier one. The model's own weights are not read again. */
  loadAdapter(source: ModelSource, options?: AdapterOptions): Promise<void>;
  scaleAdapter(scale: number, options?: CallOptions): Promise<void>;
  removeAdapter(options?: CallOptions): Promise<void>;
  /** What has been computed for the answer that ended last, and its prompt. It loads into the same model on any backend. */
  saveState(options?: CallOptions): Promise<Uint8Array>;
  /** A prompt that starts as the saved one did then computes only what is new. */
  restoreState(state: Uint8Array, options?: CallOptions): Promise<void>;
  /** Frees all memory. Pending and later calls reject. */
  dispose(): Promise<void>;
  /** The same, for `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}

export interface DeviceReport {
  /** Where a model would run with these options. */
  backend: 'gpu' | 'cpu';
  /** `null` without WebGPU, or if it offers no adapter. */
  adapter: {
    name: string;
    software: boolean;
    shaderF16: boolean;
    /** The narrowest and widest subgroup, if it has them. */
    subgroups: [number, number] | null;
    maxBufferBytes: number;
    maxBindingBytes: number;
  } | null;
  /** The device's memory, if the browser tells. Some never say more than 8 GiB. */
  memoryBytes: number | null;
  /** Room for the model cache, if there is one. */
  storageBytes: number | null;
}

export interface ModelReport {
  architecture: string;
  context: number;
  /** What is left to download: 0 for a model that is cached or local. */
  downloadBytes: number;
  /** Bytes, on the GPU or else in wasm memory. */
  memory: { weights: number; cache: number; state: number; activations: number; total: number };
  /** Whether it has a tokenizer and a chat template that Weft can use. */
  chats: boolean;
  /** Whether its family reads pictures. It may still lack a projector. */
  takesPictures: boolean;
}

export interface ProbeReport {
  device: DeviceReport;
  /** `null` without a source, or if Weft does not support the model. */
  model: ModelReport | null;
  shouldRun: boolean;
  /** In plain words: why it should not run, and what will be slow or uncached. */
  reasons: string[];
}

export interface CachedModel {
  /**
   * What `load` takes to find it again, with the same `hub`: a hub id, a URL, or the `cacheKey`. In place of a query or
   * of further URLs it has `#cache=` and an id.
   */
  source: string;
  bytes: number;
  /** `false` for a download that stopped, which the next load resumes. */
  complete: boolean;
}

export interface ModelCache {
  list(): Promise<CachedModel[]>;
  /** Resolves to whether it was there. It waits for any load of that model to end. */
  delete(source: string | URL, options?: CallOptions): Promise<boolean>;
}

export interface KernelCheck {
  op: string;
  name: string;
  /** The worst NMSE where it passed, why it failed, or `null` if the device lacks that variant. */
  portable: number | string | null;
  subgroup: number | string | null;
  passed: boolean;
}

export interface KernelTime {
  kernel: string;
  dispatches: number;
  ms: number;
  /** Of the phase's time, from 0 to 1. */
  share: number;
}

export interface Benchmark {
  /** Random weights in this model's shape, cut to `layers`. */
  preset: string;
  layers: number;
  prefill: { tokens: number; tokensPerSecond: number; kernels: KernelTime[] };
  decode: { tokens: number; tokensPerSecond: number; kernels: KernelTime[] };
}

export interface CheckOptions extends Omit<DeviceOptions, 'backend'> {
  /** Run only the cases whose op or name contains this. */
  only?: string | undefined;
  /** `false` leaves out the benchmark. */
  benchmark?: boolean | undefined;
  /** Times random weights in this model's whole shape, in place of a few layers. */
  benchmarkModel?: 'smollm2-135m' | 'qwen3.5-0.8b' | 'llama-3.2-1b' | undefined;
  onCheck?: ((check: KernelCheck, done: number, total: number) => void) | undefined;
}

export interface CheckReport {
  /** Weft's. */
  version: string;
  device: DeviceReport;
  checks: KernelCheck[];
  benchmark: Benchmark | null;
}

export interface TuningTrial {
  setting: string;
  value: number;
  /** `null` if it failed, or gave other results than the default. */
  ms: number | null;
  chosen: boolean;
}

export interface TuningReport {
  trials: TuningTrial[];
  /** `false` where there is no storage, as in some private windows. */
  stored: boolean;
}
