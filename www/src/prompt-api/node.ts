/** Chrome's Prompt API, under Node. */

import { load, probe } from '../node/index.js';
import type { ModelSource } from '../types.js';
import { installWith } from './install.js';
import type { InstallOptions } from './types.js';

export type * from './types.js';

/** A model that waits for another session would keep the process from ending. */
const IDLE_MS = 0;

/** Defines the global `LanguageModel` unless there is one, and says whether it did. The first session loads the model. */
export function install(source: ModelSource, options?: InstallOptions): boolean {
  return installWith({ load, probe, idleMs: IDLE_MS }, source, options);
}
