/** The exceptions that the Prompt API names, in place of the package's own. */

import { type ErrorCode, WeftError } from '../errors.js';

type Names = Partial<Record<ErrorCode, string>>;
type QuotaClass = new (message: string, amounts: { requested: number; quota: number }) => DOMException;

export const WHILE_LOADING: Names = { io: 'NetworkError', unsupported: 'NotSupportedError', aborted: 'AbortError' };
export const WHILE_ANSWERING: Names = {
  ...WHILE_LOADING,
  invalid_input: 'NotSupportedError',
  template: 'NotSupportedError',
  invalid_output: 'SyntaxError',
};

export function hasCode(cause: unknown, ...codes: ErrorCode[]): cause is WeftError {
  return cause instanceof WeftError && codes.includes(cause.code);
}

/** The `WeftError` stays as the `cause`. Anything else is returned as it is. */
export function toDomException(cause: unknown, names: Names, otherwise: string): unknown {
  if (!(cause instanceof WeftError)) return cause;
  return Object.assign(new DOMException(cause.message, names[cause.code] ?? otherwise), { cause });
}

export function notSupported(message: string): DOMException {
  return new DOMException(message, 'NotSupportedError');
}

export function quotaExceeded(message: string, requested: number, quota: number): DOMException {
  const Native = Reflect.get(globalThis, 'QuotaExceededError') as QuotaClass | undefined;
  if (Native) return new Native(message, { requested, quota });
  return Object.assign(new DOMException(message, 'QuotaExceededError'), { requested, quota });
}
