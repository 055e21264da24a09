// The seeded models, what is expected of them, and files made from them.

import assert from 'node:assert/strict';
import { closeSync, existsSync, mkdtempSync, openSync, readFileSync, readdirSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { root } from './browser.js';

export const fixtures = `${root}tests/fixtures`;
export const families = readdirSync(fixtures).filter((name) => existsSync(`${fixtures}/${name}/logits.npy`));
const { CARGO_TARGET_DIR = `${root}target`, WEFT_PROFILE = 'release' } = process.env;
export const weftCommand = `${CARGO_TARGET_DIR}/${WEFT_PROFILE}/weft`;
export const question = { messages: [{ role: 'user', content: 'What is a weft?' }], temperature: 0, max_tokens: 24 };
export const gguf = readFileSync(`${fixtures}/rwkv7/model.gguf`);

export const expected = (name) => JSON.parse(readFileSync(`${fixtures}/${name}/expected.json`, 'utf8'));
export const answer = (name) => expected(name).answers.greedy.text;
export const modelOf = (name) => (existsSync(`${fixtures}/${name}/model.gguf`) ? `${name}/model.gguf` : `${name}/`);

/** It is removed when the process ends. */
export function temporaryFolder() {
  const folder = mkdtempSync(`${tmpdir()}/weft-`);
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function readNpy(path) {
  const bytes = readFileSync(path);
  return new Float32Array(new Uint8Array(bytes.subarray(10 + bytes.readUInt16LE(8))).buffer);
}

export function nmse(actual, expected) {
  if (actual.length !== expected.length) throw new Error(`${actual.length} values, not ${expected.length}`);
  const sum = (term) => expected.reduce((total, value, at) => total + term(value, actual[at]) ** 2, 0);
  return sum((wanted, got) => wanted - got) / sum((wanted) => wanted);
}

/** Two shards: the metadata alone, then the tensors. */
export function shards() {
  const key = Buffer.from('split.count');
  const entry = Buffer.concat([
    Buffer.from([key.length, 0, 0, 0, 0, 0, 0, 0]),
    key,
    Buffer.from([4, 0, 0, 0, 2, 0, 0, 0]),
  ]);
  const first = Buffer.concat([gguf.subarray(0, 24), entry, gguf.subarray(24, 30_000)]);
  first.writeBigUInt64LE(0n, 8);
  first.writeBigUInt64LE(first.readBigUInt64LE(16) + 1n, 16);
  return [first, gguf];
}

/** A copy of the GGUF file whose output matrix and embedding lie at these distances, and nowhere else. */
export function spread(distances) {
  const [start, pieces] = [Buffer.from(gguf), []];
  for (const [index, name] of ['output.weight', 'token_embd.weight'].entries()) {
    const entry = start.indexOf(Buffer.concat([Buffer.from([name.length, 0, 0, 0, 0, 0, 0, 0]), Buffer.from(name)]));
    // After the name come the rank, two sizes and the type.
    const at = entry + 8 + name.length + 24;
    start.writeBigUInt64LE(start.readBigUInt64LE(at) + BigInt(distances[index]), at);
    pieces.push([distances[index], gguf]);
  }
  return [[0, start], ...pieces];
}

export function writeSparse(path, pieces) {
  const file = openSync(path, 'w');
  for (const [offset, bytes] of pieces) writeSync(file, bytes, 0, bytes.length, offset);
  closeSync(file);
}

/** The same model in 20 MB, with tensors across the borders of the cache's parts. */
export function largeGguf() {
  const pieces = spread([2 ** 23 - 16_000, 20_000_000]);
  const bytes = Buffer.alloc(20_000_000 + gguf.length);
  for (const [offset, piece] of pieces) piece.copy(bytes, offset);
  return bytes;
}

export function cosine(a, b) {
  if (a.length !== b.length) throw new Error(`${a.length} values, not ${b.length}`);
  return a.reduce((sum, value, at) => sum + value * b[at], 0) / Math.hypot(...a) / Math.hypot(...b);
}

export const flat = (rows) => rows.flatMap((row) => [...row]);

export function assertClose(rows, reference, tolerance = 1e-6) {
  const error = nmse(flat(rows), reference);
  assert.ok(error <= tolerance, `NMSE ${error}`);
}

/** A checkpoint's files, by their names after `prefix`. */
export const filesOf = (name, prefix) =>
  Object.fromEntries(
    readdirSync(`${fixtures}/${name}`).map((file) => [prefix + file, readFileSync(`${fixtures}/${name}/${file}`)]),
  );

export const asFiles = (files) => Object.entries(files).map(([name, bytes]) => new File([bytes], name));
