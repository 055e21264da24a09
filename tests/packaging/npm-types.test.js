// The tarball's manifest and typings.

import { writeFileSync } from 'node:fs';
import { before, test } from 'node:test';
import { newProject, pack, tool } from './project.js';

const CONSUMER = `
import { load, type Progress } from 'weft-llm';

declare function show(text: string): void;
declare function onProgress(progress: Progress): void;
const { signal } = new AbortController();
const messages = [{ role: 'user' as const, content: 'What is a weft?' }];

const llm = await load('HuggingFaceTB/SmolLM2-135M-Instruct', { onProgress, signal });
const stream = await llm.chat.completions.create({ messages, stream: true });
for await (const chunk of stream) show(chunk.choices[0].delta.content ?? '');
await llm.dispose();

// @ts-expect-error: this would pass if the typings had decayed to any.
await llm.chat.completions.create({ messages, temperature: 'warm' });
`;

let tarball, project;
before(async () => {
  tarball = await pack();
  project = await newProject(tarball, 'typescript@5', 'publint@0.3', '@arethetypeswrong/cli@0.18');
  writeFileSync(`${project}/consumer.ts`, CONSUMER);
});

for (const [module, resolution] of [['preserve', 'bundler'], ['nodenext', 'nodenext']]) {
  test(`a strict consumer type-checks with ${resolution} resolution`, async () => {
    const flags = ['--target', 'es2022', '--module', module, '--moduleResolution', resolution, '--skipDefaultLibCheck'];
    await tool(project, 'tsc', '--noEmit', '--strict', '--exactOptionalPropertyTypes', ...flags, 'consumer.ts');
  });
}

test('publint is clean', () => tool(project, 'publint', '--strict', tarball));

test('are-the-types-wrong is clean', () => tool(project, 'attw', '--profile', 'esm-only', '--no-definitely-typed', tarball));
