/** Compiles pipelines asynchronously, and so side by side, for wgpu, which has only the synchronous call. */

interface PipelineDescriptor {
  compute: { module: object };
}

export interface Compiler {
  createComputePipeline(descriptor: PipelineDescriptor): object;
  createComputePipelineAsync(descriptor: PipelineDescriptor): Promise<object>;
}

/**
 * The engine asks for each pipeline twice. The first call starts the work, which `device.compiling` then stands for,
 * and gives a stand-in. The second comes once that has settled, and gives the pipeline.
 */
export function compileAsynchronously(device: Compiler): void {
  const createNow = device.createComputePipeline.bind(device);
  /** By shader module. It is `null` until the pipeline is compiled, and if that fails. */
  const started = new WeakMap<object, object | null>();
  let compiling: Promise<unknown> = Promise.resolve();

  const create = (descriptor: PipelineDescriptor): object => {
    const { module } = descriptor.compute;
    // After a failure, the synchronous call gives the error to the engine's error scope.
    if (started.has(module)) return started.get(module) ?? createNow(descriptor);
    started.set(module, null);
    compiling = device.createComputePipelineAsync(descriptor).then(
      (pipeline) => started.set(module, pipeline),
      () => undefined,
    );
    return {};
  };
  Object.defineProperties(device, { createComputePipeline: { value: create }, compiling: { get: () => compiling } });
}
