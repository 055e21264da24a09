/** The package's functions, given a way to start a host. */

import type { Recording } from '../audio/live.js';
import type { AudioDecoder } from '../audio/samples.js';
import { WeftError, abortError, throwIfAborted, toWeftError } from '../errors.js';
import { deleteModel, listModels } from '../files/entries.js';
import { canParseUrl } from '../files/names.js';
import type { CacheStore } from '../files/store.js';
import type { Calls, Endpoint, HostEvent, Settings } from '../protocol.js';
import type {
  CheckOptions,
  CheckReport,
  DeviceOptions,
  LLM,
  LoadOptions,
  ModelCache,
  ModelSource,
  ProbeReport,
  TuningReport,
} from '../types.js';
import { Link } from './link.js';
import { createLlm } from './llm.js';
import { LoadProgress } from './load-progress.js';
import { callOptions } from './options.js';
import { pacesFrames, watchVisibility } from './pacing.js';
import { DOWNLOAD, nameOf, projectorSpec, specOf } from './sources.js';
import * as is from './validate.js';

/** The options that say where the host runs. */
export type Placement = Pick<DeviceOptions, 'worker' | 'assets' | 'workerUrl'>;

export interface Environment {
  connect(placement: Placement, notice: (text: string) => void): Promise<Endpoint>;
  cacheStore(): Promise<CacheStore | null>;
  /** What relative URLs start from. Without one, a relative name is a path. */
  base(): string | undefined;
  /** How many touches the screen can follow, where the calling thread can tell. */
  touchPoints?(): number | undefined;
  decodeAudio: AudioDecoder;
  record?: (placement: Placement, stream: MediaStream) => Promise<Recording>;
}

export interface Api {
  load: (source: ModelSource, options?: LoadOptions) => Promise<LLM>;
  probe: (source?: ModelSource, options?: LoadOptions) => Promise<ProbeReport>;
  checkDevice: (options?: CheckOptions) => Promise<CheckReport>;
  tune: (options?: Omit<DeviceOptions, 'backend'>) => Promise<TuningReport>;
  cache: ModelCache;
}

const ADDRESS: is.Rule = ['a URL', (value) => typeof value === 'string' || value instanceof URL];

const DEVICE = {
  adapter: is.text,
  baseline: is.flag,
  powerPreference: is.oneOf('high-performance', 'low-power'),
  worker: is.flag,
  assets: ADDRESS,
  workerUrl: ADDRESS,
  signal: is.signal,
  onNotice: is.callback,
} satisfies Record<Exclude<keyof DeviceOptions, 'backend'>, is.Rule>;

const SOURCE: is.Rule = ['a source, as `load` takes', (value) => ['string', 'object'].includes(typeof value)];

const LOAD = {
  ...DEVICE,
  ...DOWNLOAD,
  backend: is.oneOf('auto', 'gpu', 'cpu'),
  ctx: is.integer(1),
  concurrency: is.integer(1, 32),
  kv: is.oneOf('f16', 'f32', 'q8_0'),
  attention: is.oneOf('auto', 'dense', 'sparse'),
  speculation: is.oneOf('auto', 'always', 'off'),
  precision: is.oneOf('fast', 'exact'),
  autotune: is.oneOf('auto', 'always', 'off'),
  quant: is.oneOf('Q8_0', 'Q4_0', 'F16', 'BF16', 'F32'),
  stateMemory: is.integer(0),
  preTokenizer: is.text,
  chatTemplate: is.text,
  sampling: is.oneOf('auto', 'model', 'off'),
  mmproj: SOURCE,
  imagePixels: is.integer(1),
  tables: is.oneOf('auto', 'memory', 'file'),
  pooling: is.oneOf('mean', 'first', 'last'),
  lora: SOURCE,
  fetch: is.callback,
  threads: is.integer(1, 64),
  pacing: is.oneOf('auto', 'frames', 'off'),
  device: ['a GPUDevice', (value) => is.isRecord(value) && 'queue' in value && 'createBuffer' in value],
  onProgress: is.callback,
} satisfies Record<keyof LoadOptions, is.Rule>;

const CHECK = {
  ...DEVICE,
  only: is.text,
  benchmark: is.flag,
  benchmarkModel: is.oneOf('smollm2-135m', 'qwen3.5-0.8b', 'llama-3.2-1b'),
  onCheck: is.callback,
} satisfies Record<keyof CheckOptions, is.Rule>;

/** A worker's script can stall on its way. */
function unlessAborted(connecting: Promise<Endpoint>, signal: AbortSignal | null | undefined): Promise<Endpoint> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => {
      if (signal) reject(abortError(signal));
      connecting.then(
        (late) => {
          late.close();
        },
        () => undefined,
      );
    };
    signal?.addEventListener('abort', onAbort);
    connecting.finally(() => signal?.removeEventListener('abort', onAbort)).then(resolve, reject);
  });
}

/** A device cannot cross to a worker, and has been chosen already. */
function withOwnDevice(options: LoadOptions): LoadOptions {
  if (!options.device) return options;
  const { worker, backend, adapter, baseline } = options;
  if (worker || backend === 'cpu' || adapter !== undefined || baseline) {
    throw new WeftError('invalid_input', "device cannot be combined with worker, adapter, baseline or backend: 'cpu'");
  }
  return { ...options, worker: false, backend: 'gpu' };
}

export function createApi(environment: Environment): Api {
  /** Starts a host and makes its first call. */
  async function start<M extends 'load' | 'probe' | 'check' | 'tune'>(
    method: M,
    options: Omit<LoadOptions, 'mmproj' | 'lora'> & CheckOptions,
    toArgument: (settings: Settings) => Calls[M][0],
    progress?: LoadProgress,
  ): Promise<[Link, Calls[M][1]]> {
    const { signal, worker, assets, workerUrl, hub, fetch, pacing, onProgress, onCheck, onNotice, ...rest } = options;
    const notice = onNotice ?? console.warn.bind(console, 'weft-llm:');
    const onEvent = (event: HostEvent): void => {
      if ('check' in event) onCheck?.(event.check, event.done, event.total);
      progress?.onEvent(event);
    };
    throwIfAborted(signal);
    const endpoint = await unlessAborted(environment.connect({ worker, assets, workerUrl }, notice), signal);
    const link = new Link(endpoint, { onProgress, notice, fetch });
    const settings: Settings = { ...rest, ...(hub ? { hub: String(hub) } : {}), hasFetch: fetch !== undefined };
    // Checks and timings run at full speed.
    if (method === 'load') {
      settings.pacesFrames = pacesFrames(pacing);
      watchVisibility(() => void link.call('setPacesFrames', pacesFrames(pacing)).catch(() => null), link.closed);
    }
    try {
      return [link, await link.call(method, toArgument(settings), { signal, onEvent, onProgress: progress?.onProgress })];
    } catch (cause) {
      await link.dispose();
      throw cause;
    }
  }

  async function withStore<T>(otherwise: T, work: (store: CacheStore) => Promise<T>): Promise<T> {
    try {
      const store = await environment.cacheStore();
      return store ? await work(store) : otherwise;
    } catch (cause) {
      throw toWeftError(cause, 'io');
    }
  }

  const loadOptions = (options: LoadOptions): LoadOptions =>
    withOwnDevice(is.checked("load's options", options, LOAD));
  return {
    async load(given, options = {}) {
      const base = environment.base();
      const { mmproj, lora, ...own } = loadOptions(options);
      const source = specOf(given, base);
      const projector = mmproj === undefined ? undefined : projectorSpec(mmproj, base);
      const adapter = lora === undefined ? undefined : specOf(lora, base);
      const progress = new LoadProgress(own.onProgress, [projector, adapter].filter(Boolean).length);
      const [link, info] = await start('load', own, (settings) => ({ source, settings }), progress);
      // The model's `cacheKey` must not name any other file.
      const { cache, hub, token, signal } = own;
      const settings = { cache, token, ...(hub ? { hub: String(hub) } : {}), hasFetch: own.fetch !== undefined };
      const setup = { signal, onEvent: progress.onEvent, onProgress: progress.onProgress };
      try {
        if (projector) {
          progress.nextSource();
          await link.call('setProjector', { source: projector, settings }, setup);
        }
        if (adapter) {
          progress.nextSource();
          await link.call('loadAdapter', { source: adapter, settings, scale: 1 }, setup);
        }
        progress.finish();
      } catch (cause) {
        await link.dispose();
        throw cause;
      }
      const { decodeAudio } = environment;
      const record = environment.record?.bind(null, own);
      return createLlm(link, info, { name: nameOf(source), settings, base: () => environment.base(), decodeAudio, record });
    },
    async probe(given, options = {}) {
      const source = given === undefined ? undefined : specOf(given, environment.base());
      const own = loadOptions({ ...loadOptions(options), mmproj: undefined, lora: undefined });
      const touchPoints = environment.touchPoints?.() ?? 0;
      const [link, report] = await start('probe', own, (settings) => ({
        source,
        settings: { ...settings, touchPoints },
      }));
      await link.dispose();
      return report;
    },
    async checkDevice(options = {}) {
      const checked = { ...is.checked("checkDevice's options", options, CHECK), backend: 'gpu' } as const;
      const [link, report] = await start('check', checked, (settings) => settings);
      await link.dispose();
      return report;
    },
    async tune(options = {}) {
      const checked = { ...is.checked("tune's options", options, DEVICE), backend: 'gpu' } as const;
      const [link, report] = await start('tune', checked, (settings) => settings);
      await link.dispose();
      return report;
    },
    cache: {
      list: () => withStore([], listModels),
      async delete(source, options) {
        const { signal } = callOptions(options);
        is.expect('source', source instanceof URL ? source.href : source, is.text);
        const name = String(source);
        const base = environment.base();
        // A name from the list, or else a relative URL.
        const resolved = base !== undefined && canParseUrl(name, base) ? new URL(name, base).href : name;
        const remove = (store: CacheStore, name: string): Promise<boolean> =>
          deleteModel(store, name, signal ?? new AbortController().signal);
        return withStore(false, async (store) => (await remove(store, name)) || remove(store, resolved));
      },
    },
  };
}
