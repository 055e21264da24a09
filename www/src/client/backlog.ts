/** The chunks of a stream that its reader has yet to take. */

import type { ChatChunkChoice, ChatCompletionChunk, CompletionChoice, CompletionChunk } from '../openai.js';

export type Chunk = ChatCompletionChunk | CompletionChunk;

/** Past this many unread chunks, new ones join the last of their choice. A slow reader then costs only the answer's text. */
const MAX_UNREAD = 256;

function joinChat({ delta, logprobs }: ChatChunkChoice, next: ChatChunkChoice): void {
  for (const field of ['content', 'reasoning_content'] as const) {
    const text = next.delta[field];
    if (text) delta[field] = (delta[field] ?? '') + text;
  }
  for (const call of next.delta.tool_calls ?? []) {
    const begun = delta.tool_calls?.find(({ index }) => index === call.index);
    if (begun) begun.function.arguments += call.function.arguments;
    else (delta.tool_calls ??= []).push(call);
  }
  logprobs?.content.push(...(next.logprobs?.content ?? []));
}

function joinCompletion(last: CompletionChoice, { text, logprobs }: CompletionChoice): void {
  last.text += text;
  if (!last.logprobs || !logprobs) return;
  last.logprobs.tokens.push(...logprobs.tokens);
  last.logprobs.token_logprobs.push(...logprobs.token_logprobs);
  last.logprobs.top_logprobs.push(...logprobs.top_logprobs);
  last.logprobs.text_offset.push(...logprobs.text_offset);
}

export function append(unread: Chunk[], chunk: Chunk): void {
  const next = chunk.choices[0];
  const isOwn = ({ choices }: Chunk): boolean => choices[0]?.index === next?.index;
  const last = unread.length < MAX_UNREAD ? undefined : unread.findLast(isOwn)?.choices[0];
  // The chunks that end an answer stay as they are.
  if (!last || next?.finish_reason !== null) unread.push(chunk);
  else if ('delta' in last && 'delta' in next) joinChat(last, next);
  else if ('text' in last && 'text' in next) joinCompletion(last, next);
}
