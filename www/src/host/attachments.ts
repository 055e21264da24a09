/** What a request holds besides JSON. The engine asks for each in turn, so only one picture is decoded at a time. */

import type { Attachments as EngineAttachments } from '../../wasm/weft.js';
import { WeftError } from '../errors.js';
import { fetchPicture, readPicture } from '../images/read.js';
import type { Pixels } from '../openai.js';
import type { Attachment, Body, PictureSpec } from '../protocol.js';
import type { Samples } from '../speech.js';
import { loadGrammars } from './grammar.js';
import type { Platform } from './platform.js';

/** Past this, pictures are fetched as the engine asks for them. */
const PREFETCHED_BYTES = 256 << 20;

function imageOf(item: Attachment | undefined): PictureSpec | undefined {
  return item && 'image' in item ? item.image : undefined;
}

export class Attachments implements EngineAttachments {
  /** Called as the engine asks for a picture or for audio. */
  onMedia: (() => void) | undefined;
  readonly #items: Body['attachments'];
  readonly #platform: Platform;
  readonly #signal: AbortSignal;
  #failure: unknown;

  constructor({ attachments }: Body, platform: Platform, signal: AbortSignal) {
    this.#items = attachments;
    this.#platform = platform;
    this.#signal = signal;
  }

  prepare(needsGrammar: boolean, imageUrls: string[]): Promise<void> {
    return this.#keepingFailure(async () => {
      for (const url of imageUrls) {
        // These come from any client of `llm.fetch`, so they are never paths.
        if (!/^(data|https?|blob):/i.test(url)) {
          throw new WeftError('invalid_input', 'an image must be a data:, http:, https: or blob: URL');
        }
        this.#items.set(url, { image: url });
      }
      if (needsGrammar) await loadGrammars(this.#platform);
      await this.#prefetch();
    });
  }

  readImage(url: string): Promise<Pixels> {
    return this.#keepingFailure(async () => {
      const item = this.#items.get(url);
      const image = item && 'path' in item ? await this.#platform.readImageFile?.(item.path) : imageOf(item);
      if (image === undefined) throw new RangeError('there is no such picture');
      this.onMedia?.();
      return readPicture(image, this.#platform.decodeImage, this.#signal);
    });
  }

  readAudio(url: string): Samples | undefined {
    const item = this.#items.get(url);
    this.onMedia?.();
    return item && 'audio' in item ? item.audio : undefined;
  }

  readEmbedding(url: string): Promise<Float32Array> {
    const item = this.#items.get(url);
    if (!item || !('embedding' in item)) return Promise.reject(new RangeError('there is no such embedding'));
    return Promise.resolve(item.embedding);
  }

  /** Awaits a call of the engine. An attachment's own error wins, since only its message crosses the engine. */
  async serve<T>(call: Promise<T>): Promise<T> {
    try {
      return await call;
    } catch (cause) {
      throw this.#failure ?? cause;
    }
  }

  /** The engine waits for each picture with every other answer paused, so it must not wait for a server. */
  async #prefetch(): Promise<void> {
    let bytes = 0;
    for (const [url, item] of this.#items) {
      if (!('image' in item) || bytes >= PREFETCHED_BYTES) continue;
      const image = await fetchPicture(item.image, this.#signal);
      if (image !== item.image && image instanceof Blob) bytes += image.size;
      this.#items.set(url, { image });
    }
  }

  async #keepingFailure<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (cause) {
      this.#failure = cause;
      throw cause;
    }
  }
}
