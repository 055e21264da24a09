/** From the Prompt API's input to chat messages. */

import type { ContentPart, ToolCall } from '../openai.js';
import { notSupported } from './exceptions.js';
import { dictionary, isSequence, oneOf, required, text } from './idl.js';
import { copyPicture } from './pictures.js';
import { readCall, readResponse } from './tools.js';
import type { LanguageModelMessageType } from './types.js';

export const MESSAGE_TYPES = ['text', 'image', 'audio', 'tool-call', 'tool-response'] as const;
const ROLES = ['system', 'user', 'assistant'] as const;

export interface Message {
  readonly role: 'system' | 'user' | 'assistant' | 'tool';
  readonly content: string | readonly ContentPart[];
  readonly reasoning_content?: string;
  readonly tool_calls?: readonly ToolCall[];
  readonly tool_call_id?: string | undefined;
}

export interface Input {
  readonly messages: readonly Message[];
  /** The start of the answer. */
  readonly prefix: string | undefined;
}

type Expected = ReadonlySet<LanguageModelMessageType>;

export const NOTHING_SAID: Message = { role: 'user', content: '' };

export function partsOf({ content }: Message): readonly ContentPart[] {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}

/** Adjacent texts are joined with nothing between them, and text alone becomes a string. */
export function contentOf(parts: readonly ContentPart[]): Message['content'] {
  const joined: ContentPart[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if (last?.type !== 'text' || part.type !== 'text') joined.push(part);
    else joined[joined.length - 1] = { type: 'text', text: last.text + part.text };
  }
  const [first = { type: 'text', text: '' }] = joined;
  return joined.length <= 1 && first.type === 'text' ? first.text : joined;
}

/** One message with the content of both, a paragraph apart. */
export function merged(first: Message, second: Message): Message {
  const gap = first.content === '' || second.content === '' ? '' : '\n\n';
  return { ...second, content: contentOf([...partsOf(first), { type: 'text', text: gap }, ...partsOf(second)]) };
}

function checkType(type: LanguageModelMessageType, role: Message['role'], expected: Expected): void {
  if (type === 'tool-call' && role !== 'assistant') throw new TypeError("a tool-call must be the assistant's");
  if (type === 'tool-response' && role !== 'user') throw new TypeError("a tool-response must be the user's");
  if (type === 'audio') throw notSupported('audio is not supported');
  if (type === 'image' && role !== 'user') throw notSupported("only a user's message may hold an image");
  if (!expected.has(type)) throw notSupported(`the session was created without { type: '${type}' } in expectedInputs`);
}

async function picturePart(picture: ReturnType<typeof copyPicture>): Promise<ContentPart> {
  return { type: 'image_url', image_url: { url: await picture } };
}

/** Each tool's response becomes a message of its own. */
async function readContent(role: Message['role'], content: unknown, expected: Expected): Promise<Message[]> {
  if (!isSequence(content)) return [{ role, content: text(content) }];
  const parts: Promise<ContentPart>[] = [];
  const calls: ToolCall[] = [];
  const responses: Message[] = [];
  try {
    for (const item of content) {
      const part = dictionary('a part of a message', item);
      const type = oneOf("a part's type", part['type'], MESSAGE_TYPES);
      const value = required("a part's value", part['value']);
      checkType(type, role, expected);
      if (type === 'image') parts.push(picturePart(copyPicture(value)));
      else if (type === 'tool-call') calls.push(readCall(value));
      else if (type === 'tool-response') responses.push(readResponse(value));
      else if (typeof value === 'string') parts.push(Promise.resolve({ type: 'text', text: value }));
      else throw new TypeError('a part of type text must have a string as its value');
    }
  } finally {
    // A picture's failure must not go unhandled when a later part is refused.
    void Promise.allSettled(parts);
  }
  if (responses.length > 0 && parts.length === 0) return responses;
  const message = { role, content: contentOf(await Promise.all(parts)) };
  return [...responses, calls.length > 0 ? { ...message, tool_calls: calls } : message];
}

/** All of `input` is read before this returns, so the caller may change it afterwards. */
export async function readInput(input: unknown, expected: Expected): Promise<Input> {
  if (!isSequence(input)) return { messages: [{ role: 'user', content: text(input) }], prefix: undefined };
  const given = Array.from(input, (item, at) => {
    const { role, content, prefix } = dictionary('a message', item);
    const own = oneOf("a message's role", role, ROLES);
    if (own === 'system' && at > 0) throw new TypeError('a system message must be the first of its session');
    return { role: own, content: required("a message's content", content), isPrefix: Boolean(prefix) };
  });
  if (given.length === 0) return { messages: [NOTHING_SAID], prefix: undefined };
  if (given.some(({ role, isPrefix }, at) => isPrefix && (role !== 'assistant' || at < given.length - 1))) {
    throw new DOMException("only the last message can be a prefix, and it must be the assistant's", 'SyntaxError');
  }
  const messages = (await Promise.all(given.map(({ role, content }) => readContent(role, content, expected)))).flat();
  if (!given.at(-1)?.isPrefix) return { messages, prefix: undefined };
  const last = messages.pop();
  if (typeof last?.content !== 'string' || last.tool_calls) throw notSupported('a prefix can hold only text');
  return { messages, prefix: last.content };
}

/** Where no answer follows, a prefix is a message like any other. */
export function allMessages({ messages, prefix }: Input): readonly Message[] {
  return prefix === undefined ? messages : [...messages, { role: 'assistant', content: prefix }];
}

export function withInstruction(input: Input, instruction: string | undefined): Input {
  if (instruction === undefined) return input;
  const added: Message = { role: 'user', content: instruction };
  const last = input.messages.at(-1);
  if (last?.role !== 'user') return { ...input, messages: [...input.messages, added] };
  return { ...input, messages: [...input.messages.slice(0, -1), merged(last, added)] };
}
