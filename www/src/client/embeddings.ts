/** OpenAI's embeddings call. */

import { WeftError } from '../errors.js';
import type { EmbeddingParams, Embeddings } from '../openai.js';
import type { CallOptions } from '../types.js';
import type { Link } from './link.js';
import * as is from './validate.js';

const RULES = {
  model: is.text,
  input: [
    'a string, a list of token ids, or a list of either kind',
    (value) => [is.text, is.tokens, is.listOf(is.text), is.listOf(is.tokens)].some(([, fits]) => fits(value)),
  ],
  encoding_format: is.oneOf('float', 'base64'),
  dimensions: is.integer(1),
} satisfies Record<keyof EmbeddingParams, is.Rule>;

function shorten(vector: Float32Array, dimensions = vector.length): Float32Array {
  if (dimensions === vector.length) return vector;
  is.expect('dimensions', dimensions, is.integer(1, vector.length));
  const kept = vector.slice(0, dimensions);
  const length = Math.hypot(...kept);
  return length > 0 ? kept.map((value) => value / length) : kept;
}

function toBase64({ buffer, byteOffset, byteLength }: Float32Array): string {
  return btoa(Array.from(new Uint8Array(buffer, byteOffset, byteLength), (byte) => String.fromCharCode(byte)).join(''));
}

export async function createEmbeddings(
  link: Link,
  name: string,
  given: EmbeddingParams,
  options: CallOptions,
): Promise<Embeddings<number[] | string>> {
  const { input, model, encoding_format: format, dimensions } = is.checked('an embeddings request', given, RULES);
  is.expect('input', input, RULES.input);
  if (typeof input !== 'string' && input.length === 0) throw new WeftError('invalid_input', 'input is an empty list');
  const isOne = typeof input === 'string' || typeof input[0] === 'number';
  const inputs = structuredClone(isOne ? [input] : input) as (string | number[])[];
  const { vectors, tokens } = await link.call('embed', inputs, options);
  const data = vectors.map((whole, index) => {
    const vector = shorten(whole, dimensions ?? undefined);
    return { object: 'embedding', index, embedding: format === 'base64' ? toBase64(vector) : [...vector] } as const;
  });
  return { object: 'list', model: model ?? name, data, usage: { prompt_tokens: tokens, total_tokens: tokens } };
}
