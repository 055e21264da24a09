// The `weft` command, installed from the crate and from git.

import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { expected, model } from './fixture.js';
import { headOfRepository, newFolder, root, run } from './project.js';

// The two installations share their dependencies' builds.
const target = newFolder();
process.env.CARGO_TARGET_DIR = target;

async function assertInstallsAndChats(...source) {
  const prefix = newFolder();
  await run(prefix, 'cargo', 'install', '--debug', '--locked', '--root', prefix, ...source);
  const flags = ['--backend', 'cpu', '--temperature', '0', '--max-tokens', '24'];
  assert.equal(await run(prefix, `${prefix}/bin/weft`, 'run', model, 'What is a weft?', ...flags), `${expected}\n`);
}

test('cargo installs it from the packaged crate', async () => {
  // The installation is the verifying build.
  await run(root, 'cargo', 'package', '--locked', '--no-verify', '--allow-dirty');
  const crate = readdirSync(`${target}/package`).find((name) => name.endsWith('.crate'));
  const unpacked = newFolder();
  await run(unpacked, 'tar', '-xzf', `${target}/package/${crate}`, '--strip-components', '1');
  await assertInstallsAndChats('--path', unpacked);
});

test('cargo installs it from a git URL', async () => {
  const { url, commit } = await headOfRepository();
  await assertInstallsAndChats('--git', url, '--rev', commit, 'weft-llm');
});
