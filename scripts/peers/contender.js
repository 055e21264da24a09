// One engine in a process of its own. It loads and warms up, then times one answer for each byte on stdin.
//
//   node contender.js weft|wllama MODEL.gguf PROMPT_TOKENS NEW_TOKENS

import { readSync, writeSync } from 'node:fs';
import { startDawn } from './dawn.js';

const [name, model] = process.argv.slice(2);
const [promptTokens, newTokens] = process.argv.slice(4).map(Number);
const record = await startDawn();
const { open } = await import(`./${name}.js`);
const engine = await open(model, Math.max(512, promptTokens + newTokens + 2));

// The engines' own clocks part the phases, since wllama hands over each token one step late.
// In both, the prefill ends with the first token.
async function answer(words, decoded) {
  await engine.forget();
  const [start, dispatched] = [performance.now(), record.dispatches];
  const { usage, timings } = await engine.complete({ prompt: ' the'.repeat(words), max_tokens: decoded + 1, temperature: 0 });
  return {
    prefill: { tokens: usage.prompt_tokens, ms: timings.prompt_ms },
    decode: { tokens: usage.completion_tokens - 1, ms: timings.predicted_ms },
    wallMs: performance.now() - start,
    reused: usage.prompt_tokens_details.cached_tokens,
    dispatches: record.dispatches - dispatched,
    adapter: record.adapter,
  };
}

const report = (value) => writeSync(3, `${JSON.stringify(value)}\n`);

// A BOS counts towards the prompt's length.
const words = promptTokens - ((await answer(1, 0)).prefill.tokens - 1);
report(await answer(words, newTokens));
// The read blocks, so that Dawn's polling takes no CPU from the other engine's turn.
while (readSync(0, Buffer.alloc(1))) report(await answer(words, newTokens));
process.exit();
