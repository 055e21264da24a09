/** From the SDK's call to a chat request. */

import type {
  LanguageModelV3CallOptions,
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3ToolResultOutput,
  SharedV3Warning,
} from '@ai-sdk/provider';
import { isRecord } from '../client/validate.js';
import { WeftError } from '../errors.js';
import type { ChatMessage, ChatParams, ContentPart, JsonSchema, ResponseFormat, Tool, ToolCall } from '../openai.js';

type AssistantParts = Extract<LanguageModelV3Message, { role: 'assistant' }>['content'];

function file({ mediaType, data }: LanguageModelV3FilePart): ContentPart {
  if (mediaType.startsWith('audio/') && !(data instanceof URL)) return { type: 'input_audio', input_audio: { data } };
  if (!mediaType.startsWith('image/'))
    throw new WeftError('unsupported', `a file of type ${mediaType} is not supported, only images and audio`);
  if (data instanceof URL) return { type: 'image_url', image_url: { url: data } };
  const url = typeof data === 'string' ? `data:${mediaType};base64,${data}` : new Blob([new Uint8Array(data)]);
  return { type: 'image_url', image_url: { url } };
}

function resultText(output: LanguageModelV3ToolResultOutput): string {
  switch (output.type) {
    case 'text':
    case 'error-text':
      return output.value;
    case 'json':
    case 'error-json':
      return JSON.stringify(output.value);
    case 'execution-denied':
      return output.reason ?? 'The user did not allow this call.';
    case 'content':
      return output.value
        .map((part) => {
          if (part.type === 'text') return part.text;
          throw new WeftError('unsupported', `a tool's result may hold only text, not ${part.type}`);
        })
        .join('\n');
  }
}

function assistant(parts: AssistantParts): ChatMessage {
  let content = '';
  let reasoning = '';
  const calls: ToolCall[] = [];
  for (const part of parts) {
    if (part.type === 'text') content += part.text;
    else if (part.type === 'reasoning') reasoning += part.text;
    else if (part.type === 'tool-call') {
      // The SDK keeps the input of a call that it could not parse as a string.
      const input = JSON.stringify(isRecord(part.input) ? part.input : {});
      calls.push({ id: part.toolCallId, type: 'function', function: { name: part.toolName, arguments: input } });
    } else throw new WeftError('unsupported', `a part of type ${part.type} is not supported in an assistant's message`);
  }
  return { role: 'assistant', content, reasoning_content: reasoning || undefined, tool_calls: calls };
}

function messages(message: LanguageModelV3Message): ChatMessage[] {
  switch (message.role) {
    case 'system':
      return [{ role: 'system', content: message.content }];
    case 'user': {
      const parts = message.content.map((part) =>
        part.type === 'text' ? ({ type: 'text', text: part.text } as const) : file(part),
      );
      return [{ role: 'user', content: parts }];
    }
    case 'assistant':
      return [assistant(message.content)];
    case 'tool':
      // Approvals are between the SDK and its user.
      return message.content
        .filter((part) => part.type === 'tool-result')
        .map(({ toolCallId, output }) => ({ role: 'tool', tool_call_id: toolCallId, content: resultText(output) }));
  }
}

function format({ responseFormat: given }: LanguageModelV3CallOptions): ResponseFormat | undefined {
  if (given?.type !== 'json') return undefined;
  if (!given.schema) return { type: 'json_object' };
  return { type: 'json_schema', json_schema: { schema: given.schema as JsonSchema } };
}

/** The SDK has this option from version 7 on. */
function reasoningEffort(options: object): ChatParams['reasoning_effort'] {
  const { reasoning } = options as { reasoning?: ChatParams['reasoning_effort'] | 'provider-default' };
  return reasoning === 'provider-default' ? undefined : reasoning;
}

export function toRequest(options: LanguageModelV3CallOptions): { params: ChatParams; warnings: SharedV3Warning[] } {
  const tools: Tool[] = [];
  const warnings: SharedV3Warning[] = [];
  for (const tool of options.tools ?? []) {
    if (tool.type === 'function') {
      const { name, description, inputSchema, strict } = tool;
      tools.push({ type: 'function', function: { name, description, parameters: inputSchema as JsonSchema, strict } });
    } else warnings.push({ type: 'unsupported', feature: `the provider's tool ${tool.id}` });
  }
  const choice = options.toolChoice;
  const params: ChatParams = {
    max_tokens: options.maxOutputTokens,
    temperature: options.temperature,
    top_p: options.topP,
    top_k: options.topK,
    presence_penalty: options.presencePenalty,
    frequency_penalty: options.frequencyPenalty,
    seed: options.seed,
    stop: options.stopSequences,
    response_format: format(options),
    reasoning_effort: reasoningEffort(options),
    tools,
    tool_choice: choice?.type === 'tool' ? { type: 'function', function: { name: choice.toolName } } : choice?.type,
    // The request's own checks refuse what does not belong here.
    ...options.providerOptions?.['weft'],
    messages: options.prompt.flatMap(messages),
  };
  return { params, warnings };
}
