/** What a request holds besides JSON. The engine asks for each in turn, so only one picture is decoded at a time. */

import type { Attachment } from '../../wasm/weft.js';
import { type Decoder, fetchPicture, readPicture } from '../images/read.js';
import type { GenerateRequest, RowSpec } from '../protocol.js';

/** Past this, pictures are fetched as the engine asks for them. */
const PREFETCHED_BYTES = 256 << 20;

export class Attachments {
  readonly #items: Exclude<RowSpec, number>[] = [];
  readonly #decode: Decoder;
  readonly #signal: AbortSignal;
  #failure: unknown;

  constructor(decode: Decoder, signal: AbortSignal) {
    this.#decode = decode;
    this.#signal = signal;
  }

  get hasPictures(): boolean {
    return this.#items.some((item) => 'image' in item);
  }

  /** A list in which `{ attachment: INDEX }` stands for each picture and embedding. */
  detach(items: string | readonly (string | RowSpec)[] | undefined): unknown {
    if (typeof items !== 'object') return items;
    return items.map((item) => (typeof item === 'object' ? { attachment: this.#items.push(item) - 1 } : item));
  }

  detachAll({ prompt, messages, ...settings }: GenerateRequest): unknown {
    const detached = messages?.map((message) => ({ ...message, content: this.detach(message.content) }));
    return { ...settings, prompt: this.detach(prompt), messages: detached };
  }

  /** The engine waits for each picture with every other answer paused, so it must not wait for a server. */
  async prefetch(): Promise<void> {
    let bytes = 0;
    for (const [index, item] of this.#items.entries()) {
      if (!('image' in item) || bytes >= PREFETCHED_BYTES) continue;
      const image = await fetchPicture(item.image, this.#signal);
      if (image !== item.image && image instanceof Blob) bytes += image.size;
      this.#items[index] = { image };
    }
  }

  /** Runs a call of the engine. A picture's own error wins, since only its message crosses the engine. */
  async serve<T>(call: (read: (index: number) => Promise<Attachment>) => Promise<T>): Promise<T> {
    const read = async (index: number): Promise<Attachment> => {
      const item = this.#items[index];
      if (!item) throw new RangeError('there is no such attachment');
      if ('embedding' in item) return item.embedding;
      return readPicture(item.image, this.#decode, this.#signal).catch((cause: unknown) => {
        this.#failure = cause;
        throw cause;
      });
    };
    return call(read).catch((cause: unknown) => {
      throw this.#failure ?? cause;
    });
  }
}
