/** Tools, their calls and their results, between the Prompt API's shapes and OpenAI's. */

import { messageOf } from '../errors.js';
import type { JsonSchema, Tool, ToolCall, ToolMessage } from '../openai.js';
import { notSupported } from './exceptions.js';
import { type Dictionary, dictionary, isObject, kindOf, oneOf, required, sequence, text } from './idl.js';

class ToolEvent {
  readonly callId: string;
  readonly name: string;

  constructor(init: Dictionary | undefined) {
    this.callId = text(required('callId', init?.['callId']));
    this.name = text(required('name', init?.['name']));
  }
}

export class LanguageModelToolCall extends ToolEvent {
  readonly arguments: object;

  constructor(init: Dictionary) {
    super(init);
    this.arguments = dictionary('arguments', init['arguments']);
  }
}

export class LanguageModelToolSuccess extends ToolEvent {
  readonly result: readonly Dictionary[];

  constructor(init: Dictionary) {
    super(init);
    const items = sequence('result', required('result', init['result']));
    this.result = items.map((item) => dictionary('an item of result', item));
  }
}

export class LanguageModelToolError extends ToolEvent {
  readonly errorMessage: string;

  constructor(init: Dictionary) {
    super(init);
    this.errorMessage = text(required('errorMessage', init['errorMessage']));
  }
}

function isRecord(value: unknown): value is Dictionary {
  return isObject(value) && !Array.isArray(value);
}

function readSchema(name: string, given: unknown): JsonSchema {
  const wrong = (what: string): TypeError => new TypeError(`the inputSchema of ${name} must have ${what}`);
  if (!isRecord(given) || given['type'] !== 'object') throw wrong("type: 'object'");
  if (given['properties'] !== undefined && !isRecord(given['properties'])) throw wrong('an object as properties');
  if (given['required'] !== undefined && !Array.isArray(given['required'])) throw wrong('a list as required');
  return JSON.parse(JSON.stringify(given)) as JsonSchema;
}

export function readTools(list: unknown): Tool[] {
  const names = new Set<string>();
  return sequence('tools', list).map((item) => {
    const tool = dictionary('a tool', item);
    const name = text(required("a tool's name", tool['name']));
    const description = text(required("a tool's description", tool['description']));
    if (!name || !description) throw new TypeError("a tool's name and description cannot be empty");
    if (names.has(name)) throw new TypeError(`two tools have the name ${name}`);
    names.add(name);
    const parameters = readSchema(name, tool['inputSchema']);
    if (tool['execute'] !== undefined) {
      throw notSupported(`${name} has execute, which is never called: run each tool-call, and send a tool-response`);
    }
    return { type: 'function', function: { name, description, parameters, strict: true } };
  });
}

/** It refuses what `JSON.stringify` would drop, or write as `{}`. */
function toJson(what: string, value: unknown): string {
  const checked = (key: string, item: unknown): unknown => {
    const kind = kindOf(item);
    const isLost = isObject(item) ? kind !== 'Object' && kind !== 'Array' : typeof item === 'symbol';
    if (isLost || (key === '' && item === undefined)) throw new Error(`it holds a value of type ${kind}`);
    return item;
  };
  try {
    return JSON.stringify(value, checked);
  } catch (cause) {
    throw new DOMException(`${what} cannot be written as JSON: ${messageOf(cause)}`, 'DataError');
  }
}

export function readCall(value: unknown): ToolCall {
  if (!(value instanceof LanguageModelToolCall)) throw new TypeError('a tool-call must be a LanguageModelToolCall');
  if (!isRecord(value.arguments)) throw new DOMException("a call's arguments cannot be a list", 'DataError');
  const called = { name: value.name, arguments: toJson("a call's arguments", value.arguments) };
  return { id: value.callId, type: 'function', function: called };
}

function resultText({ type, value }: Dictionary): string {
  const kind = oneOf("a result's type", type, ['text', 'object', 'image', 'audio']);
  if (kind === 'image' || kind === 'audio') throw notSupported(`a tool's result cannot be of type ${kind}`);
  return kind === 'text' && typeof value === 'string' ? value : toJson("a tool's result", value);
}

export function readResponse(value: unknown): ToolMessage {
  const isError = value instanceof LanguageModelToolError;
  if (!isError && !(value instanceof LanguageModelToolSuccess)) {
    throw new TypeError('a tool-response must be a LanguageModelToolSuccess or a LanguageModelToolError');
  }
  const content = isError ? JSON.stringify({ error: value.errorMessage }) : value.result.map(resultText).join('\n');
  return { role: 'tool', tool_call_id: value.callId, name: value.name, content };
}

export function toToolCall({ id, function: called }: ToolCall): LanguageModelToolCall {
  return new LanguageModelToolCall({ callId: id, name: called.name, arguments: JSON.parse(called.arguments) });
}
