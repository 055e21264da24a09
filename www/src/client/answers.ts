/** From the engine's pieces of text to OpenAI's answers. */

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
  Usage,
} from '../openai.js';
import type { Ending, Piece } from '../protocol.js';

/** Shapes one answer, whole or a chunk at a time. */
export interface Shaper<Whole, Chunk> {
  whole(piece: Piece, ending: Ending): Whole;
  /** Without a piece, a chunk that has no choices. */
  chunk(piece: Piece | null, finish: FinishReason | null): Chunk;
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

function envelope(prefix: string, model: string): { id: string; created: number; model: string } {
  return { id: `${prefix}-${Math.random().toString(36).slice(2)}`, created: Math.floor(Date.now() / 1000), model };
}

export function chatShaper(model: string, withLogprobs: boolean): Shaper<ChatCompletion, ChatCompletionChunk> {
  const head = envelope('chatcmpl', model);
  const logprobs = (piece: Piece): ChatLogprobs | null =>
    withLogprobs ? { content: piece.logprobs, refusal: null } : null;
  let role: { role?: 'assistant' } = { role: 'assistant' };
  return {
    whole(piece, ending) {
      const message = { role: 'assistant', content: piece.text, refusal: null } as const;
      const choice = { index: 0, message, logprobs: logprobs(piece), finish_reason: ending.finish } as const;
      return { ...head, object: 'chat.completion', choices: [choice], ...totals(ending) };
    },
    chunk(piece, finish) {
      const delta = { ...role, ...(piece?.text ? { content: piece.text } : {}) };
      role = {};
      const choices = piece ? [{ index: 0, delta, logprobs: logprobs(piece), finish_reason: finish } as const] : [];
      return { ...head, object: 'chat.completion.chunk', choices };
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
  const choice = ({ text, logprobs }: Piece) =>
    ({ index: 0, text, logprobs: withLogprobs ? listed(logprobs) : null }) as const;
  return {
    whole: (piece, ending) => ({
      ...head,
      choices: [{ ...choice(piece), finish_reason: ending.finish }],
      ...totals(ending),
    }),
    chunk: (piece, finish) => ({ ...head, choices: piece ? [{ ...choice(piece), finish_reason: finish }] : [] }),
  };
}
