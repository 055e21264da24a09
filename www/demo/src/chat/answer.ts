/** Writes the answer of a conversation's last turn. */

import type { ChatCompletionChunk, LLM, Progress } from 'weft-llm';
import { explain, lacksVision } from '../shared/advice.js';
import { codeOf } from '../shared/errors.js';
import { count, figure, plural } from '../shared/format.js';
import { ProgressMeter } from '../shared/progress.js';
import { settings } from '../shared/stored-settings.js';
import { suggestionFor } from '../shared/suggestions.js';
import type { Model } from './model.js';
import { type Answer, messagesOf, type TextFile, type Turn } from './record.js';
import { search } from './search.js';

/** After these, asking the same again would fail the same. */
const REFUSALS = ['context_full', 'invalid_input', 'unsupported', 'template'];

export interface Request {
  earlier: readonly Turn[];
  turn: Turn;
  files: readonly TextFile[];
  think: boolean;
  signal: AbortSignal;
  /** Called whenever the turn's answer has changed. */
  onChange: () => void;
}

function finish(answer: Answer, { usage, timings, choices, dropped_messages: dropped }: ChatCompletionChunk, context: number): void {
  const stats = [];
  if (timings && timings.predicted_n > 0) stats.push(`${figure(timings.predicted_per_second)} tokens/s`);
  if (usage) stats.push(plural(usage.completion_tokens, 'token'));
  if (timings) stats.push(`first in ${figure(timings.prompt_ms / 1000)} s`);
  answer.stats = stats.join(' · ');

  if (dropped) answer.notes.push({ tone: 'plain', text: `To fit its context, the model was not shown the oldest ${plural(dropped, 'message')}.` });
  if (choices[0]?.finish_reason === 'length') {
    const text =
      usage && usage.total_tokens >= context
        ? `The answer was cut where the context of ${count(context)} tokens ends. Settings can raise that.`
        : 'The answer was cut at the most tokens that Settings allows.';
    answer.notes.push({ tone: 'warn', text });
  } else if (answer.text.trim() === '') answer.notes.push({ tone: 'warn', text: 'The model gave no answer.' });
}

function statusOf({ turn, onChange }: Request): { onStatus: (text: string) => void; onProgress: (progress: Progress) => void } {
  const meter = new ProgressMeter();
  const onStatus = (text: string): void => {
    turn.answer.stats = text;
    onChange();
  };
  const onProgress = (progress: Progress): void => {
    const { phase, detail } = meter.describe(progress);
    const isOver = progress.phase === 'load' && progress.loaded === progress.total;
    onStatus(isOver ? 'Reading…' : `${phase}… ${detail}`);
  };
  return { onStatus, onProgress };
}

async function stream(llm: LLM, { choice }: Model, request: Request): Promise<void> {
  const { earlier, turn, think, signal } = request;
  const { answer } = turn;
  const { onStatus, onProgress } = statusOf(request);
  const { system, temperature, maxTokens } = settings();
  const [plain, thinking = plain] = suggestionFor(choice?.source)?.sampling ?? [];
  const sampling = think ? thinking : plain;
  // A new picture is always sent, so that a model which cannot see it says so.
  const withPictures = choice?.takesPictures !== false || turn.question.pictures.length > 0;
  const messages = messagesOf([...earlier, turn], withPictures);
  onStatus(turn.question.pictures.length > 0 ? 'Looking at the picture…' : 'Reading…');
  const chunks = await llm.chat.completions.create(
    {
      messages: system ? [{ role: 'system', content: system }, ...messages] : messages,
      ...sampling,
      temperature: temperature ?? sampling?.temperature,
      max_tokens: maxTokens,
      reasoning_effort: think ? 'medium' : 'none',
      truncation: 'auto',
      stream: true,
    },
    {
      signal,
      onProgress,
      onPromptProgress({ loaded, total }) {
        onStatus(`Reading… ${count(loaded)} of ${plural(total, 'token')}`);
      },
    },
  );
  if (!withPictures && earlier.some(({ question }) => question.pictures.length > 0))
    answer.notes.push({ tone: 'plain', text: 'This model cannot see pictures, so it was shown only the text.' });
  let pieces = 0;
  let firstTime = 0;
  let last: ChatCompletionChunk | undefined;
  for await (last of chunks) {
    const { content = '', reasoning_content: reasoning = '' } = last.choices[0]?.delta ?? {};
    if (!content && !reasoning) continue;
    answer.reasoning += reasoning;
    answer.text += content;
    // An estimate until the last chunk, since a piece may hold several tokens.
    if (pieces++ === 0) firstTime = performance.now();
    const seconds = (performance.now() - firstTime) / 1000;
    onStatus(seconds > 0.25 ? `about ${figure((pieces - 1) / seconds)} tokens/s` : 'Writing…');
  }
  if (last) finish(answer, last, llm.info.context);
}

/** Never rejects, since a failure is told in the answer. Resolves to whether the answer came to its end. */
export async function writeAnswer(model: Model, request: Request): Promise<boolean> {
  const { turn, files, signal } = request;
  const { question, answer } = turn;
  const { onStatus, onProgress } = statusOf(request);
  let llm: LLM | undefined;
  try {
    onStatus('Starting…');
    if (files.length > 0 && question.text) answer.passages = await search(files, question.text, { signal, onStatus });
    llm = await model.ready({ signal, onProgress });
    await stream(llm, model, request).catch((error: unknown) => {
      // Only now does it show that the model has no projector.
      if (!llm || !lacksVision(error) || !model.choice?.takesPictures) throw error;
      model.choice.takesPictures = false;
      return stream(llm, model, request);
    });
    return true;
  } catch (error) {
    await model.recoverFrom(error);
    answer.stats = signal.aborted ? 'Stopped' : '';
    if (signal.aborted) return false;
    answer.isRefused = llm !== undefined && answer.text === '' && REFUSALS.includes(codeOf(error) ?? '');
    answer.notes.push({ tone: 'bad', text: explain(error) });
    return false;
  }
}
