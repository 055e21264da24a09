/** What differs between a browser and Node, as the host sees it. */

import type { WasmName } from '../assets.js';
import type { Storage } from '../files/opening.js';
import type { Decoder } from '../images/read.js';
import type { Settings, WorkerHandle } from '../protocol.js';
import type { Gpu, NativeDevice } from './webgpu.js';

export interface WebGpu {
  gpu: Gpu;
  /** Changes when what implements WebGPU does. */
  version: string;
  /** Mends a device before the engine gets it. */
  mend?: (device: NativeDevice) => NativeDevice;
  /** Runs `work` while wgpu finds `substitute` as `navigator.gpu`. */
  exposed<T>(substitute: Gpu, work: () => T): T;
}

export interface Platform extends Storage {
  compile(name: WasmName): Promise<WebAssembly.Module>;
  /**
   * When the module with threads is taken. A page downloads it only for the CPU, and only if it may share memory. Under
   * Node it costs nothing, and a later model may want it.
   */
  threads: 'always' | 'for the CPU' | 'never';
  cores(): number;
  spawn(): WorkerHandle;
  /** Only Node has it. */
  readImageFile?(path: string): Promise<Blob>;
  /** WebGPU, or why there is none. */
  webGpu(settings: Settings): Promise<WebGpu | string>;
  decodeImage: Decoder;
  /** Resolves after the event loop has had a turn. */
  pause(): Promise<void>;
  /** The device's memory, and the most that a model should take of it. */
  memory(usesGpuMemory: boolean, touchPoints?: number): { total: number | null; limit: number };
}
