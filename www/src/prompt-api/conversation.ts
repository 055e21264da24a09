/** Adds to a session's history, and keeps it within the context. */

import type { ToolCall } from '../openai.js';
import type { Chat, Request } from './chat.js';
import type { Constraint } from './constraint.js';
import { quotaExceeded } from './exceptions.js';
import type { History } from './history.js';
import { type Input, type Message, allMessages } from './messages.js';

/** An overflow costs computing every later turn again, so it frees enough for the next ones too. */
const SHARE_AFTER_OVERFLOW = 0.75;

/** Makes the request that follows this history. */
type Ask = (before: readonly Message[]) => Promise<Request>;

export interface State {
  readonly history: History;
  readonly usage: number;
}

export interface Answer {
  text: string;
  calls: ToolCall[];
}

export function checkFits({ tokens }: Request, window: number): void {
  if (tokens < window) return;
  const message = `the input needs ${String(tokens)} tokens and one to answer, and the context holds ${String(window)}`;
  throw quotaExceeded(message, Math.max(tokens, window + 1), window);
}

/** One call at a time may change it. */
export class Conversation {
  #state: State;
  readonly #onOverflow: () => void;

  constructor(state: State, onOverflow: () => void) {
    this.#state = state;
    this.#onOverflow = onOverflow;
  }

  get state(): State {
    return this.#state;
  }

  /** By how much the usage would grow. */
  async measure(chat: Chat, input: Input): Promise<number> {
    const added = allMessages(input);
    // A second system message could never be added, so it is measured as the start of a session.
    const before = added[0]?.role === 'system' ? [] : this.#state.history.messages;
    return Math.max((await chat.usage([...before, ...added])) - (await chat.usage(before)), 0);
  }

  async append(chat: Chat, input: Input): Promise<void> {
    const added = allMessages(input);
    this.#checkSystem(added);
    const request = await this.#fit(chat, added, (before) => chat.holding([...before, ...added]));
    await chat.compute(request);
    chat.signal.throwIfAborted();
    this.#state = { history: this.#state.history.with(added), usage: request.tokens };
  }

  async answer(
    chat: Chat,
    input: Input,
    constraint: Constraint | undefined,
    onText: (text: string) => void,
  ): Promise<Answer> {
    const { messages, prefix: given = '' } = input;
    const prefix = constraint?.normalize(given) ?? given;
    this.#checkSystem(messages);
    let text = '';
    const ask: Ask = (before) =>
      chat.asking({ messages: [...before, ...messages], prefix: prefix + text || undefined });
    let written = await chat.write(await this.#fit(chat, messages, ask), constraint?.format, onText);
    text += written.text;
    while (written.finish === 'length') {
      if (!this.#state.history.withoutOldest(messages)) {
        throw quotaExceeded('the answer was cut short, since it filled the context', chat.window + 1, chat.window);
      }
      written = await chat.write(await this.#evict(chat, messages, ask), constraint?.format, onText);
      text += written.text;
    }

    const { calls, reasoning } = written;
    const content = prefix + text;
    if (calls.length === 0 && constraint?.accepts(content) === false) {
      throw new DOMException('the answer does not match the responseConstraint', 'SyntaxError');
    }
    const answer: Message = {
      role: 'assistant',
      content,
      ...(reasoning ? { reasoning_content: reasoning } : {}),
      ...(calls.length > 0 ? { tool_calls: calls } : {}),
    };
    await this.#commit(chat, this.#state.history.with([...messages, answer]));
    return { text, calls };
  }

  #checkSystem([first]: readonly Message[]): void {
    if (first?.role === 'system' && this.#state.history.messages.length > 0) {
      throw new TypeError('a system message must be the first of its session');
    }
  }

  async #fit(chat: Chat, added: readonly Message[], ask: Ask): Promise<Request> {
    const request = await ask(this.#state.history.messages);
    if (request.tokens < chat.window) return request;
    return this.#evict(chat, added, ask);
  }

  /** Removes the oldest turns. If the request cannot fit even so, it throws and removes none. */
  async #evict(chat: Chat, added: readonly Message[], ask: Ask): Promise<Request> {
    let { history } = this.#state;
    let request: Request;
    do {
      history = history.withoutOldest(added) ?? history;
      request = await ask(history.messages);
    } while (request.tokens > SHARE_AFTER_OVERFLOW * chat.window && history.withoutOldest(added));
    checkFits(request, chat.window);
    await this.#commit(chat, history);
    this.#onOverflow();
    return request;
  }

  async #commit(chat: Chat, history: History): Promise<void> {
    // An answer may end so late that the tokens which close its turn do not fit.
    const usage = Math.min(await chat.usage(history.messages), chat.window);
    chat.signal.throwIfAborted();
    this.#state = { history, usage };
  }
}
