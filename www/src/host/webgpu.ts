/** The WebGPU that wgpu expects, on top of what a browser or Dawn has. Only objects of our own are changed. */

import { type Compiler, compileAsynchronously } from './pipelines.js';

/** Older browsers lack any part of this. */
interface AdapterInfo {
  vendor: string;
  architecture: string;
  device: string;
  description: string;
  isFallbackAdapter: boolean;
  subgroupMinSize: number;
  subgroupMaxSize: number;
}

type Limits = Record<string, number | undefined> & { maxBufferSize: number; maxStorageBufferBindingSize: number };

interface DeviceDescriptor {
  requiredLimits?: Record<string, number>;
}

export interface NativeDevice extends Compiler {
  features: Iterable<string>;
  adapterInfo?: Partial<AdapterInfo>;
  queue: { writeBuffer(buffer: object, offset: number, data: Uint8Array, ...range: number[]): void };
}

export interface NativeAdapter {
  features: Iterable<string>;
  limits: Limits;
  info?: Partial<AdapterInfo>;
  /** What Chrome had in place of `info`, before 127. */
  requestAdapterInfo?(): Promise<Partial<AdapterInfo>>;
  /** What Chrome had in place of `info.isFallbackAdapter`, before 136. */
  isFallbackAdapter?: boolean;
  requestDevice(descriptor: DeviceDescriptor): Promise<NativeDevice>;
}

interface AdapterOptions {
  powerPreference?: string;
}

/** The little of `navigator.gpu` that is used, as any version has it. */
export interface Gpu {
  requestAdapter(options: AdapterOptions): Promise<NativeAdapter | null>;
  wgslLanguageFeatures?: Iterable<string>;
}

export interface Adapter {
  features: Set<string>;
  limits: Limits;
  info: AdapterInfo;
  requestDevice(descriptor: DeviceDescriptor): Promise<NativeDevice>;
}

/** Repeats the browser's first answer for each power preference. An adapter gives one device, so this serves one too. */
export function withSharedAdapter(gpu: Gpu): Gpu {
  const answers = new Map<string | undefined, Promise<NativeAdapter | null>>();
  return {
    wgslLanguageFeatures: new Set(gpu.wgslLanguageFeatures),
    requestAdapter(options) {
      const answer = answers.get(options.powerPreference) ?? gpu.requestAdapter(options);
      answers.set(options.powerPreference, answer);
      return answer;
    },
  };
}

/** Whatever the browser throws, this rejects with. */
export async function requestAdapter(gpu: Gpu, options: AdapterOptions): Promise<Adapter | null> {
  const adapter = await gpu.requestAdapter(options);
  if (!adapter) return null;
  // An adapter that will not say its name can still compute.
  const given = adapter.info ?? (await adapter.requestAdapterInfo?.().catch(() => undefined));
  const info = completeInfo(given ?? {}, adapter);
  return {
    features: new Set(adapter.features),
    limits: adapter.limits,
    info,
    requestDevice: (descriptor) => requestDevice(adapter, info, descriptor),
  };
}

async function requestDevice(
  adapter: NativeAdapter,
  info: AdapterInfo,
  descriptor: DeviceDescriptor,
): Promise<NativeDevice> {
  // wgpu names every limit that it knows, and a browser refuses the device over one that it does not.
  const known = Object.entries(descriptor.requiredLimits ?? {}).filter(([name]) => adapter.limits[name] !== undefined);
  const device = await adapter.requestDevice({ ...descriptor, requiredLimits: Object.fromEntries(known) });
  compileAsynchronously(device);
  // The device cannot be wrapped, since the browser takes it as an argument.
  return Object.defineProperties(device, {
    adapterInfo: { value: completeInfo(device.adapterInfo ?? info, adapter) },
    // Dawn's sets lack `values`.
    features: { value: new Set(device.features) },
  });
}

function completeInfo(given: Partial<AdapterInfo>, adapter: NativeAdapter): AdapterInfo {
  return {
    vendor: given.vendor ?? '',
    architecture: given.architecture ?? '',
    device: given.device ?? '',
    description: given.description ?? '',
    isFallbackAdapter: given.isFallbackAdapter ?? adapter.isFallbackAdapter ?? false,
    // The whole range that the standard allows.
    subgroupMinSize: given.subgroupMinSize ?? 4,
    subgroupMaxSize: given.subgroupMaxSize ?? 128,
  };
}
