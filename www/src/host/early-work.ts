/** Has the engine get a model's kernels ready while the model is downloaded. */

import type { Device, Folder } from '../../wasm/weft.js';

export class EarlyWork {
  readonly #device: Device;
  #cancel: (value?: unknown) => void = () => undefined;
  #running: Promise<unknown> | undefined;

  constructor(device: Device) {
    this.#device = device;
  }

  /** Only the headers of the folder's file can be read. The load meets any error again, and reports it. */
  readonly start = (folder: Folder): void => {
    if (this.#running || !this.#device.worksAhead) return;
    const cancel = new Promise((resolve) => (this.#cancel = resolve));
    this.#running = this.#device.prepare(folder, cancel).catch(() => undefined);
  };

  /** The device remembers what has been done, and the load goes on from there. */
  async stop(): Promise<void> {
    this.#cancel();
    await this.#running;
  }
}
