/** From a `responseConstraint` to a response format. */

import { messageOf } from '../errors.js';
import type { JsonSchema, ResponseFormat } from '../openai.js';
import { notSupported } from './exceptions.js';
import { kindOf } from './idl.js';

export interface Constraint {
  format: ResponseFormat;
  /** Tells the model what is wanted. */
  instruction: string;
  /** The same start of an answer, as the format writes it. */
  normalize(prefix: string): string;
  /** For what the engine does not check itself. */
  accepts(answer: string): boolean;
}

/** JavaScript's `\s`, which has U+FEFF and lacks U+0085. */
const SPACE = String.raw`\t-\r\p{Zs}\u2028\u2029\uFEFF`;
const ESCAPES: Readonly<Record<string, string>> = {
  '\\s': `[${SPACE}]`,
  '\\S': `[^${SPACE}]`,
  '\\0': '\\x00',
  '\\<': '<',
  '\\>': '>',
};
/** An escape, a class, a count, or a character that the two syntaxes read differently. */
const PIECE = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|[.{}]/gs;

function translateClass(source: string): string {
  if (source === '[^]') return '(?s:.)';
  // The engine's classes nest, and have `&&` and `~~` as operators.
  const members = source.slice(1, -1).replace(/\\.|[[&~]/gs, (piece) => {
    return ESCAPES[piece] ?? (piece.length === 1 ? `\\${piece}` : piece);
  });
  return `[${members}]`;
}

/** Into the syntax of Rust's `regex` crate. */
function translate({ source, flags }: RegExp): string {
  if (flags.includes('v')) throw notSupported('a responseConstraint cannot have the flag v');
  const pattern = source.replace(PIECE, (piece) => {
    if (piece === '.') return flags.includes('s') ? '(?s:.)' : String.raw`[^\n\r\u2028\u2029]`;
    if (piece === '{' || piece === '}') return `\\${piece}`;
    return piece.startsWith('[') ? translateClass(piece) : (ESCAPES[piece] ?? piece);
  });
  return flags.includes('i') ? `(?i:${pattern})` : pattern;
}

function ofRegExp(given: RegExp): Constraint {
  // A copy, so that the caller's `lastIndex` is neither read nor moved.
  const regExp = new RegExp(given.source, given.flags.replace(/[gy]/g, ''));
  return {
    format: { type: 'regex', regex: translate(regExp) },
    instruction: `Answer only with text that matches this regular expression: ${String(regExp)}`,
    normalize: (prefix) => prefix,
    accepts: (answer) => regExp.test(answer),
  };
}

/** The engine's JSON has one space after each comma and colon, and no other. Strings stay as they are. */
function respaced(start: string): string {
  const stringOrMark = /"(?:\\.|[^"\\])*"?|[ \t\r\n]*([{}[\],:])[ \t\r\n]*/gs;
  return start.replace(stringOrMark, (piece, mark: string | undefined, at: number) => {
    if (mark === undefined) return piece;
    // A last space is better left to the model, whose tokens start with one.
    const isLast = at + piece.length === start.length;
    return ',:'.includes(mark) && !isLast ? `${mark} ` : mark;
  });
}

function ofSchema(given: object): Constraint {
  let json: string;
  let schema: JsonSchema;
  try {
    json = JSON.stringify(given);
    schema = JSON.parse(json) as JsonSchema;
  } catch (cause) {
    throw notSupported(`the responseConstraint cannot be written as JSON: ${messageOf(cause)}`);
  }
  return {
    format: { type: 'json_schema', json_schema: { schema, strict: true } },
    instruction: `Answer only with JSON that fits this schema: ${json}`,
    normalize: respaced,
    accepts: () => true,
  };
}

export function readConstraint(given: unknown): Constraint {
  const kind = kindOf(given);
  if (kind === 'RegExp') return ofRegExp(given as RegExp);
  // A `Map` or a promise would be written as `{}`, which allows anything.
  if (kind === 'Object') return ofSchema(given as object);
  throw new TypeError('responseConstraint must be a RegExp or a JSON Schema object');
}
