// Ways in which a GPU goes wrong. They run in the calling thread, in a page or on Dawn, and return what they saw.

/** Replaces methods of WebGPU's classes while `work` runs. Each replacement gets the original call, bound. */
export async function patched(classes, replacements, work) {
  const undo = Object.entries(replacements).map(([path, replacement]) => {
    const [name, method] = path.split('.');
    const { prototype } = classes[name];
    const original = prototype[method];
    prototype[method] = function (...args) {
      return replacement.call(this, (...own) => original.apply(this, own), ...args);
    };
    return () => (prototype[method] = original);
  });
  return work().finally(() => undo.forEach((restore) => restore()));
}

/** One row of prompt needs only the kernels of decoding, which are the quickest to compile. */
export const request = { prompt: [9], temperature: 0, max_tokens: 16, logit_bias: { 2: -100 } };

export function faults({ load }, classes, model) {
  const open = (more) => load(model, { backend: 'gpu', kv: 'f32', worker: false, pacing: 'off', ...more });
  const textOf = async (llm, onChunk = () => {}) => {
    let text = '';
    for await (const chunk of await llm.completions.create({ ...request, stream: true }))
      onChunk((text += chunk.choices[0].text));
    return text;
  };
  const attempt = async (options, onLoaded = () => {}, onChunk) => {
    let llm;
    try {
      onLoaded((llm = await open(options)));
      return await textOf(llm, onChunk);
    } catch (error) {
      return error.code;
    } finally {
      await llm?.dispose();
    }
  };

  return {
    /** G1: one model loses a device while loading, another before the prompt, and a third in mid-answer. */
    lostDevice() {
      const devices = [];
      const notices = [];
      const destroy = (number) => devices[number].destroy();
      const requestDevice = async (call, wanted) => devices[devices.push(await call(wanted)) - 1];
      const options = { onProgress: () => destroy(0), onNotice: (text) => notices.push(text) };
      return patched(classes, { 'GPUAdapter.requestDevice': requestDevice }, async () => ({
        text: await attempt(
          options,
          () => destroy(1),
          () => destroy(2),
        ),
        devices: devices.length,
        notices: notices.filter((text) => text.includes('new device')).length,
      }));
    },

    /** The app's device serves the model, outlives it, and is not replaced. */
    async ownDevice(gpu = navigator.gpu) {
      const device = await (await gpu.requestAdapter()).requestDevice();
      const keys = Reflect.ownKeys(device).length;
      let isLost = false;
      device.lost.then(() => (isLost = true));
      const adapters = { 'GPUAdapter.requestDevice': () => Promise.reject(new Error('a second device was asked for')) };
      return patched(classes, adapters, async () => {
        const text = await attempt({ device });
        await device.queue.onSubmittedWorkDone();
        const isUntouched = !isLost && !device.onuncapturederror && Reflect.ownKeys(device).length === keys;
        return { text, isUntouched, afterLoss: await attempt({ device }, () => device.destroy()) };
      });
    },

    /** G2: the buffers with these numbers are refused, one a try. Only a load that checks the kernels has over 32. */
    failedAllocations(numbers) {
      let left;
      const createBuffer = (call, wanted) => call(left-- === 0 ? { ...wanted, size: 2 ** 40 } : wanted);
      return patched(classes, { 'GPUDevice.createBuffer': createBuffer }, async () => {
        const outcomes = [];
        for (left of numbers) {
          const outcome = await attempt(left < 32 ? {} : { cache: 'none' });
          outcomes.push(left < 0 ? outcome : `${left} more buffers were expected`);
        }
        return outcomes;
      });
    },

    /** G8: a driver whose shuffles miss a lane. With the cache, the results of the true driver would be remembered. */
    wrongShuffles() {
      const notices = [];
      const compile = (call, { code, ...rest }) =>
        call({ ...rest, code: code.replace(/(subgroupShuffleXor\(v0), 1u/, '$1, 2u') });
      return patched(classes, { 'GPUDevice.createShaderModule': compile }, async () => ({
        text: await attempt({ onNotice: (text) => notices.push(text), cache: 'none' }),
        notices,
      }));
    },

    /** G10 and G11, with readback as slow as Firefox's. */
    async slowReadback() {
      // A model's first load checks kernels that this answer does not need.
      await attempt();
      const [compiled, used] = [new Set(), new Set()];
      const seen = { waiting: 0, mostWaiting: 0, compiling: 0, mostCompiling: 0, blocking: 0 };
      const replacements = {
        'GPUDevice.createComputePipeline': (call, wanted) => (seen.blocking++, call(wanted)),
        async 'GPUDevice.createComputePipelineAsync'(call, wanted) {
          seen.mostCompiling = Math.max(seen.mostCompiling, ++seen.compiling);
          const pipeline = await call(wanted);
          seen.compiling--;
          compiled.add(pipeline);
          return pipeline;
        },
        'GPUComputePassEncoder.setPipeline': (call, pipeline) => call(used.add(pipeline) && pipeline),
        async 'GPUBuffer.mapAsync'(call, ...args) {
          seen.mostWaiting = Math.max(seen.mostWaiting, ++seen.waiting);
          await Promise.all([call(...args), new Promise((resolve) => setTimeout(resolve, 100))]);
          seen.waiting--;
        },
      };
      return patched(classes, replacements, async () => {
        const text = await attempt();
        return {
          text,
          ...seen,
          compiled: compiled.size,
          unused: [...compiled].filter((one) => !used.has(one)).map(({ label }) => label),
        };
      });
    },

    /** G12: what is alive after these cycles, of which the last one generates. */
    cycles(count) {
      const alive = new Set();
      let made = 0;
      const track = (thing) => (made++, alive.add(thing), thing);
      function destroy(call) {
        alive.delete(this);
        call();
      }
      const replacements = {
        'GPUAdapter.requestDevice': async (call, wanted) => track(await call(wanted)),
        'GPUDevice.createBuffer': (call, wanted) => track(call(wanted)),
        'GPUBuffer.destroy': destroy,
        'GPUDevice.destroy': destroy,
      };
      return patched(classes, replacements, async () => {
        for (let cycle = 1; cycle < count; cycle++) await (await open({ baseline: true })).dispose();
        return { text: await attempt(), alive: alive.size, made };
      });
    },

    /** G3: the most dispatches in one submission of a long prompt, and the most submissions in flight. */
    longPrompt(rows) {
      const seen = { dispatches: 0, inPiece: 0, mostInPiece: 0, flying: 0, mostFlying: 0 };
      const replacements = {
        'GPUComputePassEncoder.dispatchWorkgroups': (call, ...counts) => (
          seen.dispatches++,
          seen.inPiece++,
          call(...counts)
        ),
        'GPUQueue.submit'(call, buffers) {
          call(buffers);
          [seen.mostInPiece, seen.inPiece] = [Math.max(seen.mostInPiece, seen.inPiece), 0];
          seen.mostFlying = Math.max(seen.mostFlying, ++seen.flying);
          this.onSubmittedWorkDone().then(() => seen.flying--);
        },
      };
      return patched(classes, replacements, async () => {
        const llm = await open({ ctx: rows + 1, onNotice: () => {} });
        const { usage } = await llm.completions
          .create({ ...request, prompt: Array(rows).fill(9) })
          .finally(llm.dispose);
        return { ...seen, tokens: usage.total_tokens };
      });
    },
  };
}
