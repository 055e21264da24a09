/** A request's tools, and the calls that earlier answers made, checked and copied. */

import { WeftError } from '../errors.js';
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
  // Arguments always follow their schema, and templates would show this to the model.
  delete fields.strict;
  if (fields.parameters) fields.parameters = schemaSpec(`${what}.function.parameters`, fields.parameters);
  return { type: 'function', function: fields };
}

function choice(given: ToolChoice, names: string[]): ToolChoice {
  if (given === 'required' && names.length === 0)
    throw new WeftError('invalid_input', 'tool_choice: "required" needs tools');
  if (typeof given === 'string') return given;
  const { name } = is.complete('tool_choice.function', functionOf('tool_choice', given), { name: is.text });
  if (!names.includes(name))
    throw new WeftError('invalid_input', `tool_choice names ${JSON.stringify(name)}, which is not among the tools`);
  return { type: 'function', function: { name } };
}

export function toolSettings(params: ChatParams): GenerateRequest {
  const tools = (params.tools ?? []).map(tool);
  const names = tools.map(({ function: { name } }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  if (repeated !== undefined) throw new WeftError('invalid_input', `two tools are named ${JSON.stringify(repeated)}`);
  const chosen = choice(params.tool_choice ?? 'auto', names);
  // An empty list is plain chat, which needs no grammar.
  if (tools.length === 0) return {};
  return { tools, tool_choice: chosen, parallel_tool_calls: params.parallel_tool_calls ?? true };
}

/** An answer that ended with `length` may hold arguments that are not. */
export function isJsonObject(text: unknown): boolean {
  try {
    return typeof text === 'string' && is.isRecord(JSON.parse(text));
  } catch {
    return false;
  }
}

export function toolCall(what: string, given: ToolCall): ToolCall {
  const rules = { name: is.text, arguments: ['a string that holds a JSON object', isJsonObject] } as const;
  const fields = is.complete(`${what}.function`, functionOf(what, given, { id: is.text }), rules);
  return { id: given.id, type: 'function', function: fields };
}
