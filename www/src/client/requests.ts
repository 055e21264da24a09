/** From OpenAI's requests to the engine's. */

import { WeftError } from '../errors.js';
import type { ChatParams, CompletionParams, SamplingParams } from '../openai.js';
import type { GenerateRequest } from '../protocol.js';
import { formatSpec } from './formats.js';
import { messageSpecs } from './messages.js';
import { rowSpecs, rows } from './rows.js';
import { toolSettings } from './tools.js';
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
  response_format: is.record,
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
  tools: is.listOf(is.record),
  tool_choice: is.either(is.oneOf('auto', 'none', 'required'), is.record),
  parallel_tool_calls: is.flag,
  reasoning_effort: is.oneOf('none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'),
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
  return {
    ...Object.fromEntries(plain),
    stop: [params.stop ?? []].flat(),
    logit_bias: Object.fromEntries(biases),
    format: params.response_format ? formatSpec(params.response_format) : undefined,
  };
}

/** The switch is the template's variable `enable_thinking`, so the two must not disagree. */
function reasoning({ reasoning_effort: effort, chat_template_kwargs: variables }: ChatParams): boolean | undefined {
  if (!effort) return undefined;
  const isOn = effort !== 'none';
  if ((variables?.['enable_thinking'] ?? isOn) !== isOn)
    throw new WeftError(
      'invalid_input',
      `reasoning_effort: "${effort}" contradicts chat_template_kwargs.enable_thinking`,
    );
  return isOn;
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
    ...toolSettings(params),
    messages: messageSpecs(params.messages, base),
    reasoning: reasoning(params),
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
