/** A session's requests to the model, for the length of one call. */

import type { ChatParams, FinishReason, ResponseFormat, ToolCall, ToolCallDelta } from '../openai.js';
import type { LLM } from '../types.js';
import { hasCode, toDomException } from './exceptions.js';
import { type Input, type Message, NOTHING_SAID, allMessages, merged } from './messages.js';
import type { Settings } from './options.js';

export interface Request {
  params: ChatParams;
  tokens: number;
}

export interface Written {
  text: string;
  reasoning: string;
  calls: ToolCall[];
  finish: FinishReason | null;
}

function alternating(messages: readonly Message[]): Message[] {
  const result: Message[] = [];
  for (const message of messages) {
    const last = result.at(-1);
    const repeatsRole = last?.role === message.role && message.role !== 'tool' && !last.tool_calls;
    if (repeatsRole) result[result.length - 1] = merged(last, message);
    else result.push(message);
  }
  return result;
}

function addDelta(calls: ToolCall[], { index, id = '', function: called }: ToolCallDelta): void {
  const call = (calls[index] ??= { id, type: 'function', function: { name: called.name ?? '', arguments: '' } });
  call.function.arguments += called.arguments;
}

export class Chat {
  readonly #llm: LLM;
  readonly #settings: Settings;
  readonly signal: AbortSignal;

  constructor(llm: LLM, settings: Settings, signal: AbortSignal) {
    this.#llm = llm;
    this.#settings = settings;
    this.signal = signal;
  }

  get window(): number {
    return this.#llm.info.context;
  }

  /** The request for the answer to these messages. */
  async asking({ messages, prefix }: Input): Promise<Request> {
    // Some templates refuse a chat in which the user says nothing.
    const asked = messages.every(({ role }) => role === 'system') ? [...messages, NOTHING_SAID] : messages;
    try {
      return await this.#counted({ messages: asked, prefix });
    } catch (cause) {
      // Others insist that roles alternate, which they do not after an `append`.
      const fewer = alternating(asked);
      if (!hasCode(cause, 'template') || fewer.length === asked.length) throw cause;
      return this.#counted({ messages: fewer, prefix });
    }
  }

  /** A request that starts as the next prompt will. A template may write a message differently once another follows. */
  holding(messages: readonly Message[]): Promise<Request> {
    const last = messages.at(-1);
    const isUsingTools = last?.role === 'tool' || last?.tool_calls !== undefined;
    return this.asking({ messages: isUsingTools ? messages : [...messages, NOTHING_SAID], prefix: undefined });
  }

  async usage(messages: readonly Message[]): Promise<number> {
    return messages.length + this.#settings.tools.length === 0 ? 0 : (await this.holding(messages)).tokens;
  }

  /** Later requests fork the state that this leaves. With `max_tokens: 0` nothing would be computed. */
  async compute({ params }: Request): Promise<void> {
    await this.#llm.chat.completions.create({ ...params, max_tokens: 1 }, { signal: this.signal });
  }

  async write(
    { params }: Request,
    format: ResponseFormat | undefined,
    onText: (text: string) => void,
  ): Promise<Written> {
    const request = { ...params, response_format: format, stream: true } as const;
    const written: Written = { text: '', reasoning: '', calls: [], finish: null };
    // The end of the context can cut a character in two, and the answer may go on from before it.
    let held = '';
    for await (const { choices } of await this.#llm.chat.completions.create(request, { signal: this.signal })) {
      const { content = '', reasoning_content = '', tool_calls = [] } = choices[0]?.delta ?? {};
      written.finish ??= choices[0]?.finish_reason ?? null;
      written.reasoning += reasoning_content;
      for (const delta of tool_calls) addDelta(written.calls, delta);
      const pending = held + content;
      held = pending.endsWith('\uFFFD') && (written.finish ?? 'length') === 'length' ? '\uFFFD' : '';
      const text = pending.slice(0, pending.length - held.length);
      written.text += text;
      if (text) onText(text);
    }
    return written;
  }

  async #counted(input: Input): Promise<Request> {
    const { temperature, topK, tools, thinkingEffort } = this.#settings;
    const params: ChatParams = {
      messages: allMessages(input),
      continue_final_message: input.prefix !== undefined,
      temperature,
      top_k: topK,
      reasoning_effort: thinkingEffort,
      tools: tools.length > 0 ? tools : undefined,
    };
    try {
      return { params, tokens: await this.#llm.countTokens(params, { signal: this.signal }) };
    } catch (cause) {
      // The package has no code of its own for a picture that cannot be decoded.
      const isPicture = hasCode(cause, 'invalid_input', 'unsupported') && /\bimages?\b/.test(cause.message);
      throw isPicture ? toDomException(cause, {}, 'EncodingError') : cause;
    }
  }
}
