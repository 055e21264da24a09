// The model that every installation chats with, and what it must answer.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { root, run } from './project.js';

export const model = `${root}tests/fixtures/llama`;
export const expected = JSON.parse(readFileSync(`${model}/expected.json`, 'utf8')).answers.greedy.text;
export const DAWN = 'webgpu@0.6';

export async function assertChatsUnderNode(project, backend) {
  const answer = await run(project, process.execPath, 'node.js', model, backend);
  assert.deepEqual(JSON.parse(answer), { text: expected, backend });
}
