/** Starts the second wasm module, which holds the grammar code. */

import type { Platform } from './platform.js';

/** Await it, after `startModule`, before a request with a format or tools. */
export function loadGrammars(platform: Platform): Promise<void> {
  void platform;
  return Promise.resolve();
}
