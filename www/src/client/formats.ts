/** What an answer's form may be held to. The engine judges the schema, the expression or the grammar itself. */

import { WeftError } from '../errors.js';
import type { JsonSchema, ResponseFormat } from '../openai.js';
import type { FormatSpec } from '../protocol.js';
import * as is from './validate.js';

/** A copy that can cross to a worker. A Zod schema would otherwise pass, as a JSON Schema that allows anything. */
export function schemaSpec(name: string, schema: JsonSchema): JsonSchema {
  const words = 'a JSON Schema, as plain JSON';
  const isPlain = (value: unknown): boolean => {
    if (typeof value === 'number') return Number.isFinite(value);
    if (!is.isRecord(value)) return typeof value !== 'function';
    const prototype: unknown = Object.getPrototypeOf(value);
    return prototype === null || Object.getPrototypeOf(prototype) === null;
  };
  is.expect(name, schema, [words, is.isRecord]);
  try {
    const json = JSON.stringify(schema, function (this: Record<string, unknown>, key, value: unknown) {
      is.expect(name, this[key], [words, isPlain]);
      return value;
    });
    return JSON.parse(json) as JsonSchema;
  } catch (cause) {
    throw cause instanceof WeftError ? cause : new WeftError('invalid_input', `${name} must be ${words}`, { cause });
  }
}

export function formatSpec(given: ResponseFormat): FormatSpec | undefined {
  const only = (rules: Record<string, is.Rule>): void => {
    is.complete('response_format', given, { type: is.text, ...rules });
  };
  is.expectType('response_format', given, ['text', 'json_object', 'json_schema', 'regex', 'grammar']);
  switch (given.type) {
    case 'text':
      only({});
      return undefined;
    case 'json_object':
      only({});
      return { json: true };
    case 'json_schema': {
      only({ json_schema: is.record });
      const labels = { name: is.text, description: is.text, strict: is.flag };
      const { schema = {} } = is.complete(
        'response_format.json_schema',
        given.json_schema,
        { schema: is.record },
        labels,
      );
      return { schema: schemaSpec('response_format.json_schema.schema', schema) };
    }
    case 'regex':
      only({ regex: is.text });
      return { regex: given.regex };
    case 'grammar':
      only({ grammar: is.text });
      return { grammar: given.grammar };
  }
}
