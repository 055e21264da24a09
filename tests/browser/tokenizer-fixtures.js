// The recorded tokenizers of tests/fixtures/tokenizers, as checkpoints that the package can load.

import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const fixtures = fileURLToPath(new URL('../fixtures', import.meta.url));
const recorded = (name) => JSON.parse(readFileSync(`${fixtures}/tokenizers/${name}.json`, 'utf8'));

export const texts = recorded('texts');

/** By name: a `tokenizer.json` as `file`, with the `ids` of each text and the first few `decoded`. */
export const variants = Object.fromEntries(
  ['byte_level', 'sentence_piece', 'word_piece'].map(recorded).flatMap(({ tokenizer, variants }) =>
    Object.entries(variants).map(([name, variant]) => {
      const file = { ...tokenizer };
      for (const [key, value] of Object.entries(variant.patch)) {
        const isPartial = value && !Array.isArray(value) && !value.type;
        file[key] = isPartial ? { ...file[key], ...value } : value;
      }
      return [name, { ...variant, file }];
    }),
  ),
);

/** Makes `folder` a tiny model with this tokenizer. */
export function checkpointWith(file, folder) {
  mkdirSync(folder, { recursive: true });
  for (const name of ['config.json', 'model.safetensors']) cpSync(`${fixtures}/llama/${name}`, `${folder}/${name}`);
  writeFileSync(`${folder}/tokenizer.json`, JSON.stringify(file, null, 2));
  return folder;
}
