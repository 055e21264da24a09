// Runs one large GGUF file through the wasm build on Dawn, with WebGPU's default limits, in both table modes:
//   node large-model.js FILE

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { globals } from 'webgpu';
import { load } from 'weft-llm';
import init from '../../www/wasm/weft.js';
import { flat, nmse } from './fixtures.js';
import { patched } from './page/faults.js';

const PROMPT = [2, 1000, 50_000, 70];
const NEW_TOKENS = 3;

async function measure(file, tables) {
  const [sizes, seen] = [new Map(), { dispatches: 0, gpuBytes: 0 }];
  const counting = {
    'GPUComputePassEncoder.dispatchWorkgroups': (call, ...counts) => (seen.dispatches++, call(...counts)),
    'GPUDevice.createBuffer'(call, wanted) {
      const buffer = call(wanted);
      sizes.set(buffer, wanted.size);
      seen.gpuBytes = Math.max(
        seen.gpuBytes,
        [...sizes.values()].reduce((sum, size) => sum + size),
      );
      return buffer;
    },
    'GPUBuffer.destroy'(call) {
      sizes.delete(this);
      call();
    },
  };
  return patched(globals, counting, async () => {
    const llm = await load(file, { baseline: true, tables });
    const logits = flat((await llm.logits(PROMPT)).slice(-1));
    assert.ok(logits.every(Number.isFinite));
    // All of the prompt but its last row is cached by now, so each token takes one step.
    const before = seen.dispatches;
    const { choices, usage } = await llm.completions.create({ prompt: PROMPT, temperature: 0, max_tokens: NEW_TOKENS });
    assert.deepEqual(
      [usage.prompt_tokens_details.cached_tokens, usage.completion_tokens],
      [PROMPT.length - 1, NEW_TOKENS],
    );
    await llm.dispose();
    return {
      device: llm.info.device,
      logits,
      text: choices[0].text,
      dispatches: (seen.dispatches - before) / NEW_TOKENS,
      gpuBytes: seen.gpuBytes,
      wasmBytes: (await init()).memory.buffer.byteLength,
    };
  });
}

const megabytes = (bytes) => `${(bytes / 1e6).toFixed(0)} MB`;

/** In a process of its own, since wasm memory never shrinks. */
function report(file, tables) {
  const options = { stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: 1 << 28 };
  const run = JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), file, tables], options));
  const memory = `${megabytes(run.gpuBytes)} of GPU buffers and ${megabytes(run.wasmBytes)} of wasm memory at the peak`;
  console.log(`table in ${tables.padEnd(6)}: ${run.dispatches} dispatches a token, ${memory} (${run.device})`);
  return run;
}

const [file, tables] = process.argv.slice(2);
if (tables) {
  console.log(JSON.stringify(await measure(file, tables)));
} else {
  const [inMemory, inFile] = [report(file, 'memory'), report(file, 'file')];
  const error = nmse(inFile.logits, inMemory.logits);
  console.log(`a file of ${megabytes(statSync(file).size)}: the modes differ by NMSE ${error.toExponential(1)}`);
  assert.ok(error <= 1e-6 && inFile.gpuBytes < inMemory.gpuBytes);
  assert.equal(inFile.text, inMemory.text);
}
