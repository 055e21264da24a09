/** From the engine's pieces to OpenAI's answers. */

import type {
  ChatCompletion,
  ChatCompletionChunk,
  ChatLogprobs,
  Completion,
  CompletionChunk,
  CompletionLogprobs,
  FinishReason,
  Timings,
  TokenLogprob,
  ToolCall,
  ToolCallDelta,
  Usage,
} from '../openai.js';
import type { Ending } from '../protocol.js';
import type { Draft, DraftCall } from './draft.js';

/** Shapes one answer, whole or a chunk at a time. */
export interface Shaper<Whole, Chunk> {
  whole(draft: Draft, ending: Ending): Whole;
  /** Without a draft, a chunk that has no choices. */
  chunk(draft: Draft | null, finish: FinishReason | null): Chunk;
}

export function totals({ prompt, cached, drawn, promptMs, drawnMs }: Ending): { usage: Usage; timings: Timings } {
  const [computed, later] = [drawn > 0 ? prompt - cached : 0, Math.max(drawn - 1, 0)];
  const rate = (count: number, ms: number): number => (ms > 0 ? (1000 * count) / ms : 0);
  return {
    usage: {
      prompt_tokens: prompt,
      completion_tokens: drawn,
      total_tokens: prompt + drawn,
      prompt_tokens_details: { cached_tokens: cached },
    },
    timings: {
      prompt_n: computed,
      prompt_ms: promptMs,
      prompt_per_second: rate(computed, promptMs),
      predicted_n: later,
      predicted_ms: drawnMs,
      predicted_per_second: rate(later, drawnMs),
    },
  };
}

const randomId = (): string => Math.random().toString(36).slice(2);

function envelope(prefix: string, model: string): { id: string; created: number; model: string } {
  return { id: `${prefix}-${randomId()}`, created: Math.floor(Date.now() / 1000), model };
}

function newCall({ name = '', arguments: text }: DraftCall): ToolCall {
  return { id: `call_${randomId()}`, type: 'function', function: { name, arguments: text } };
}

function callDelta([index, call]: [number, DraftCall]): ToolCallDelta {
  return call.name === undefined ? { index, function: { arguments: call.arguments } } : { index, ...newCall(call) };
}

/** The fields that are left out when they are empty. */
function extras<Call>({ reasoning }: Draft, calls: Call[]): { reasoning_content?: string; tool_calls?: Call[] } {
  return { ...(reasoning ? { reasoning_content: reasoning } : {}), ...(calls.length > 0 ? { tool_calls: calls } : {}) };
}

export function chatShaper(model: string, withLogprobs: boolean): Shaper<ChatCompletion, ChatCompletionChunk> {
  const head = envelope('chatcmpl', model);
  const logprobs = (draft: Draft): ChatLogprobs | null =>
    withLogprobs ? { content: draft.logprobs, refusal: null } : null;
  let role: { role?: 'assistant' } = { role: 'assistant' };
  return {
    whole(draft, ending) {
      const more = extras(draft, [...draft.calls.values()].map(newCall));
      const message = { role: 'assistant', content: draft.text, refusal: null, ...more } as const;
      const choice = { index: 0, message, logprobs: logprobs(draft), finish_reason: ending.finish } as const;
      return { ...head, object: 'chat.completion', choices: [choice], ...totals(ending) };
    },
    chunk(draft, finish) {
      const object = 'chat.completion.chunk';
      if (!draft) return { ...head, object, choices: [] };
      const more = extras(draft, [...draft.calls].map(callDelta));
      const delta = { ...role, ...(draft.text ? { content: draft.text } : {}), ...more };
      role = {};
      return { ...head, object, choices: [{ index: 0, delta, logprobs: logprobs(draft), finish_reason: finish }] };
    },
  };
}

export function completionShaper(model: string, withLogprobs: boolean): Shaper<Completion, CompletionChunk> {
  const head = { ...envelope('cmpl', model), object: 'text_completion' } as const;
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  let offset = 0;
  const advance = ({ bytes }: TokenLogprob): number => {
    const start = offset;
    offset += decoder.decode(Uint8Array.from(bytes), { stream: true }).length;
    return start;
  };
  // Likeliest last, so that it wins where two tokens print alike.
  const rivals = ({ top_logprobs: top }: TokenLogprob): Record<string, number> =>
    Object.fromEntries([...top, ...[...top].reverse()].map(({ token, logprob }) => [token, logprob]));
  const listed = (tokens: TokenLogprob[]): CompletionLogprobs => ({
    tokens: tokens.map(({ token }) => token),
    token_logprobs: tokens.map(({ logprob }) => logprob),
    top_logprobs: tokens.map(rivals),
    text_offset: tokens.map(advance),
  });
  const choice = ({ text, logprobs }: Draft) =>
    ({ index: 0, text, logprobs: withLogprobs ? listed(logprobs) : null }) as const;
  // A completion has no tools.
  const reason = (finish: FinishReason) => (finish === 'length' ? finish : 'stop');
  return {
    whole: (draft, ending) => ({
      ...head,
      choices: [{ ...choice(draft), finish_reason: reason(ending.finish) }],
      ...totals(ending),
    }),
    chunk: (draft, finish) => ({
      ...head,
      choices: draft ? [{ ...choice(draft), finish_reason: finish && reason(finish) }] : [],
    }),
  };
}
