/** Chrome's Prompt API, in any browser. Importing this starts nothing, so it is harmless during server rendering. */

import { load, probe } from '../index.js';
import type { ModelSource } from '../types.js';
import { installWith } from './install.js';
import type { InstallOptions } from './types.js';

export type * from './types.js';

/** Pages that were written for Chrome often make a session for each task, and expect the next one to start at once. */
const IDLE_MS = 60_000;

/** Defines the global `LanguageModel` unless there is one, and says whether it did. The first session loads the model. */
export function install(source: ModelSource, options?: InstallOptions): boolean {
  return installWith({ load, probe, idleMs: IDLE_MS }, source, options);
}
