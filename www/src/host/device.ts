/** The host's one device: opening it, opening another after a loss, and the CPU's threads. */

import type { Device, LentGpu } from '../../wasm/weft.js';
import { WeftError, messageOf, throwIfAborted, toWeftError } from '../errors.js';
import { sleep } from '../files/http.js';
import type { CallContext, Settings } from '../protocol.js';
import { type DeviceRecord, DeviceRecords } from './device-records.js';
import { type Started, startModule } from './module.js';
import { openEngineDevice } from './open.js';
import { gpuOfDevice } from './own-device.js';
import type { Platform, WebGpu } from './platform.js';
import { useThreads } from './threads.js';
import { requestAdapter, withSharedAdapter } from './webgpu.js';

/** A browser has no adapter while its GPU process starts again. */
const REOPEN_DELAYS_MS = [0, 200, 1000, 3000];
/** A device can be lost while it is being opened. */
const OPENING_ATTEMPTS = 3;

type Listener = (json: string) => void;

/** Lone surrogates would make JSON that the engine refuses. */
function toJson(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) => (typeof item === 'string' ? item.toWellFormed() : item));
}

async function takesCpu(webGpu: WebGpu | string, settings: Settings): Promise<boolean> {
  const { backend, baseline, adapter, powerPreference = 'high-performance' } = settings;
  if (backend === 'gpu' || baseline || adapter !== undefined) return false;
  if (backend === 'cpu' || typeof webGpu === 'string') return true;
  const found = await requestAdapter(webGpu.gpu, { powerPreference }).catch(() => null);
  return found?.info.isFallbackAdapter ?? true;
}

export class HostDevice {
  /** Or why there is none. */
  webGpu: WebGpu | string = 'the CPU backend was asked for';
  readonly records = new DeviceRecords();
  readonly #platform: Platform;
  #started: Started | undefined;
  #device: Device | undefined;
  #pacesFrames: boolean | undefined;
  #reopening: Promise<Device> | undefined;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  /** With `describing`, WebGPU is looked for even if the CPU is asked for. */
  async open(settings: Settings, listener: Listener, cancel: Promise<unknown>, describing: boolean): Promise<Device> {
    this.#pacesFrames ??= settings.pacesFrames;
    if (describing || settings.backend !== 'cpu') this.webGpu = await this.#platform.webGpu(settings);
    if (settings.device && typeof this.webGpu !== 'string') {
      this.webGpu = { ...this.webGpu, gpu: gpuOfDevice(settings.device, this.webGpu.gpu) };
    }
    for (let attempt = 1; ; attempt++) {
      try {
        return this.#adopt(await this.#openOnce(settings, listener, cancel));
      } catch (cause) {
        if (attempt === OPENING_ATTEMPTS || toWeftError(cause, 'io').code !== 'device') throw cause;
      }
    }
  }

  /** Opens a device like the first. `running` says where later reports go, and when the host is closed. */
  async reopen(settings: Settings, running: CallContext): Promise<LentGpu | undefined> {
    // The call that asked first may have been aborted, and another asks in its place.
    this.#reopening ??= this.#openAgain(settings, running).finally(() => (this.#reopening = undefined));
    return (await this.#reopening).lend();
  }

  setPacesFrames(isOn: boolean): void {
    this.#pacesFrames = isOn;
    this.#device?.setPacesFrames(isOn);
  }

  async startThreads({ threads }: Settings, notice: (text: string) => void): Promise<void> {
    const { module, memory } = this.#started ?? {};
    if (module && memory) {
      await useThreads(this.#platform, { module, memory }, threads).catch((cause: unknown) => {
        notice(`the CPU backend lacks some of its threads: ${messageOf(cause)}`);
      });
    } else if ((threads ?? 1) > 1) {
      notice('the CPU backend has one thread, since more need a cross-origin isolated page');
    }
  }

  async close(): Promise<void> {
    await this.#reopening?.catch(() => undefined);
    this.#device?.free();
    this.#device = undefined;
    this.webGpu = 'it has been disposed of';
    await this.records.stored;
  }

  #adopt(device: Device): Device {
    this.#device?.free();
    device.setPacesFrames(this.#pacesFrames ?? false);
    return (this.#device = device);
  }

  async #openOnce(settings: Settings, listener: Listener, cancel: Promise<unknown>): Promise<Device> {
    const platform = this.#platform;
    // The records need the name of the adapter that the engine then opens.
    const { webGpu } = this;
    const source = typeof webGpu === 'string' ? webGpu : { ...webGpu, gpu: withSharedAdapter(webGpu.gpu) };
    const mayWantThreads = platform.threads === 'for the CPU' && (settings.threads ?? platform.cores()) > 1;
    const withThreads = platform.threads === 'always' || (mayWantThreads && (await takesCpu(source, settings)));
    this.#started = await startModule(platform, withThreads);
    const stored = typeof source === 'string' ? {} : await this.records.read(await platform.cacheStore(), source, settings);
    const json = toJson({ ...settings, ...stored, device: undefined, deviceMemory: platform.memory(false).total });
    const onEvent = (event: string): void => {
      const { record } = JSON.parse(event) as { record?: DeviceRecord };
      if (record === undefined) listener(event);
      else this.records.store(record);
    };
    return openEngineDevice(source, json, onEvent, cancel);
  }

  async #openAgain(settings: Settings, running: CallContext): Promise<Device> {
    let reason = '';
    const listener = (json: string): void => {
      reason = (JSON.parse(json) as { notice?: string }).notice?.replace(/^running on the CPU: /, '') ?? reason;
    };
    await this.records.stored;
    for (const delay of REOPEN_DELAYS_MS) {
      if (delay > 0) await sleep(delay, running.signal);
      throwIfAborted(running.signal);
      try {
        const device = await this.#openOnce(settings, listener, new Promise(() => undefined));
        if (device.isGpu) return this.#adopt(device);
        device.free();
      } catch (cause) {
        reason = messageOf(cause);
      }
    }
    throw new WeftError('device', `the GPU device was lost, and no other can be opened: ${reason}`);
  }
}
