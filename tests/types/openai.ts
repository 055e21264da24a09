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

/** A request that is typed for their client needs no cast. */
export type Requests = [
  Fits<TheirChat, Weft.ChatParams>,
  Fits<TheirCompletion, Weft.CompletionParams>,
  Fits<OpenAI.EmbeddingCreateParams, Weft.EmbeddingParams>,
  Fits<OfType<OpenAI.ChatCompletionTool, 'function'>, Weft.Tool>,
  Fits<OpenAI.ResponseFormatTextGrammar, Weft.ResponseFormat>,
  Fits<OfRole<'system' | 'developer'>, Weft.ChatMessage>,
  Fits<OfRole<'tool'>, Weft.ToolMessage>,
  Fits<OpenAI.ChatCompletionContentPartText | OpenAI.ChatCompletionContentPartImage, Weft.ContentPart>,
  Fits<TheirCall, Weft.ToolCall>,
];

export async function second(llm: Weft.LLM, params: OpenAI.ChatCompletionCreateParamsNonStreaming) {
  const answer = await llm.chat.completions.create({ ...params, n: 2 }, { timeout: 1000, headers: { a: 'b' } });
  return [answer.choices[0].message.content, answer.choices[1]?.index === 1];
}

type ChatAdditions = 'chat_template_kwargs' | 'continue_final_message' | 'truncation';
type Sampling = 'top_k' | 'min_p' | 'repetition_penalty';

/** A field that they lack is one of these, so no name is misspelt. */
export type Additions = [
  Fits<keyof Weft.ChatParams, keyof TheirChat | Sampling | ChatAdditions>,
  Fits<keyof Weft.CompletionParams, keyof TheirCompletion | keyof TheirChat | Sampling | 'response_format'>,
  Fits<keyof Weft.EmbeddingParams, keyof OpenAI.EmbeddingCreateParams | 'truncate' | 'prompt_name'>,
  Fits<keyof Weft.AssistantMessage, keyof OfRole<'assistant'> | 'reasoning_content'>,
  Fits<keyof Weft.ToolMessage, keyof OfRole<'tool'> | 'name'>,
  Fits<keyof Weft.ChatCompletion, keyof OpenAI.ChatCompletion | 'timings' | 'dropped_messages'>,
  Fits<keyof Message, keyof OpenAI.ChatCompletionMessage | 'reasoning_content'>,
  Fits<keyof Delta, keyof OpenAI.ChatCompletionChunk.Choice.Delta | 'reasoning_content'>,
  Fits<keyof Weft.ToolCallDelta, keyof OpenAI.ChatCompletionChunk.Choice.Delta.ToolCall>,
  Fits<keyof Weft.Usage, keyof OpenAI.CompletionUsage>,
];

// @ts-expect-error: this would pass if either package's types had decayed to any.
export type Sanity = Fits<OpenAI.ChatCompletionTool, Weft.Tool>;
