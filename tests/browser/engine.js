// The wasm engine inside a page, driven without the form.

import { readFileSync } from 'node:fs';

/**
 * Loads `model` on WebGPU and makes each call, `[method, argument]`, in turn. A result is an array of numbers, or the
 * code of the error.
 */
export function callEngine(page, model, calls) {
  return page.evaluate(
    async ([model, calls]) => {
      const { default: init, Engine } = await import('/wasm/weft.js');
      const { locate } = await import('/dist/files.js');
      let dispatches = 0;
      const { dispatchWorkgroups } = GPUComputePassEncoder.prototype;
      GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...counts) {
        dispatches++;
        dispatchWorkgroups.apply(this, counts);
      };
      await init();
      const ignore = () => {};
      const engine = await Engine.load({ ...locate(model, ignore), backend: 'gpu', onLoad: ignore, onNotice: ignore });
      const results = [];
      for (const [method, argument] of calls) {
        results.push(await engine[method](argument).then((values) => [...(values ?? [])], (error) => error.code));
      }
      engine.free();
      if (dispatches === 0) throw new Error('nothing ran on the GPU');
      return results;
    },
    [model, calls],
  );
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
