/** What this browser offers, in plain words. */

import type { DeviceReport } from 'weft-llm';

/** Why there is no real GPU to run on, or `null` if there is one. */
export function gpuProblem({ adapter }: DeviceReport): string | null {
  if (adapter) {
    return adapter.software
      ? 'WebGPU is only emulated in software here. Turning on hardware acceleration in the browser may help.'
      : null;
  }
  if (!isSecureContext)
    return 'WebGPU is not available, because this page was not opened over HTTPS or from localhost.';
  return 'gpu' in navigator
    ? 'WebGPU is not available: the browser found no GPU that it can use. Check that hardware acceleration is on.'
    : 'WebGPU is not available in this browser. A recent Chrome, Edge, Safari or Firefox may have it.';
}
