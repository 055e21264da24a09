/** The one error type of the package. */

/**
 * These never change meaning. Later releases may add others.
 *
 * - `invalid_input`: an argument or option is wrong.
 * - `unsupported`: an option or a model needs something that Weft does not implement.
 * - `io`: a file or download could not be read.
 * - `invalid_model`: a model file is damaged or contradicts itself.
 * - `invalid_state`: saved state is truncated, damaged or from another model.
 * - `context_full`: the prompt does not fit the context.
 * - `template`: the chat template failed, or raised an error of its own.
 * - `no_adapter`: the GPU was asked for, and there is none.
 * - `out_of_memory`: memory could not be allocated.
 * - `non_finite`: the model gave a NaN or infinite logit.
 * - `busy`: too many requests are waiting already. Try again when some have ended.
 * - `invalid_output`: a strict answer breaks a part of its schema that could not be enforced. Another try may not.
 * - `aborted`: the call's signal fired, or its timeout passed. The reason is the `cause`.
 * - `device`: the GPU device was lost or reported an error, and no new one would serve.
 * - `crashed`: the worker or the wasm module stopped. Load the model again.
 * - `disposed`: the model has been disposed of.
 */
export type ErrorCode =
  | 'invalid_input'
  | 'unsupported'
  | 'io'
  | 'invalid_model'
  | 'invalid_state'
  | 'context_full'
  | 'template'
  | 'no_adapter'
  | 'out_of_memory'
  | 'non_finite'
  | 'busy'
  | 'invalid_output'
  | 'aborted'
  | 'device'
  | 'crashed'
  | 'disposed';

export class WeftError extends Error {
  override readonly name = 'WeftError';
  readonly code: ErrorCode;
  /** For `context_full`: how many tokens the input has. */
  declare readonly tokens?: number;
  /** For `context_full`: how many tokens the context holds. */
  declare readonly context?: number;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

export interface Counts {
  tokens?: number | undefined;
  context?: number | undefined;
}

export function withCounts(error: WeftError, { tokens, context }: Counts): WeftError {
  return tokens === undefined ? error : Object.assign(error, { tokens, context });
}

export function messageOf(cause: unknown): string {
  // Not `instanceof`, since an exception may come from another realm.
  const message = (cause as { message?: unknown } | null | undefined)?.message;
  return typeof message === 'string' && message !== '' ? message : String(cause);
}

/** wgpu quotes what a browser throws as `JsValue(Name: message`, a stack and `)`. This keeps the message alone. */
export function unquoteException(text: string): string {
  return text.replace(/JsValue\((?:\w+: )?([^\n]*)(?:\n.*)?\)/s, '$1');
}

/** The wasm module throws plain errors that have a `weftCode`. Anything else gets `fallback`. */
export function toWeftError(cause: unknown, fallback: ErrorCode): WeftError {
  if (cause instanceof WeftError) return cause;
  const code = (cause as { weftCode?: ErrorCode } | null | undefined)?.weftCode;
  if (code) return withCounts(new WeftError(code, unquoteException(messageOf(cause))), cause as Counts);
  return new WeftError(fallback, messageOf(cause), { cause });
}

export function abortError(signal: AbortSignal): WeftError {
  return new WeftError('aborted', 'the call was aborted', { cause: signal.reason });
}

export function throwIfAborted(signal: AbortSignal | null | undefined): void {
  if (signal?.aborted) throw abortError(signal);
}
