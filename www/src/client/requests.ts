/** From OpenAI's requests to the engine's. */

import { WeftError } from '../errors.js';
import type { ChatMessage, ChatParams, CompletionParams, ContentPart, SamplingParams } from '../openai.js';
import type { GenerateRequest, MessageSpec } from '../protocol.js';
import { picture, pictureSpec, rowSpecs, rows } from './rows.js';
import * as is from './validate.js';

const MAX_TOP_LOGPROBS = 20;

const isBias = ([token, bias]: [string, unknown]): boolean =>
  /^\d{1,9}$/.test(token) && (Number.isFinite(bias) || bias === -Infinity);

const SAMPLING = {
  model: is.text,
  max_tokens: is.integer(0),
  temperature: is.finite,
  top_p: is.finite,
  top_k: is.integer(0),
  min_p: is.finite,
  repetition_penalty: is.finite,
  presence_penalty: is.finite,
  frequency_penalty: is.finite,
  logit_bias: ['numbers by token id', (value) => is.isRecord(value) && Object.entries(value).every(isBias)],
  seed: is.integer(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
  stop: is.either(is.text, is.listOf(is.text)),
  n: is.integer(1),
  stream: is.flag,
  stream_options: is.record,
} satisfies Record<keyof SamplingParams, is.Rule>;

const CHAT = {
  ...SAMPLING,
  messages: is.listOf(is.record),
  max_completion_tokens: is.integer(0),
  logprobs: is.flag,
  top_logprobs: is.integer(0, MAX_TOP_LOGPROBS),
  chat_template_kwargs: is.record,
} satisfies Record<keyof ChatParams, is.Rule>;

const COMPLETION = {
  ...SAMPLING,
  prompt: is.either(is.text, rows),
  logprobs: is.integer(0, MAX_TOP_LOGPROBS),
} satisfies Record<keyof CompletionParams, is.Rule>;

function sampling(params: SamplingParams): GenerateRequest {
  if (((params.n as number | undefined) ?? 1) !== 1)
    throw new WeftError('unsupported', 'n other than 1 is not supported');
  is.checked('stream_options', params.stream_options ?? {}, { include_usage: is.flag });
  if (params.stream_options && !params.stream)
    throw new WeftError('invalid_input', 'stream_options needs stream: true');
  // JSON has no infinity.
  const biases = Object.entries(params.logit_bias ?? {}).map(([token, bias]) => [token, Math.max(bias, -100)] as const);
  const plain = Object.entries(params).filter(([name, value]) => name in SAMPLING && typeof value === 'number');
  return { ...Object.fromEntries(plain), stop: [params.stop ?? []].flat(), logit_bias: Object.fromEntries(biases) };
}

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

function message(given: ChatMessage, base: string | undefined): MessageSpec {
  const rules = { role: is.text, content: is.either(is.text, is.listOf(is.record)) };
  const { role, content } = is.checked('a message', given, rules);
  is.expect("a message's role", role, rules.role);
  is.expect("a message's content", content, rules.content);
  if (!['system', 'developer', 'user', 'assistant', 'tool'].includes(role)) {
    throw new WeftError('unsupported', `the role ${JSON.stringify(role)} is not supported`);
  }
  const parts = typeof content === 'string' ? [content] : content.map((item) => part(item, base));
  if (parts.every((item) => typeof item === 'string'))
    return { role: role === 'developer' ? 'system' : role, content: parts.join('') };
  if (role !== 'user') throw new WeftError('unsupported', "only a user's message may hold an image");
  return { role, content: parts };
}

export function chatRequest(given: ChatParams, base: string | undefined): GenerateRequest {
  const params = is.checked('a chat request', given, CHAT);
  is.expect('messages', params.messages, CHAT.messages);
  if (params.top_logprobs !== undefined && !params.logprobs) {
    throw new WeftError('invalid_input', 'top_logprobs needs logprobs: true');
  }
  const limits = [params.max_tokens, params.max_completion_tokens].filter((limit) => typeof limit === 'number');
  if (params.chat_template_kwargs && 'messages' in params.chat_template_kwargs) {
    throw new WeftError('invalid_input', 'chat_template_kwargs cannot replace messages');
  }
  let variables: unknown;
  try {
    variables = JSON.parse(JSON.stringify(params.chat_template_kwargs ?? {}));
  } catch (cause) {
    throw new WeftError('invalid_input', 'chat_template_kwargs must be plain JSON', { cause });
  }
  return {
    ...sampling(params),
    messages: params.messages.map((item) => message(item, base)),
    max_tokens: limits.length > 0 ? Math.min(...limits) : null,
    top_logprobs: params.logprobs ? (params.top_logprobs ?? 0) : null,
    variables,
  };
}

export function completionRequest(given: CompletionParams, base: string | undefined): GenerateRequest {
  const params = is.checked('a completion request', given, COMPLETION);
  is.expect('prompt', params.prompt, COMPLETION.prompt);
  const prompt = typeof params.prompt === 'string' ? params.prompt : rowSpecs(params.prompt, base);
  return { ...sampling(params), prompt, top_logprobs: params.logprobs ?? null };
}
