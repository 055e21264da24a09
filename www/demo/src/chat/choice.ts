/** A model that the visitor has chosen. */

import type { LoadOptions, ModelSource } from 'weft-llm';

export type Quant = LoadOptions['quant'];

export interface Choice {
  name: string;
  source: ModelSource;
  quant: Quant;
}

export interface Suggestion extends Choice {
  source: string;
  about: string;
  size: string;
}

/** The first is the default. */
export const SUGGESTIONS: readonly [Suggestion, ...Suggestion[]] = [
  {
    name: 'SmolLM2 135M',
    source: 'HuggingFaceTB/SmolLM2-135M-Instruct',
    quant: undefined,
    about: 'Tiny and quick, though often wrong. Start here.',
    size: 'About 270 MB',
  },
  {
    name: 'Qwen3 0.6B',
    source: 'Qwen/Qwen3-0.6B',
    quant: 'Q8_0',
    about: 'Can think before it answers. Converted as it loads.',
    size: 'About 1.5 GB',
  },
  {
    name: 'Qwen3.5 0.8B',
    source: 'unsloth/Qwen3.5-0.8B-GGUF:Q4_K_M',
    quant: undefined,
    about: 'The newest of the three, in 4 bits. It reads pictures.',
    size: 'About 530 MB',
  },
];

export function suggestionFor(source: string): Suggestion | undefined {
  return SUGGESTIONS.find((suggestion) => suggestion.source === source);
}

/** Only a checkpoint can be converted. */
export function isGguf(name: string): boolean {
  return /[.-]gguf($|[:?#])|^[\w.-]+\/[\w.-]+:\w+$/i.test(name);
}

export function fromText(source: string, quant: Quant): Choice {
  const last = source
    .replace(/[?#].*/, '')
    .split('/')
    .findLast(Boolean);
  return { name: suggestionFor(source)?.name ?? last ?? source, source, quant: isGguf(source) ? undefined : quant };
}

export function fromFiles(files: readonly [File, ...File[]], quant: Quant): Choice {
  const gguf = files.find((file) => isGguf(file.name) && !/mmproj/i.test(file.name));
  const { name } = gguf ?? files.find((file) => file.name.endsWith('.safetensors')) ?? files[0];
  return files.length === 1
    ? { name, source: files[0], quant: undefined }
    : { name, source: files, quant: gguf ? undefined : quant };
}
