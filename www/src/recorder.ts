/** The script of an audio worklet, which passes a stream's samples to the page. It is bundled into www/wasm/recorder.js. */

declare class AudioWorkletProcessor {
  readonly port: MessagePort;
}
declare function registerProcessor(name: string, processor: new () => AudioWorkletProcessor): void;

/** A message for every 128 samples would keep the page busy. */
const PIECE_SAMPLES = 2048;

registerProcessor(
  'weft-recorder',
  class extends AudioWorkletProcessor {
    readonly #piece = new Float32Array(PIECE_SAMPLES);
    #filled = 0;

    process(inputs: Float32Array[][]): boolean {
      for (const sample of inputs[0]?.[0] ?? []) {
        this.#piece[this.#filled] = sample;
        this.#filled = (this.#filled + 1) % PIECE_SAMPLES;
        if (this.#filled === 0) this.port.postMessage(this.#piece);
      }
      return true;
    }
  },
);

export {};
