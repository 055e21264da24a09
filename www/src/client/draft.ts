/** A run of an answer's pieces, joined: one chunk's worth, or the whole answer. */

import type { TokenLogprob } from '../openai.js';
import type { Piece } from '../protocol.js';

export interface DraftCall {
  /** Absent if the call began before this run. */
  name?: string;
  arguments: string;
}

export class Draft {
  text = '';
  reasoning = '';
  /** By each call's index in the answer. */
  readonly calls = new Map<number, DraftCall>();
  readonly logprobs: TokenLogprob[] = [];

  add(piece: Piece): this {
    if ('text' in piece) this.text += piece.text;
    if ('reasoning' in piece) this.reasoning += piece.reasoning;
    if ('call' in piece) {
      const call = this.calls.get(piece.call) ?? { arguments: '' };
      if ('name' in piece) call.name = piece.name;
      else call.arguments += piece.arguments;
      this.calls.set(piece.call, call);
    }
    for (const token of piece.logprobs ?? []) this.logprobs.push(token);
    return this;
  }
}
