/** Opens the engine's device, and says in the browser's own words why it has no GPU. */

import { Device } from '../../wasm/weft.js';
import { messageOf } from '../errors.js';
import type { WebGpu } from './platform.js';
import { type Adapter, type Gpu, requestAdapter } from './webgpu.js';

/** `webGpu` is WebGPU, or why there is none. The rest is as `Device.open` takes it. */
export async function openEngineDevice(
  webGpu: WebGpu | string,
  settings: string,
  listener: (json: string) => void,
  cancel: Promise<unknown>,
): Promise<Device> {
  if (typeof webGpu === 'string') return Device.open(settings, webGpu, listener, cancel);

  // wgpu drops or garbles an exception, so after one the engine's own account is discarded.
  let refusal: string | undefined;
  const gpu = watched(webGpu, (reason) => (refusal = reason));
  const unlessRefused = (json: string): void => {
    if (refusal === undefined) listener(json);
  };
  try {
    const device = await webGpu.exposed(gpu, () => Device.open(settings, undefined, unlessRefused, cancel));
    if (refusal === undefined) return device;
    device.free();
  } catch (cause) {
    if (refusal === undefined) throw cause;
  }
  // The engine decides between an error and the CPU, as it does where there is no WebGPU.
  return Device.open(settings, refusal, listener, cancel);
}

/** What wgpu gets in place of `navigator.gpu`. */
function watched({ gpu, mend }: WebGpu, onRefusal: (reason: string) => void): Gpu {
  const reporting =
    (what: string) =>
    (cause: unknown): never => {
      onRefusal(`${what}: ${messageOf(cause)}`);
      throw cause;
    };
  const watch = (adapter: Adapter): Adapter => ({
    ...adapter,
    requestDevice: (descriptor) => adapter.requestDevice(descriptor).then(mend, reporting('cannot open the GPU')),
  });
  return {
    wgslLanguageFeatures: new Set(gpu.wgslLanguageFeatures),
    async requestAdapter(options) {
      const adapter = await requestAdapter(gpu, options).catch(reporting('cannot get a GPU adapter'));
      return adapter && watch(adapter);
    },
  };
}
