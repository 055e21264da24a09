/** A request's tools, and the calls that earlier answers made, checked for shape and copied. The engine judges the rest. */

import type { ChatParams, Tool, ToolCall, ToolChoice } from '../openai.js';
import type { GenerateRequest } from '../protocol.js';
import { schemaSpec } from './formats.js';
import * as is from './validate.js';

function functionOf<Fields>(
  what: string,
  given: { type: string; function: Fields },
  more: Record<string, is.Rule> = {},
): Fields {
  is.expectType(what, given, ['function']);
  return is.complete(what, given, { type: is.text, function: is.record, ...more }).function;
}

function tool(given: Tool, index: number): Tool {
  const what = `tools[${String(index)}]`;
  const optional = { description: is.text, parameters: is.record, strict: is.flag };
  const fields = is.complete(`${what}.function`, functionOf(what, given), { name: is.text }, optional);
  if (fields.parameters) fields.parameters = schemaSpec(`${what}.function.parameters`, fields.parameters);
  return { type: 'function', function: fields };
}

function choice(given: ToolChoice): ToolChoice {
  if (typeof given === 'string') return given;
  const fields = is.complete('tool_choice.function', functionOf('tool_choice', given), { name: is.text });
  return { type: 'function', function: fields };
}

export function toolSettings(params: ChatParams): GenerateRequest {
  return {
    tools: (params.tools ?? []).map(tool),
    tool_choice: choice(params.tool_choice ?? 'auto'),
    parallel_tool_calls: params.parallel_tool_calls,
  };
}

export function toolCall(what: string, given: ToolCall): ToolCall {
  const rules = { name: is.text, arguments: is.text };
  const fields = is.complete(`${what}.function`, functionOf(what, given, { id: is.text }), rules);
  return { id: given.id, type: 'function', function: fields };
}
