/** The app's own `GPUDevice`, as the WebGPU that the engine opens. The device itself is left as it is. */

import { standIn } from './shadow.js';
import type { Gpu, NativeAdapter, NativeDevice } from './webgpu.js';

export function gpuOfDevice(given: object, { wgslLanguageFeatures = [] }: Gpu): Gpu {
  const device = given as NativeDevice & Pick<NativeAdapter, 'limits'>;
  const adapter: NativeAdapter = {
    features: device.features,
    limits: device.limits,
    info: device.adapterInfo ?? {},
    // What the engine would destroy or overwrite goes to the stand-in alone.
    requestDevice: () => Promise.resolve(standIn(device, { destroy: () => undefined })),
  };
  return { wgslLanguageFeatures, requestAdapter: () => Promise.resolve(adapter) };
}
