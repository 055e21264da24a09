/** Our requests and answers against the `openai` package's. Nothing here runs: a mismatch fails to compile. */

import type { OpenAI } from 'openai';
import type * as Weft from 'weft-llm';

type Fits<Value extends Place, Place> = [Value, Place];

/** The members of a union that have one of these `type`s or `role`s. */
type OfType<Union, Type> = Extract<Union, { type: Type }>;
type OfRole<Role> = Extract<OpenAI.ChatCompletionMessageParam, { role: Role }>;

type TheirChat = OpenAI.ChatCompletionCreateParams;
type TheirCompletion = OpenAI.CompletionCreateParams;
type TheirCall = OfType<OpenAI.ChatCompletionMessageToolCall, 'function'>;
type Message = Weft.ChatCompletion['choices'][0]['message'];
type Delta = Weft.ChatChunkChoice['delta'];

/** Code that reads their answers can read ours. */
export type Answers = [
  Fits<Weft.ChatCompletion, OpenAI.ChatCompletion>,
  Fits<Weft.ChatCompletionChunk, OpenAI.ChatCompletionChunk>,
  Fits<Weft.Completion, OpenAI.Completion>,
  Fits<Weft.Embeddings, OpenAI.CreateEmbeddingResponse>,
  // Their type forgets that a streamed completion's reason is null until the end.
  Fits<Omit<Weft.CompletionChoice, 'finish_reason'>, Omit<OpenAI.CompletionChoice, 'finish_reason'>>,
];

/** An answer's message can be sent back, to either. */
export type Replies = [Fits<Message, Weft.ChatMessage>, Fits<Message, OpenAI.ChatCompletionMessageParam>];

/** These take fewer values than theirs, and are checked below. */
type Narrower = 'messages' | 'tools' | 'tool_choice' | 'n' | 'prompt';
type Common<Ours, Theirs> = Pick<Theirs, Exclude<keyof Ours & keyof Theirs, Narrower>>;

/** Whatever they accept in a field that we have, we accept. */
export type Requests = [
  Fits<Common<Weft.ChatParams, TheirChat>, Partial<Weft.ChatParams>>,
  Fits<Common<Weft.CompletionParams, TheirCompletion>, Partial<Weft.CompletionParams>>,
  Fits<Common<Weft.EmbeddingParams, OpenAI.EmbeddingCreateParams>, Weft.EmbeddingParams>,
  Fits<Exclude<TheirCompletion['prompt'], string[] | number[][] | null>, Weft.CompletionParams['prompt']>,
  Fits<OfType<OpenAI.ChatCompletionTool, 'function'>, Weft.Tool>,
  Fits<Exclude<OpenAI.ChatCompletionToolChoiceOption, { type: 'allowed_tools' | 'custom' }>, Weft.ToolChoice>,
  Fits<OpenAI.ResponseFormatTextGrammar, Weft.ResponseFormat>,
  Fits<OfRole<'system' | 'developer'>, Weft.ChatMessage>,
  Fits<OfRole<'tool'>, Weft.ToolMessage>,
  Fits<OpenAI.ChatCompletionContentPartText, Weft.ContentPart>,
  Fits<OpenAI.ChatCompletionContentPartImage & { image_url: { detail?: 'auto' | 'high' } }, Weft.ContentPart>,
  Fits<TheirCall, Weft.ToolCall>,
];

type Sampling = 'top_k' | 'min_p' | 'repetition_penalty';

/** A field that they lack is one of these, so no name is misspelt. */
export type Additions = [
  Fits<keyof Weft.ChatParams, keyof TheirChat | Sampling | 'chat_template_kwargs'>,
  Fits<keyof Weft.CompletionParams, keyof TheirCompletion | Sampling | 'response_format'>,
  Fits<keyof Weft.EmbeddingParams, keyof OpenAI.EmbeddingCreateParams>,
  Fits<keyof Weft.AssistantMessage, keyof OfRole<'assistant'> | 'reasoning_content'>,
  Fits<keyof Weft.ToolMessage, keyof OfRole<'tool'> | 'name'>,
  Fits<keyof Weft.ChatCompletion, keyof OpenAI.ChatCompletion | 'timings'>,
  Fits<keyof Message, keyof OpenAI.ChatCompletionMessage | 'reasoning_content'>,
  Fits<keyof Delta, keyof OpenAI.ChatCompletionChunk.Choice.Delta | 'reasoning_content'>,
  Fits<keyof Weft.ToolCallDelta, keyof OpenAI.ChatCompletionChunk.Choice.Delta.ToolCall>,
  Fits<keyof Weft.Usage, keyof OpenAI.CompletionUsage>,
];

// @ts-expect-error: this would pass if either package's types had decayed to any.
export type Sanity = Fits<OpenAI.ChatCompletionTool, Weft.Tool>;
