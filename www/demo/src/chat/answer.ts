/** Streams one answer from the model into its view. */

import type { ChatCompletionChunk, ChatMessage, Progress } from 'weft-llm';
import { count, figure, plural } from '../shared/format.js';
import { explain } from './advice.js';
import type { AnswerView, Outcome, Parts } from './answer-view.js';
import type { Model } from './model.js';
import { ProgressMeter } from './progress.js';
import { settings } from './settings.js';

export interface Request {
  messages: ChatMessage[];
  think: boolean;
  signal: AbortSignal;
}

function outcomeOf({ usage, timings, choices }: ChatCompletionChunk, context: number, empty: boolean): Outcome {
  const stats = [];
  if (timings && timings.predicted_n > 0) stats.push(`${figure(timings.predicted_per_second)} tokens/s`);
  if (usage) stats.push(plural(usage.completion_tokens, 'token'));
  if (timings) stats.push(`first in ${figure(timings.prompt_ms / 1000)} s`);

  let text = empty ? 'The model gave no answer.' : '';
  if (choices[0]?.finish_reason === 'length') {
    text =
      usage && usage.total_tokens >= context
        ? `The context of ${count(context)} tokens is full. Start a new chat, or raise it in Settings.`
        : 'The answer was cut at the most tokens that Settings allows.';
  }
  return { stats: stats.join(' · '), note: text ? { tone: 'warn', text } : undefined };
}

/** Never rejects: a failure is an outcome too. */
export async function streamAnswer(
  model: Model,
  view: AnswerView,
  { messages, think, signal }: Request,
): Promise<Outcome> {
  const parts: Parts = { reasoning: '', answer: '' };
  let pieces = 0;
  let firstTime = 0;
  let speed = '';
  let frame = 0;
  const paint = (): void => {
    frame = 0;
    view.show(parts);
    view.status(speed || 'Writing…');
  };
  const meter = new ProgressMeter();
  const onProgress = (progress: Progress): void => {
    const { phase, detail } = meter.describe(progress);
    const isOver = progress.phase === 'load' && progress.loaded === progress.total;
    view.status(isOver ? 'Reading…' : `${phase}… ${detail}`);
  };

  try {
    view.status('Starting…');
    const llm = await model.ready({ signal, onProgress });
    view.status('Reading…');
    const { system, temperature, maxTokens } = settings();
    const stream = await llm.chat.completions.create(
      {
        messages: system ? [{ role: 'system', content: system }, ...messages] : messages,
        temperature,
        max_tokens: maxTokens,
        reasoning_effort: think ? 'medium' : 'none',
        stream: true,
      },
      { signal, onProgress },
    );
    let last: ChatCompletionChunk | undefined;
    for await (last of stream) {
      const { content = '', reasoning_content: reasoning = '' } = last.choices[0]?.delta ?? {};
      if (!content && !reasoning) continue;
      parts.reasoning += reasoning;
      parts.answer += content;
      // An estimate until the last chunk, since a piece may hold several tokens.
      if (pieces++ === 0) firstTime = performance.now();
      const seconds = (performance.now() - firstTime) / 1000;
      if (seconds > 0.25) speed = `about ${figure((pieces - 1) / seconds)} tokens/s`;
      frame ||= requestAnimationFrame(paint);
    }
    return last ? outcomeOf(last, llm.info.context, parts.answer.trim() === '') : { stats: '' };
  } catch (error) {
    await model.recoverFrom(error);
    if (signal.aborted) return { stats: speed ? `Stopped · ${speed}` : 'Stopped' };
    return { stats: '', note: { tone: 'bad', text: explain(error) } };
  } finally {
    cancelAnimationFrame(frame);
    view.show(parts);
  }
}
