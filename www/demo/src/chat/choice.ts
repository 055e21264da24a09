/** A model that the visitor has chosen. */

import type { ModelSource } from 'weft-llm';
import { readStored, writeStored } from '../shared/storage.js';
import { type Quant, suggestionFor } from '../shared/suggestions.js';

export const QUANTS = ['Q8_0', 'Q4_0', 'F16'] as const;
const QUANTS_KEY = 'weft-demo-conversions-v1';

export interface Choice {
  name: string;
  source: ModelSource;
  quant: Quant;
  /** A probe tells it, and a refused picture corrects that. */
  takesPictures?: boolean;
}

/** Only a checkpoint can be converted. */
export function isGguf(name: string): boolean {
  return /[.-]gguf($|[:?#])|^[\w.-]+\/[\w.-]+:\w+$/i.test(name);
}

/** What the visitor's spelling of a source has in common with the cache's. */
export function keyOf(source: string): string {
  const absolute = /^\.{0,2}\//.test(source) ? new URL(source, location.href).href : source;
  const bare = absolute.replace(/[?#].*/, '').replace(/^(https?:\/\/)?(www\.)?((huggingface|hf)\.co\/)?/, '');
  return bare.replace(/\/(tree|blob|resolve)\/main\b/, '').replace(/\/$/, '');
}

const storedQuants = (): Record<string, unknown> => ({ ...(readStored('localStorage', QUANTS_KEY) as object) });

export function rememberQuant({ source, quant }: Choice): void {
  if (typeof source === 'string') writeStored('localStorage', QUANTS_KEY, { ...storedQuants(), [keyOf(source)]: quant ?? '' });
}

/** The conversion that this source was last loaded with, or else the suggested one. */
export function usualQuant(source: string): Quant {
  const stored = storedQuants()[keyOf(source)];
  return stored === undefined ? suggestionFor(source)?.quant : QUANTS.find((name) => name === stored);
}

export function fromText(source: string, quant: Quant): Choice {
  const last = source
    .replace(/[?#].*/, '')
    .split('/')
    .findLast(Boolean);
  return { name: suggestionFor(source)?.name ?? last ?? source, source, quant: isGguf(source) ? undefined : quant };
}

/** The files that are no part of the model that `main` belongs to. */
function strays(files: readonly File[], main: File): File[] {
  if (!isGguf(main.name)) return files.filter(({ name }) => isGguf(name));
  const stem = (name: string): string => name.replace(/-\d{5}-of-/, '');
  const projector = files.find(({ name }) => isGguf(name) && /mmproj/i.test(name));
  return files.filter((file) => file !== projector && stem(file.name) !== stem(main.name));
}

/** It throws if they are not the files of one model. */
export function fromFiles(files: readonly [File, ...File[]], quant: Quant): Choice {
  if (files.length === 1) return { name: files[0].name, source: files[0], quant: undefined };
  const names = (some: readonly File[]): string => some.map(({ name }) => name).join(', ');
  const gguf = files.find(({ name }) => isGguf(name) && !/mmproj/i.test(name));
  const main = gguf ?? files.find(({ name }) => name.endsWith('.safetensors'));
  if (!main) throw new Error(`none of ${names(files)} is a model's GGUF or safetensors file`);
  const stray = strays(files, main);
  if (stray.length > 0) throw new Error(`${names(stray)} does not belong with ${main.name}. Pick the files of one model`);
  return { name: main.name, source: files, quant: gguf ? undefined : quant };
}
