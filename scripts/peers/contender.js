// One engine in a process of its own. It loads and warms up, then times one answer for each byte on stdin.
//
//   node contender.js weft|wllama MODEL.gguf PROMPT_TOKENS NEW_TOKENS

import { readSync, writeSync } from 'node:fs';
import { startDawn } from './dawn.js';
import { contextFor, warmUp } from './turn.js';

const [name, model] = process.argv.slice(2);
const [promptTokens, newTokens] = process.argv.slice(4).map(Number);
const record = await startDawn();
const { open } = await import(`./${name}.js`);
const engine = await open(model, contextFor(promptTokens, newTokens));
const takeTurn = await warmUp({ ...engine, dispatches: () => record.dispatches }, promptTokens, newTokens);

// The read blocks, so that Dawn's polling takes no CPU from the other engine's turn.
do writeSync(3, `${JSON.stringify({ ...(await takeTurn()), adapter: record.adapter })}\n`);
while (readSync(0, Buffer.alloc(1)));
process.exit();
