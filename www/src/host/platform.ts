/** What differs between a browser and Node, as the host sees it. */

import type { InitInput } from '../../wasm/weft.js';
import type { Storage } from '../files/open.js';
import type { Decoder } from '../images/read.js';
import type { Settings } from '../protocol.js';

/** The little of WebGPU that the package itself calls. */
export interface Gpu {
  requestAdapter(options: { powerPreference: string }): Promise<{
    info: {
      vendor: string;
      architecture: string;
      description: string;
      isFallbackAdapter?: boolean;
      subgroupMinSize?: number;
      subgroupMaxSize?: number;
    };
    features: { has(name: string): boolean };
    limits: { maxBufferSize: number; maxStorageBufferBindingSize: number };
  } | null>;
}

export interface WebGpu {
  gpu: Gpu;
  /** Runs `work` while `navigator.gpu` is that. */
  exposed<T>(work: () => T): T;
}

export interface Platform extends Storage {
  /** `undefined` fetches the file beside the module's glue. */
  wasm(): Promise<InitInput | undefined>;
  /** The bytes of the second module. */
  grammarWasm(): Promise<BufferSource>;
  /** WebGPU, or why there is none. */
  webGpu(settings: Settings): Promise<WebGpu | string>;
  decodeImage: Decoder;
  /** Resolves after the event loop has had a turn. */
  pause(): Promise<void>;
  /** The device's memory, and the most that a model should take of it. */
  memory(usesGpuMemory: boolean): { total: number | null; limit: number };
}
