/** Finds the passages of the visitor's text files that bear on a question. */

import type { LLM } from 'weft-llm';
import { count } from '../shared/format.js';
import { HelperModel, type Waiting } from '../shared/helper-model.js';
import type { Passage, TextFile } from './record.js';

const MAX_FILE_BYTES = 1e6;
/** About what a small embedder reads at once. */
const PASSAGE_CHARACTERS = 600;
const PASSAGES = 3;

const embedder = new HelperModel('search');
/** The vectors of each file's passages, by the model that made them. */
const indexes = new WeakMap<LLM, WeakMap<TextFile, number[][]>>();

export async function readTextFile(file: File): Promise<TextFile> {
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is over the limit of 1 MB for a text file`);
  const text = await file.text();
  if (/[\0\ufffd]/.test(text) || text.startsWith('%PDF'))
    throw new Error(`${file.name} is not a picture, a recording or plain text in UTF-8`);
  if (text.trim() === '') throw new Error(`${file.name} is empty`);
  return { name: file.name, text };
}

/** A passage ends with a paragraph if it is long enough by then, or else with a sentence. */
export function passagesOf({ name, text }: TextFile): Passage[] {
  const passages: Passage[] = [];
  const sentences = new Intl.Segmenter(undefined, { granularity: 'sentence' }).segment(text);
  const runs = new RegExp(`.{1,${String(PASSAGE_CHARACTERS)}}`, 'gsu');
  let line = 1;
  for (const piece of Array.from(sentences, ({ segment }) => segment.match(runs) ?? []).flat()) {
    const last = passages.at(-1);
    const endsParagraph = last && last.text.length > PASSAGE_CHARACTERS / 8 && /\n\s*\n$/.test(last.text);
    if (last && !endsParagraph && last.text.length + piece.length <= PASSAGE_CHARACTERS) last.text += piece;
    else if (piece.trim()) passages.push({ name, line, text: piece });
    line += piece.split('\n').length - 1;
  }
  return passages.map((passage) => ({ ...passage, text: passage.text.trim() }));
}

export function search(files: readonly TextFile[], question: string, waiting: Waiting): Promise<Passage[]> {
  const { signal, onStatus } = waiting;
  return embedder.use(waiting, async (llm) => {
    const embed = async (input: string[], name: string, label: string): Promise<number[][]> => {
      const { data } = await llm.embeddings.create(
        { input, prompt_name: name, truncate: true },
        {
          signal,
          onProgress({ loaded }) {
            onStatus(`Reading ${label}… ${count((100 * loaded) / input.length)}%`);
          },
        },
      );
      return data.map(({ embedding }) => embedding);
    };
    const index = indexes.get(llm) ?? new WeakMap<TextFile, number[][]>();
    indexes.set(llm, index);
    const [query = []] = await embed([question], 'query', 'the question');
    const scored: { passage: Passage; score: number }[] = [];
    for (const file of files) {
      const passages = passagesOf(file);
      const texts = passages.map(({ text }) => text);
      const vectors = index.get(file) ?? (await embed(texts, 'document', file.name));
      index.set(file, vectors);
      for (const [at, passage] of passages.entries())
        scored.push({ passage, score: query.reduce((sum, value, axis) => sum + value * (vectors[at]?.[axis] ?? 0), 0) });
    }
    const best = scored.sort((a, b) => b.score - a.score).slice(0, PASSAGES);
    return best.map(({ passage }) => passage);
  });
}
