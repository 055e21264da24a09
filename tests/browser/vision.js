// The recorded question about two pictures, for the `qwen3vl` fixture.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expected, fixtures, readNpy, temporaryFolder, weftCommand } from './fixtures.js';

export const recorded = expected('vision');
export const logitsOf = (family) => readNpy(`${fixtures}/vision/${family}.npy`);
export const bytesOf = (name) => readFileSync(`${fixtures}/vision/${name}`);
export const dataUrl = (name) => `data:image/png;base64,${bytesOf(name).toString('base64')}`;

/** `toPicture` gets the name of each picture's file. */
export const rowsWith = (toPicture = dataUrl) =>
  recorded.input.map((row) => (row.image ? { image: toPicture(row.image) } : row));

export function questionWith(toPicture = dataUrl) {
  const part = (given) =>
    given.image ? { type: 'image_url', image_url: { url: toPicture(given.image) } } : { type: 'text', text: given };
  return { messages: [{ role: 'user', content: recorded.content.map(part) }], temperature: 0, max_tokens: 8 };
}

/** As `weft` prints it: without control tokens. */
export const answer = recorded.answer.text.replace('<|vision_start|>', '');

/** The fixture as GGUF files, in a folder of their own. */
export function converted() {
  const folder = temporaryFolder();
  const flags = ['--mmproj', 'mmproj.gguf', '--quant', 'f32'];
  execFileSync(weftCommand, ['convert', `${fixtures}/qwen3vl`, 'm.gguf', ...flags], { cwd: folder, stdio: 'ignore' });
  return { folder, model: readFileSync(`${folder}/m.gguf`), projector: readFileSync(`${folder}/mmproj.gguf`) };
}
