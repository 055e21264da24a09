/** What the caller's thread asks of the host, which runs the engine in a worker or in that same thread. */

import type { Assets } from './assets.js';
import type { Counts, ErrorCode } from './errors.js';
import type { Picture } from './openai.js';
import type { Samples } from './speech.js';
import type {
  CheckOptions,
  CheckReport,
  KernelCheck,
  LoadOptions,
  ModelInfo,
  ProbeReport,
  Progress,
  PromptProgress,
  TuningReport,
} from './types.js';

/** A source that no longer depends on the page's address. A name is a hub id, a URL or a path, or else a `cacheKey`. */
export type SourceSpec = { name: string } | { urls: string[] } | { blobs: Blob[] };

/** The options that stay in the caller's thread, or cross in another form. */
type CallerOptions = 'signal' | 'onProgress' | 'onNotice' | 'worker' | 'workerUrl' | 'assets' | 'fetch' | 'pacing';

/** The options that the host takes. All but `device` can cross to a worker. */
export type Settings = Omit<LoadOptions, CallerOptions | 'hub' | 'mmproj' | 'lora'> &
  Pick<CheckOptions, 'only' | 'benchmark' | 'benchmarkModel'> & {
    hub?: string;
    /** Downloads go through the caller's own `fetch`. */
    hasFetch?: boolean;
    pacesFrames?: boolean;
    /** The page's `navigator.maxTouchPoints`, which a worker lacks. */
    touchPoints?: number;
  };

/** A string is an absolute URL. */
export type PictureSpec = Exclude<Picture, URL | Uint8Array | ArrayBuffer>;

export type Attachment =
  | { embedding: Float32Array }
  | { image: PictureSpec }
  | { audio: Samples }
  | { /** Of an image file. */ path: string };

/** What the caller gave, as JSON. The engine's `api` module checks it. */
export interface Body {
  json: string;
  /** By the URL that stands for each in the JSON. */
  attachments: Map<string, Attachment>;
}

export interface GenerateCall {
  endpoint: 'chat' | 'completion';
  body: Body;
  /** The name to give, if the request has none. */
  model: string;
}

export type Route = 'chat/completions' | 'completions' | 'embeddings' | 'rerank' | 'responses';

export interface ResponsePart {
  status: number;
  isStreamed: boolean;
  text: string;
}

/** A download for the caller's `fetch` to make. The response comes back through the port. */
export interface FetchRequest {
  url: string;
  headers: Record<string, string>;
  port: MessagePort;
}

export type HostEvent =
  | { progress: Progress }
  | { /** A file that is going to be downloaded. */ expected: { file: string; total: number } }
  | { prompt: PromptProgress }
  | { part: ResponsePart }
  | { fetch: FetchRequest }
  | { notice: string }
  | { check: KernelCheck; done: number; total: number }
  | { started: true }
  | { /** A whole answer or a chunk, in OpenAI's shape. */ response: unknown };

export interface CallContext {
  signal: AbortSignal;
  emit: (event: HostEvent) => void;
}

/** By method: its argument and its result. */
export interface Calls {
  load: [{ source: SourceSpec; settings: Settings }, ModelInfo];
  setProjector: [{ source: SourceSpec; settings: Settings }, null];
  loadAdapter: [{ source: SourceSpec; settings: Settings; scale: number }, null];
  scaleAdapter: [number, null];
  removeAdapter: [null, null];
  probe: [{ source: SourceSpec | undefined; settings: Settings }, ProbeReport];
  check: [Settings, CheckReport];
  tune: [Settings, TuningReport];
  generate: [GenerateCall, null];
  serve: [{ route: Route; body: Body; model: string }, null];
  /** From the request's JSON to the response's body, which is empty for a stream. */
  transcribe: [{ json: string; audio: Samples; translates: boolean }, string];
  setPacesFrames: [boolean, null];
  tokenize: [string, number[]];
  detokenize: [readonly number[], string];
  countTokens: [Body, number];
  logits: [Body, Float32Array[]];
  /** Both are JSON. */
  retrieve: [{ reranks: boolean; json: string; model: string }, string];
  saveState: [null, Uint8Array];
  restoreState: [Uint8Array, null];
  dispose: [null, null];
}

export type Method = keyof Calls;

export interface Endpoint {
  call<M extends Method>(method: M, argument: Calls[M][0], context: CallContext): Promise<Calls[M][1]>;
  /** Settles, with the cause, once no call can be answered any more. */
  crashed: Promise<string>;
  close(): void;
}

/** What makes a worker one of the CPU backend's threads. */
export interface HelperStart {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  number: number;
}

/** A worker's first message says what it is for. Node has no use for `assets`. */
export type ToWorker =
  | { host: { assets?: Assets } }
  | { helper: HelperStart }
  | { id: number; method: Method; argument: Calls[Method][0] }
  | { id: number; abort: true };

export type FromWorker =
  | { ready: true; /** A lock that the worker holds for as long as it lives. */ lock: string | undefined }
  | { crashed: string }
  | { id: number; event: HostEvent }
  | { id: number; result: unknown }
  | { id: number; error: { code: ErrorCode; message: string } & Counts };

/** A browser's worker or Node's, as its parent sees it. */
export interface WorkerHandle {
  send(message: ToWorker): void;
  listen(onMessage: (message: FromWorker) => void, onFailure: (cause: string) => void): void;
  /** Under Node, only a busy worker keeps the process running. */
  setBusy(isBusy: boolean): void;
  end(): void;
}
