/** The second wasm module, which holds the grammar code. It is fetched on first use, once for a thread. */

import { type Grammars, setGrammars } from '../../wasm/weft.js';
import { WeftError, messageOf } from '../errors.js';
import type { Platform } from './platform.js';

type Tokenize = (text: string) => Uint32Array;

/** See www/grammar/lib.rs. */
type Exports = Record<string, ((number: number) => void) | undefined> & {
  memory: WebAssembly.Memory;
  input(length: number): number;
};

let loading: Promise<void> | undefined;

/** Await it, after `startModule`, before a request with a format or tools. */
export function loadGrammars(platform: Platform): Promise<void> {
  loading ??= compile(platform).catch((cause: unknown) => {
    loading = undefined;
    throw new WeftError('io', `cannot load the wasm module for formats and tools: ${messageOf(cause)}`, { cause });
  });
  return loading;
}

async function compile(platform: Platform): Promise<void> {
  const module = await platform.compile('weft_grammar.wasm');
  setGrammars((tokenize) => instantiate(module, tokenize));
}

/** Each model has an instance, so its memory goes when the model does. */
function instantiate(module: WebAssembly.Module, tokenize: Tokenize): Grammars {
  let outcome: Uint32Array | Error = new Uint32Array();
  // Addresses arrive signed, and a view lasts only until the memory grows.
  const bytes = (at: number, length: number) => new Uint8Array(exports.memory.buffer, at >>> 0, length);
  const words = (at: number, count: number) => new Uint32Array(exports.memory.buffer, at >>> 0, count);
  const text = (at: number, length: number) => new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes(at, length));
  const host = {
    answer(at: number, count: number) {
      outcome = words(at, count).slice();
    },
    fail(at: number, length: number) {
      outcome = new Error(text(at, length));
    },
    tokenize(at: number, length: number, tokensAt: number, room: number) {
      const tokens = tokenize(text(at, length)).subarray(0, room);
      words(tokensAt, room).set(tokens);
      return tokens.length;
    },
  };
  const exports = new WebAssembly.Instance(module, { host }).exports as Exports;
  return {
    run(name, number, input) {
      try {
        bytes(exports.input(input.length), input.length).set(input);
        exports[name]?.(number);
      } catch (cause) {
        const message = `the grammar module stopped (${messageOf(cause)}), as on input that is malformed or too deep`;
        throw Object.assign(new Error(message), { fatal: true });
      }
      if (outcome instanceof Error) throw outcome;
      return outcome;
    },
  };
}
