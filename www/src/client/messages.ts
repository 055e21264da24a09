/** A chat's messages, checked and copied into forms that can cross to a worker. */

import { WeftError } from '../errors.js';
import type { AssistantMessage, ChatMessage, ContentPart, ToolMessage } from '../openai.js';
import type { MessageSpec } from '../protocol.js';
import { picture, pictureSpec } from './rows.js';
import { toolCall } from './tools.js';
import * as is from './validate.js';

const COMMON = { role: is.text, content: is.either(is.text, is.listOf(is.record)) };

const BY_ROLE = new Map<unknown, Record<string, is.Rule>>([
  ['system', COMMON],
  ['developer', COMMON],
  ['user', COMMON],
  ['assistant', { ...COMMON, reasoning_content: is.text, tool_calls: is.listOf(is.record) }],
  ['tool', { ...COMMON, tool_call_id: is.text, name: is.text }],
]);

type Fields = Omit<AssistantMessage, 'role'> & Omit<ToolMessage, 'role' | 'content'> & Pick<ChatMessage, 'role'>;

function part(given: ContentPart, base: string | undefined): MessageSpec['content'][number] {
  if (!['text', 'image_url'].includes(given.type))
    throw new WeftError('unsupported', `content of type ${given.type} is not supported`);
  if (given.type === 'text') {
    is.expect('text', is.checked('a part of a message', given, { type: is.text, text: is.text }).text, is.text);
    return given.text;
  }
  is.checked('a part of a message', given, { type: is.text, image_url: is.record });
  const { url, detail = 'auto' } = is.checked('image_url', given.image_url, { url: picture, detail: is.text });
  if (!['auto', 'high'].includes(detail))
    throw new WeftError('unsupported', `detail: ${detail} is not supported; the load option imagePixels sets the size`);
  return { image: pictureSpec(url, base) };
}

function contentOf({ role, content }: Fields, base: string | undefined): MessageSpec['content'] {
  const parts = typeof content === 'string' ? [content] : (content ?? []).map((item) => part(item, base));
  if (parts.every((item) => typeof item === 'string')) return parts.join('');
  if (role !== 'user') throw new WeftError('unsupported', "only a user's message may hold an image");
  return parts;
}

export function messageSpecs(messages: readonly ChatMessage[], base: string | undefined): MessageSpec[] {
  /** The tool of each call so far, by id. Some templates name it beside the result. */
  const called = new Map<string, string>();
  return messages.map((given, index) => {
    const what = `messages[${String(index)}]`;
    is.expect(`${what}.role`, given.role, COMMON.role);
    const rules = BY_ROLE.get(given.role);
    if (!rules) throw new WeftError('unsupported', `the role ${JSON.stringify(given.role)} is not supported`);
    const fields: Fields = is.checked(`a message of the role ${given.role}`, given, rules);
    const { role, reasoning_content: reasoning, tool_call_id: id } = fields;

    const calls = (fields.tool_calls ?? []).map((call, at) => toolCall(`${what}.tool_calls[${String(at)}]`, call));
    for (const call of calls) called.set(call.id, call.function.name);
    if (calls.length === 0) is.expect(`${what}.content`, fields.content, COMMON.content);
    if (id !== undefined && !called.has(id)) {
      const cause = `${what}.tool_call_id is ${JSON.stringify(id)}, and no earlier message has a tool call with that id`;
      throw new WeftError('invalid_input', cause);
    }
    return {
      role: role === 'developer' ? 'system' : role,
      content: contentOf(fields, base),
      reasoning_content: reasoning ?? undefined,
      tool_calls: calls.length > 0 ? calls : undefined,
      tool_call_id: id,
      name: fields.name ?? (id === undefined ? undefined : called.get(id)),
    };
  });
}
