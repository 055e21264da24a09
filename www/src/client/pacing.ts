/** Whether a page is drawing, and so needs the GPU between submissions. */

import type { LoadOptions } from '../types.js';

export function pacesFrames(pacing: LoadOptions['pacing'] = 'auto'): boolean {
  if (pacing !== 'auto') return pacing === 'frames';
  // The app's own worker cannot see its page, which is likely to be visible.
  return typeof document === 'undefined' ? 'DedicatedWorkerGlobalScope' in globalThis : !document.hidden;
}

export function watchVisibility(onChange: () => void, until: AbortSignal): void {
  if (typeof document !== 'undefined') document.addEventListener('visibilitychange', onChange, { signal: until });
}
