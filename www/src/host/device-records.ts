/** Gives the engine what earlier runs have learnt about the device, and keeps what this one learns. */

import { CHECKS_FILE, readDeviceFile, tuningFile, writeDeviceFile } from '../files/devices.js';
import type { CacheStore } from '../files/store.js';
import type { Settings } from '../protocol.js';
import type { WebGpu } from './platform.js';
import { requestAdapter } from './webgpu.js';

/** A text that the engine wants kept. */
export interface DeviceRecord {
  name: 'checks' | 'tunings';
  text: string;
}

export class DeviceRecords {
  /** Settles once all that has been learnt is stored. */
  stored: Promise<unknown> = Promise.resolve();
  #store: CacheStore | null = null;
  #tuningFile = '';

  /** The settings of the engine's device that come from here. */
  async read(store: CacheStore | null, webGpu: WebGpu, settings: Settings): Promise<Record<string, string | boolean>> {
    this.#store = settings.cache === 'none' ? null : store;
    this.#tuningFile = tuningFile(settings);
    const [tunings, checks, adapterName] = await Promise.all([
      readDeviceFile(store, this.#tuningFile),
      readDeviceFile(this.#store, CHECKS_FILE),
      nameOfAdapter(webGpu, settings),
    ]);
    return { tunings, checks, adapterName, keepsRecords: this.#store !== null };
  }

  /** A failure costs only the time to learn it again. */
  store({ name, text }: DeviceRecord): void {
    const store = this.#store;
    if (!store) return;
    const file = name === 'checks' ? CHECKS_FILE : this.#tuningFile;
    const write = (): Promise<void> => writeDeviceFile(store, file, text, new AbortController().signal);
    this.stored = this.stored.then(write).catch(() => undefined);
  }
}

async function nameOfAdapter(webGpu: WebGpu, { powerPreference = 'high-performance' }: Settings): Promise<string> {
  // Opening the device will report a failure.
  const info = (await requestAdapter(webGpu.gpu, { powerPreference }).catch(() => null))?.info;
  return [info?.vendor, info?.architecture, info?.device, info?.description, webGpu.version].join(' ');
}
