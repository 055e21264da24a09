// The tarball under Node, with and without its optional peer.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { before, test } from 'node:test';
import { DAWN, assertChatsUnderNode } from './fixture.js';
import { newProject, pack, run } from './project.js';

let tarball;
before(async () => (tarball = await pack()));

test('it chats on Dawn, and the process ends', { timeout: 120_000 }, async () => {
  await assertChatsUnderNode(await newProject(tarball, DAWN), 'gpu');
});

test('without Dawn it chats on the CPU, and says what the GPU needs', async () => {
  const project = await newProject(tarball);
  assert.ok(!existsSync(`${project}/node_modules/webgpu`));
  await assertChatsUnderNode(project, 'cpu');
  // The provider needs nothing of the SDK's at run time.
  assert.ok(!existsSync(`${project}/node_modules/@ai-sdk`));
  await run(project, process.execPath, '--input-type=module', '-e', "import { languageModel } from 'weft-llm/ai-sdk'");
  await assert.rejects(assertChatsUnderNode(project, 'gpu'), /WeftError: .*webgpu/);
});
