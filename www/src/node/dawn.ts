/** WebGPU under Node, from the optional `webgpu` package. */

import { messageOf } from '../errors.js';
import { release } from '../files/catalog.js';
import type { WebGpu } from '../host/platform.js';
import { standIn, withProperties } from '../host/shadow.js';
import type { Gpu, NativeDevice } from '../host/webgpu.js';
import type { Settings } from '../protocol.js';

interface Dawn {
  create(flags: string[]): Gpu;
  globals: Record<string, unknown>;
}

/** In a variable, so that a bundler does not look for it. */
const PACKAGE = 'webgpu';
/** The engine tells the kinds of error apart by these classes. */
const ERROR_CLASSES = ['GPUInternalError', 'GPUOutOfMemoryError', 'GPUValidationError'];

/** Dawn crashes if an instance is collected before its last callbacks have run, so each one stays. */
const instances = new Map<string, Gpu>();

/** Dawn crashes on bytes in shared memory, which the wasm module has for its threads. */
function withCopiedWrites(device: NativeDevice): NativeDevice {
  const { queue } = device;
  const writeBuffer: typeof queue.writeBuffer = (buffer, offset, data, ...range) => {
    const copy = data.slice();
    queue.writeBuffer(buffer, offset, copy, ...range);
    release(copy);
  };
  return Object.defineProperty(device, 'queue', { value: standIn(queue, { writeBuffer }) });
}

export async function openDawn({ adapter }: Settings): Promise<WebGpu | string> {
  let dawn: Dawn;
  try {
    dawn = (await import(/* @vite-ignore */ /* webpackIgnore: true */ PACKAGE)) as Dawn;
  } catch (cause) {
    const isMissing = (cause as { code?: string }).code === 'ERR_MODULE_NOT_FOUND';
    return isMissing
      ? 'WebGPU under Node needs `npm install webgpu`'
      : `the webgpu package does not load: ${messageOf(cause)}`;
  }
  for (const name of ERROR_CLASSES) (globalThis as Record<string, unknown>)[name] ??= dawn.globals[name];
  const flags = [...(process.env['DAWN_FLAGS']?.split(' ') ?? []), ...(adapter ? [`adapter=${adapter}`] : [])];
  const gpu = instances.get(flags.join(' ')) ?? dawn.create(flags);
  instances.set(flags.join(' '), gpu);
  // wgpu looks for WebGPU only in what seems to be a page or a worker. Other libraries must not go on seeing one.
  const exposed: WebGpu['exposed'] = (substitute, work) =>
    withProperties(globalThis, { navigator: { gpu: substitute }, WorkerGlobalScope: Object }, work);
  return { gpu, version: `Node ${process.version} ${flags.join(' ')}`, exposed, mend: withCopiedWrites };
}
