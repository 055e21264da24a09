/** Defines the Prompt API's globals. */

import { WeftError } from '../errors.js';
import type { ModelSource } from '../types.js';
import { isObject } from './idl.js';
import { defineLanguageModel } from './language-model.js';
import { type Runtime, SharedModel } from './shared-model.js';
import { LanguageModelToolCall, LanguageModelToolError, LanguageModelToolSuccess } from './tools.js';
import type { InstallOptions } from './types.js';

export function installWith(runtime: Runtime, source: ModelSource, options: InstallOptions = {}): boolean {
  if (typeof source !== 'string' && !isObject(source)) {
    throw new WeftError('invalid_input', 'install needs a source, as `load` takes');
  }
  if (!isObject(options)) throw new WeftError('invalid_input', "install's options must be an object");
  const { force, ...loadOptions }: InstallOptions = options;
  if (typeof (force ?? false) !== 'boolean') throw new WeftError('invalid_input', 'force must be true or false');
  if (!force && Reflect.get(globalThis, 'LanguageModel') !== undefined) return false;

  const LanguageModel = defineLanguageModel(new SharedModel(runtime, source, loadOptions));
  const globals = { LanguageModel, LanguageModelToolCall, LanguageModelToolSuccess, LanguageModelToolError };
  for (const [name, value] of Object.entries(globals)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true, enumerable: false });
  }
  return true;
}
