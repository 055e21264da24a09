/** The order of a session's calls, and its end. */

import { abortable } from './abort.js';
import { Chat } from './chat.js';
import { type Answer, Conversation } from './conversation.js';
import type { Start } from './create.js';
import { WHILE_ANSWERING, toDomException } from './exceptions.js';
import { type Input, readInput, withInstruction } from './messages.js';
import type { PromptOptions, Settings } from './options.js';
import type { SharedModel } from './shared-model.js';

type Signals = readonly (AbortSignal | undefined)[];

/** Pages often drop a session without destroying it. */
const forgotten = /* @__PURE__ */ new FinalizationRegistry<() => void>((release) => {
  release();
});

export class Session {
  readonly settings: Settings;
  readonly window: number;
  readonly #shared: SharedModel;
  readonly #conversation: Conversation;
  readonly #destruction = new AbortController();
  readonly #release: () => void;
  /** It resolves once every call so far has ended. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(shared: SharedModel, { settings, state, window }: Start, onOverflow: () => void) {
    this.settings = settings;
    this.window = window;
    this.#shared = shared;
    this.#conversation = new Conversation(state, onOverflow);
    this.#release = shared.hold();
    forgotten.register(this, this.#release);
  }

  get usage(): number {
    return this.#conversation.state.usage;
  }

  get destroyed(): AbortSignal {
    return this.#destruction.signal;
  }

  destroy(reason: unknown): void {
    this.#destruction.abort(reason);
    this.#release();
  }

  answer(
    given: unknown,
    options: PromptOptions,
    onText: (text: string) => void,
    cancel?: AbortSignal,
  ): Promise<Answer> {
    return this.#inTurn([options.signal, cancel], async (signal, turn) => {
      const input = await this.#read(given, options);
      await turn;
      const answer = (chat: Chat): Promise<Answer> =>
        this.#conversation.answer(chat, input, options.constraint, onText);
      return this.#withChat(signal, answer, options);
    });
  }

  append(given: unknown, own: AbortSignal | undefined): Promise<void> {
    return this.#inTurn([own], async (signal, turn) => {
      const input = await this.#read(given);
      await turn;
      await this.#withChat(signal, (chat) => this.#conversation.append(chat, input));
    });
  }

  /** It changes nothing, so it waits for no other call. */
  measure(given: unknown, options: PromptOptions): Promise<number> {
    return abortable([this.destroyed, options.signal], async (signal) => {
      const input = await this.#read(given, options);
      return this.#withChat(signal, (chat) => this.#conversation.measure(chat, input));
    });
  }

  /** What a clone starts from, once the calls before this one have ended. */
  snapshot(own: AbortSignal | undefined): Promise<Start> {
    return this.#inTurn([own], async (_, turn) => {
      await turn;
      return { settings: this.settings, state: this.#conversation.state, window: this.window };
    });
  }

  async #read(given: unknown, options?: PromptOptions): Promise<Input> {
    return withInstruction(await readInput(given, this.settings.inputs), options?.instruction);
  }

  /** `work` starts at once, so that it can copy its input. It must await `turn` before it uses the conversation. */
  #inTurn<T>(signals: Signals, work: (signal: AbortSignal, turn: Promise<unknown>) => Promise<T>): Promise<T> {
    const turn = this.#queue;
    const result = abortable([this.destroyed, ...signals], (signal) => work(signal, turn));
    this.#queue = Promise.allSettled([turn, result]).then(() => null);
    // The queue has handled `result`, and a rejection that the page ignores should still be reported.
    return result.then((value) => value);
  }

  async #withChat<T>(signal: AbortSignal, work: (chat: Chat) => Promise<T>, options?: PromptOptions): Promise<T> {
    // A destroyed session holds no model, and must not load one.
    signal.throwIfAborted();
    const settings = { ...this.settings, thinkingEffort: options?.thinkingEffort ?? this.settings.thinkingEffort };
    try {
      return await this.#shared.use((llm) => work(new Chat(llm, settings, signal)));
    } catch (cause) {
      throw toDomException(cause, WHILE_ANSWERING, 'UnknownError');
    }
  }
}
