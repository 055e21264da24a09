// The package built by its `prepare` script, from a clone that holds only what is committed.

import { test } from 'node:test';
import { DAWN, assertChatsUnderNode } from './fixture.js';
import { headOfRepository, newProject } from './project.js';

test('npm installs it from a git URL, and it chats on Dawn', async () => {
  const { url, commit } = await headOfRepository();
  await assertChatsUnderNode(await newProject(`git+${url}#${commit}`, DAWN), 'gpu');
});
