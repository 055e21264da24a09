/** What a session remembers. It never changes, so a clone can share it and a failed prompt leaves no trace. */

import type { Message } from './messages.js';

type Messages = readonly Message[];

export class History {
  /** The initial prompts or the system message, which an overflow never removes. */
  readonly #pinned: Messages;
  /** Each is a prompt with its answer, or what one `append` added. */
  readonly #turns: readonly Messages[];

  constructor(pinned: Messages, turns: readonly Messages[] = []) {
    this.#pinned = pinned;
    this.#turns = turns;
  }

  get messages(): Messages {
    return [...this.#pinned, ...this.#turns.flat()];
  }

  with(added: Messages): History {
    const [first, ...rest] = added;
    if (first?.role === 'system') return new History([first], rest.length > 0 ? [rest] : []);
    // A tool's result cannot outlive its call, so they make one turn.
    const start = this.#firstNeededBy(added);
    return new History(this.#pinned, [...this.#turns.slice(0, start), [...this.#turns.slice(start).flat(), ...added]]);
  }

  /** Nothing, if no turn can go before `next` is added. */
  withoutOldest(next: Messages): History | undefined {
    return this.#firstNeededBy(next) > 0 ? new History(this.#pinned, this.#turns.slice(1)) : undefined;
  }

  /** The first turn with a call that `messages` answer, or else the count of turns. */
  #firstNeededBy(messages: Messages): number {
    const turnOf = (id: string | undefined): number =>
      this.#turns.findLastIndex((turn) => turn.some(({ tool_calls }) => tool_calls?.some((call) => call.id === id)));
    const needed = messages.map(({ tool_call_id }) => turnOf(tool_call_id)).filter((at) => at >= 0);
    return Math.min(this.#turns.length, ...needed);
  }
}
