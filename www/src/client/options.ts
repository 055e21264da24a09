/** The options that a model's calls take. */

import type { CallOptions, RequestOptions, RunOptions } from '../types.js';
import * as is from './validate.js';

export const RUN = { signal: is.signal, onProgress: is.callback } satisfies Record<keyof RunOptions, is.Rule>;

const REQUEST = {
  ...RUN,
  onPromptProgress: is.callback,
  timeout: ['a number of milliseconds', (value) => typeof value === 'number' && value >= 0],
  headers: ['anything', () => true],
  maxRetries: is.integer(0),
} satisfies Record<keyof RequestOptions, is.Rule>;

export function requestOptions(options: RequestOptions = {}): RequestOptions {
  return is.checked("a call's options", options, REQUEST);
}

export function runOptions(options: RunOptions = {}): RunOptions {
  return is.checked("a call's options", options, RUN);
}

export function callOptions(options: CallOptions = {}): CallOptions {
  return is.checked("a call's options", options, { signal: is.signal });
}
