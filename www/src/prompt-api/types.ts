/** The Prompt API's shapes. None is global, so they cannot clash with `@types/dom-chromium-ai`. */

import type { LoadOptions } from '../types.js';

export interface InstallOptions extends LoadOptions {
  /** Replaces a `LanguageModel` that is there already. */
  force?: boolean | undefined;
}

export type Availability = 'unavailable' | 'downloadable' | 'downloading' | 'available';

export type LanguageModelMessageType = 'text' | 'image' | 'audio' | 'tool-call' | 'tool-response';

export type LanguageModelSamplingMode =
  | 'most-predictable'
  | 'predictable'
  | 'slightly-predictable'
  | 'balanced'
  | 'slightly-creative'
  | 'creative'
  | 'most-creative';

export type LanguageModelThinkingEffort = 'none' | 'low' | 'medium' | 'high';

export interface LanguageModelExpected {
  type: LanguageModelMessageType;
  languages?: readonly string[] | undefined;
}

export interface LanguageModelMessage {
  role: 'system' | 'user' | 'assistant';
  content: string | readonly { type: LanguageModelMessageType; value: string | object }[];
  /** The answer goes on from this message, which is the last and the assistant's. */
  prefix?: boolean | undefined;
}

export type LanguageModelPrompt = string | readonly LanguageModelMessage[];

export interface LanguageModelTool {
  name: string;
  description: string;
  /** The JSON Schema of an object. */
  inputSchema: object;
}

export interface LanguageModelToolCall {
  readonly callId: string;
  readonly name: string;
  readonly arguments: object;
}

/** A part of an answer, in a session that expects `tool-call` outputs. */
export type LanguageModelOutput = { type: 'text'; value: string } | { type: 'tool-call'; value: LanguageModelToolCall };

export interface LanguageModelCreateCoreOptions {
  samplingMode?: LanguageModelSamplingMode | undefined;
  topK?: number | undefined;
  temperature?: number | undefined;
  thinkingEffort?: LanguageModelThinkingEffort | undefined;
  expectedInputs?: readonly LanguageModelExpected[] | undefined;
  expectedOutputs?: readonly LanguageModelExpected[] | undefined;
  tools?: readonly LanguageModelTool[] | undefined;
}

export interface DownloadProgressEvent extends Event {
  /** From 0 to 1. */
  readonly loaded: number;
  readonly total: number;
  readonly lengthComputable: boolean;
}

export type CreateMonitor = {
  ondownloadprogress: ((event: DownloadProgressEvent) => unknown) | null;
  addEventListener(type: 'downloadprogress', listener: (event: DownloadProgressEvent) => unknown): void;
} & EventTarget;

export interface LanguageModelCreateOptions extends LanguageModelCreateCoreOptions {
  initialPrompts?: readonly LanguageModelMessage[] | undefined;
  monitor?: ((monitor: CreateMonitor) => void) | undefined;
  /** It also destroys the session later on. */
  signal?: AbortSignal | undefined;
}

export interface LanguageModelPromptOptions {
  /** A `RegExp` or a JSON Schema. */
  responseConstraint?: object | undefined;
  /** The model is not shown the constraint. */
  omitResponseConstraintInput?: boolean | undefined;
  thinkingEffort?: LanguageModelThinkingEffort | undefined;
  signal?: AbortSignal | undefined;
}

export interface LanguageModelParams {
  readonly defaultTopK: number;
  readonly maxTopK: number;
  readonly defaultTemperature: number;
  readonly maxTemperature: number;
}

/** A session. */
export interface LanguageModel<Answer = string, Chunk = string> extends EventTarget {
  prompt(input: LanguageModelPrompt, options?: LanguageModelPromptOptions): Promise<Answer>;
  promptStreaming(input: LanguageModelPrompt, options?: LanguageModelPromptOptions): ReadableStream<Chunk>;
  append(input: LanguageModelPrompt, options?: { signal?: AbortSignal | undefined }): Promise<void>;
  measureContextUsage(input: LanguageModelPrompt, options?: LanguageModelPromptOptions): Promise<number>;
  clone(options?: { signal?: AbortSignal | undefined }): Promise<LanguageModel<Answer, Chunk>>;
  destroy(): void;
  readonly contextUsage: number;
  readonly contextWindow: number;
  oncontextoverflow: ((event: Event) => unknown) | null;
  /** `null` if `topK` or `temperature` was given. */
  readonly samplingMode: LanguageModelSamplingMode | null;
  readonly thinkingEffort: LanguageModelThinkingEffort;
  readonly topK: number;
  readonly temperature: number;
  /** The former name of `measureContextUsage`. */
  measureInputUsage(input: LanguageModelPrompt, options?: LanguageModelPromptOptions): Promise<number>;
  /** The former name of `contextUsage`. */
  readonly inputUsage: number;
  /** The former name of `contextWindow`. */
  readonly inputQuota: number;
  /** The former name of `oncontextoverflow`. */
  onquotaoverflow: ((event: Event) => unknown) | null;
}

/** The global `LanguageModel`. */
export interface LanguageModelConstructor {
  availability(options?: LanguageModelCreateCoreOptions): Promise<Availability>;
  create(
    options: LanguageModelCreateOptions & { tools: readonly LanguageModelTool[] },
  ): Promise<LanguageModel<LanguageModelOutput[], string | LanguageModelOutput>>;
  create(options?: LanguageModelCreateOptions): Promise<LanguageModel>;
  /** `null` if the model is unavailable. */
  params(): Promise<LanguageModelParams | null>;
}
