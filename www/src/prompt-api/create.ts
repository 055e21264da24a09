/** Whether a session can be had, and the steps up to its first state. */

import type { LLM, ProbeReport } from '../types.js';
import { Chat } from './chat.js';
import { type State, checkFits } from './conversation.js';
import type { ProgressReporter } from './events.js';
import { WHILE_ANSWERING, WHILE_LOADING, notSupported, toDomException } from './exceptions.js';
import { History } from './history.js';
import type { Message } from './messages.js';
import type { Needs, Settings } from './options.js';
import type { SharedModel } from './shared-model.js';
import type { Availability } from './types.js';

export interface Start {
  settings: Settings;
  state: State;
  window: number;
}

function typeObjection({ inputs, outputs }: Needs): string | undefined {
  if (inputs.has('audio')) return 'audio is not supported';
  const output = [...outputs].find((type) => type !== 'text' && type !== 'tool-call');
  return output && `the model cannot answer with ${output}`;
}

function modelObjection({ inputs }: Needs, { model, shouldRun, reasons }: ProbeReport): string | undefined {
  if (!shouldRun || !model?.chats) return reasons.join('; ');
  return inputs.has('image') && !model.takesPictures ? 'the model does not take pictures' : undefined;
}

export async function availability(shared: SharedModel, needs: Needs): Promise<Availability> {
  if (typeObjection(needs) !== undefined) return 'unavailable';
  const report = await shared.report().catch((cause: unknown) => {
    throw toDomException(cause, {}, 'UnknownError');
  });
  if (modelObjection(needs, report) !== undefined) return 'unavailable';
  if (shared.state === 'loaded' || report.model?.downloadBytes === 0) return 'available';
  return shared.state === 'loading' ? 'downloading' : 'downloadable';
}

/** A first picture fetches the projector, so a model that lacks one fails here and not in a prompt. */
async function loadProjector(llm: LLM, signal: AbortSignal): Promise<void> {
  const url = { width: 1, height: 1, data: new Uint8Array(4) };
  const content = [{ type: 'image_url', image_url: { url } }] as const;
  await llm.countTokens({ messages: [{ role: 'user', content }] }, { signal });
}

async function firstState(chat: Chat, { tools }: Settings, messages: readonly Message[]): Promise<State> {
  const history = new History(messages);
  if (messages.length + tools.length === 0) return { history, usage: 0 };
  const request = await chat.holding(messages);
  checkFits(request, chat.window);
  await chat.compute(request);
  return { history, usage: request.tokens };
}

/** The caller holds `shared`. */
export async function start(
  shared: SharedModel,
  settings: Settings,
  messages: readonly Message[],
  progress: ProgressReporter,
  signal: AbortSignal,
): Promise<Start> {
  let names = WHILE_LOADING;
  try {
    const objection = typeObjection(settings) ?? modelObjection(settings, await shared.report());
    if (objection !== undefined) throw notSupported(objection);
    progress.report(0);
    signal.throwIfAborted();
    return await shared.use(async (llm) => {
      names = WHILE_ANSWERING;
      if (settings.inputs.has('image')) await loadProjector(llm, signal);
      await progress.finish();
      const chat = new Chat(llm, settings, signal);
      return { settings, state: await firstState(chat, settings, messages), window: chat.window };
    }, progress.report);
  } catch (cause) {
    throw toDomException(cause, names, 'OperationError');
  }
}
