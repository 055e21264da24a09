/** Requests and answers, in the shapes of OpenAI's API. A field that is not listed here is refused. */

import type { AudioInput } from './speech.js';

/** Any number. A plain `number` would swallow the literal beside it, which is what most requests have. */
type Count = number & {};

/** Rows from the top, four bytes a pixel, as in `ImageData`. */
export interface Pixels {
  readonly width: number;
  readonly height: number;
  readonly data: Uint8Array | Uint8ClampedArray;
}

/** An `ImageBitmap`, described so that these types need no DOM library. */
export interface Bitmap {
  readonly width: number;
  readonly height: number;
  close(): void;
}

/**
 * A string is a `data:`, `http:`, `https:` or `blob:` URL, or under Node a path. Bytes, such as a `Buffer`, are those of
 * an image file. Under Node, decoding a file needs the `sharp` package.
 */
export type Picture = string | URL | Blob | Uint8Array | ArrayBuffer | Bitmap | Pixels;

export type ContentPart =
  | { type: 'text'; text: string }
  | { type: 'image_url'; image_url: { url: Picture; /** Ignored. */ detail?: 'auto' | 'low' | 'high' | 'original' | undefined } }
  | { type: 'input_audio'; input_audio: { /** A string is a file in base64. */ data: string | AudioInput; /** Ignored. */ format?: string | undefined } };

/** A token id, a row as wide as the model, or all the rows of a picture without the markers around them. */
export type InputRow = number | { embedding: readonly number[] | Float32Array } | { image: Picture };

export type JsonSchema = Readonly<Record<string, unknown>>;

/**
 * Only tokens that keep the answer in this form can be drawn, so it is valid unless it ends with `length`. The model is
 * not shown the form: say in the prompt what you want.
 */
export type ResponseFormat =
  | { type: 'text' }
  | { type: 'json_object' }
  | {
      type: 'json_schema';
      /** `schema` is needed. What no grammar can enforce gets a notice, and with `strict` is checked at the end. */
      json_schema: {
        schema?: JsonSchema;
        name?: string | undefined;
        description?: string | undefined;
        strict?: boolean | null | undefined;
      };
    }
  | { type: 'regex'; /** It must match the whole answer. */ regex: string }
  | { type: 'grammar'; /** In Lark or GBNF. */ grammar: string };

export interface Tool {
  type: 'function';
  function: {
    name: string;
    description?: string | undefined;
    /** The schema of an object. Without it the tool takes no arguments. */
    parameters?: JsonSchema | undefined;
    /** Checks finished arguments against the parts of the schema that no grammar can enforce. */
    strict?: boolean | null | undefined;
  };
}

export type ToolChoice = 'auto' | 'none' | 'required' | { type: 'function'; function: { name: string } };

export interface ToolCall {
  id: string;
  type: 'function';
  /** `arguments` is a JSON object as text, which `finish_reason: 'length'` may have cut short. */
  function: { name: string; arguments: string };
}

/** A call's first delta has its id, type and name. Join the `arguments` of those with the same `index`. */
export interface ToolCallDelta {
  index: number;
  id?: string;
  type?: 'function';
  function: { name?: string; arguments: string };
}

export interface PlainMessage {
  /** `developer` counts as `system`. */
  role: 'system' | 'developer' | 'user' | 'assistant' | 'tool';
  /** Only a user's message may hold pictures. */
  content: string | readonly ContentPart[];
  /** The speaker's, which the model's template may show. */
  name?: string | undefined;
}

/** An answer's `message` can be sent back as it is. */
export interface AssistantMessage {
  role: 'assistant';
  /** It may be absent if there are tool calls. */
  content?: string | readonly ContentPart[] | null | undefined;
  /** The model's template decides whether the model sees it again. */
  reasoning_content?: string | null | undefined;
  tool_calls?: readonly ToolCall[] | null | undefined;
  /** It counts as the content, if there is none. */
  refusal?: string | null | undefined;
  name?: string | undefined;
}

/** What a tool returned. */
export interface ToolMessage {
  role: 'tool';
  content: string | readonly ContentPart[];
  /** The `id` of a call in an earlier message. */
  tool_call_id?: string | undefined;
  /** The tool's. By default it is that call's. */
  name?: string | undefined;
}

export type ChatMessage = PlainMessage | AssistantMessage | ToolMessage;

/**
 * What else OpenAI's types allow, so that a request typed for its client needs no cast. Audio, files, custom tools and
 * the role `function` are refused by name when the request is made.
 */
type OtherPart = { type: 'refusal'; refusal: string } | { type: 'input_audio' | 'file' };

interface OtherMessage {
  role: 'user' | 'assistant' | 'function';
  content?: string | readonly (ContentPart | OtherPart)[] | null | undefined;
  tool_calls?: readonly (ToolCall | { type: 'custom' })[] | undefined;
}

type OtherToolChoice =
  | { type: 'allowed_tools'; allowed_tools: { mode: 'auto' | 'required'; tools: readonly object[] } }
  | { type: 'custom' };

/** These are about OpenAI's accounts, storage, prices and speed, and are ignored. */
interface IgnoredParams {
  user?: string | null | undefined;
  store?: boolean | null | undefined;
  metadata?: unknown;
  service_tier?: string | null | undefined;
  safety_identifier?: string | null | undefined;
  prediction?: unknown;
  prompt_cache_key?: string | null | undefined;
  prompt_cache_options?: unknown;
  prompt_cache_retention?: string | null | undefined;
}

/**
 * Penalties and bias apply first, then top-k, top-p, min-p and temperature. A request with none of them and no seed
 * takes the model's own settings.
 */
export interface SamplingParams extends IgnoredParams {
  /** Only echoed: the model is the one that was loaded. */
  model?: string | null | undefined;
  /** By default only the context limits the answer. */
  max_tokens?: number | null | undefined;
  /** 0 always takes the likeliest token. The default is 0.7. */
  temperature?: number | null | undefined;
  top_p?: number | null | undefined;
  top_k?: number | null | undefined;
  min_p?: number | null | undefined;
  repetition_penalty?: number | null | undefined;
  presence_penalty?: number | null | undefined;
  frequency_penalty?: number | null | undefined;
  /** By token id, what to add to its logit. -100 or less bans the token. */
  logit_bias?: Readonly<Record<string, number>> | null | undefined;
  seed?: number | null | undefined;
  /** The answer ends before any of these. */
  stop?: string | readonly string[] | null | undefined;
  response_format?: ResponseFormat | null | undefined;
  /** How many answers to write, up to 128. They share their prompt. */
  n?: 1 | Count | null | undefined;
  stream?: boolean | null | undefined;
  /** With `include_usage`, usage and timings come in a further chunk that has no choices. */
  stream_options?: { include_usage?: boolean | undefined } | null | undefined;
}

export interface ChatParams extends SamplingParams {
  messages: readonly ChatMessage[] | readonly (ChatMessage | OtherMessage)[];
  /** Another name for `max_tokens`. */
  max_completion_tokens?: number | null | undefined;
  /** Reads every token's logits back, which slows decoding. */
  logprobs?: boolean | null | undefined;
  /** 0 to 20. It needs `logprobs`. */
  top_logprobs?: number | null | undefined;
  /** The model's own template shows them to it. */
  tools?: readonly Tool[] | readonly (Tool | { type: 'custom' })[] | null | undefined;
  /** The default is `auto`: the model answers or calls. */
  tool_choice?: ToolChoice | OtherToolChoice | null | undefined;
  /** `false` allows one call an answer. */
  parallel_tool_calls?: boolean | null | undefined;
  /** `none` switches a model's reasoning off, and any other value on. By default its template decides. */
  reasoning_effort?: 'none' | 'minimal' | 'low' | 'medium' | 'high' | 'xhigh' | 'max' | null | undefined;
  /** Variables for the model's chat template. */
  chat_template_kwargs?: Readonly<Record<string, unknown>> | null | undefined;
  /** The last message is the assistant's, and the answer goes on from its text. */
  continue_final_message?: boolean | null | undefined;
  /** `auto` leaves out the oldest whole turns of a chat that is too long, and the answer says how many messages. */
  truncation?: 'auto' | 'disabled' | null | undefined;
}

export interface CompletionParams extends SamplingParams {
  /** Text, in which control tokens count as such, or rows, or a list of either kind. */
  prompt: string | readonly InputRow[] | readonly string[] | readonly (readonly number[])[] | null;
  /** How many of the likeliest tokens to list, 0 to 20. */
  logprobs?: number | null | undefined;
}

export type FinishReason = 'stop' | 'length' | 'tool_calls';

export interface Usage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  /** The prompt's tokens that an earlier call had already computed. */
  prompt_tokens_details: { cached_tokens: number };
}

/** The prompt's time runs to the first token, and includes compiling kernels. */
export interface Timings {
  prompt_n: number;
  prompt_ms: number;
  prompt_per_second: number;
  /** The tokens after the first. */
  predicted_n: number;
  predicted_ms: number;
  predicted_per_second: number;
}

/** Of the model's own distribution, before penalties, cut-offs and temperature. */
export interface TopLogprob {
  token: string;
  bytes: number[];
  logprob: number;
}

export interface TokenLogprob extends TopLogprob {
  top_logprobs: TopLogprob[];
}

export interface ChatLogprobs {
  content: TokenLogprob[];
  refusal: null;
}

export interface CompletionLogprobs {
  tokens: string[];
  token_logprobs: number[];
  top_logprobs: Record<string, number>[];
  text_offset: number[];
}

interface Envelope {
  id: string;
  /** Seconds since 1970. */
  created: number;
  model: string;
  /** With `truncation: 'auto'`, it comes with the usage. */
  dropped_messages?: number;
}

interface ChatChoice {
  index: 0 | Count;
  /** `content` is empty, and never `null`, if the model only called tools. */
  message: {
    role: 'assistant';
    content: string;
    refusal: null;
    reasoning_content?: string;
    tool_calls?: ToolCall[];
  };
  logprobs: ChatLogprobs | null;
  finish_reason: FinishReason;
}

/** One for each answer. */
type Choices<Choice> = [Choice] | [Choice, Choice, ...Choice[]];

export interface ChatCompletion extends Envelope {
  object: 'chat.completion';
  choices: Choices<ChatChoice>;
  usage: Usage;
  timings: Timings;
}

export interface ChatChunkChoice {
  index: 0 | Count;
  delta: { role?: 'assistant'; content?: string; reasoning_content?: string; tool_calls?: ToolCallDelta[] };
  logprobs: ChatLogprobs | null;
  finish_reason: FinishReason | null;
}

/** The last chunk has usage and timings. Only with `include_usage` is its `choices` empty. */
export interface ChatCompletionChunk extends Envelope {
  object: 'chat.completion.chunk';
  choices: ChatChunkChoice[];
  usage?: Usage;
  timings?: Timings;
}

export interface CompletionChoice {
  index: 0 | Count;
  text: string;
  logprobs: CompletionLogprobs | null;
  finish_reason: 'stop' | 'length' | null;
}

export interface CompletionChunk extends Envelope {
  object: 'text_completion';
  choices: CompletionChoice[];
  usage?: Usage;
  timings?: Timings;
}

export interface Completion extends CompletionChunk {
  choices: Choices<CompletionChoice & { finish_reason: 'stop' | 'length' }>;
  usage: Usage;
  timings: Timings;
}

export interface EmbeddingParams {
  /** Only echoed. */
  model?: string | null | undefined;
  /** One text or many, as strings or as token ids. Ids are taken as they are, with no special tokens added. */
  input: string | readonly string[] | readonly number[] | readonly (readonly number[])[];
  /** `base64` holds little-endian 32-bit floats. */
  encoding_format?: 'float' | 'base64' | null | undefined;
  /** Keeps this many leading values, at unit length. It suits only models that were trained for it. */
  dimensions?: number | null | undefined;
  /** A text that is longer than the context loses its end. By default it is an error. */
  truncate?: boolean | null | undefined;
  /** Puts the model's prompt of this name before each text. Every model has `query` and `document`. */
  prompt_name?: string | null | undefined;
  /** Ignored. */
  user?: string | null | undefined;
}

export interface Embeddings<Vector = number[]> {
  object: 'list';
  model: string;
  /** In the order of the input, each of unit length. */
  data: { object: 'embedding'; index: number; embedding: Vector }[];
  usage: { prompt_tokens: number; total_tokens: number };
}

/** OpenAI has no such request, so this is the one of Cohere and llama-server. */
export interface RerankParams {
  /** Only echoed. */
  model?: string | null | undefined;
  query: string;
  documents: readonly (string | { text: string })[];
  /** How many of the best to give. By default all. */
  top_n?: number | null | undefined;
  return_documents?: boolean | null | undefined;
  /** If the query and a document together exceed the context, the longer loses its end. By default it is an error. */
  truncate?: boolean | null | undefined;
  /** Each document is cut to so many tokens. It also switches `truncate` on. */
  max_tokens_per_doc?: number | null | undefined;
  /** What to judge by, for Qwen3-Reranker. */
  instruction?: string | null | undefined;
}

export interface Reranking {
  object: 'list';
  model: string;
  /** The best comes first. `relevance_score`, from 0 to 1, is the sigmoid of `logit`. */
  results: { index: number; relevance_score: number; logit: number; document?: { text: string } }[];
  usage: { prompt_tokens: number; total_tokens: number };
}
