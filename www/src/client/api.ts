/** The package's functions, given a way to start a host. */

import { WeftError, abortError, throwIfAborted, toWeftError } from '../errors.js';
import { deleteModel, listModels } from '../files/catalog.js';
import { parseHubId, withoutQuery } from '../files/names.js';
import type { Shelf } from '../files/shelf.js';
import type { Calls, Endpoint, HostEvent, Settings, SourceSpec } from '../protocol.js';
import type {
  CheckOptions,
  CheckReport,
  DeviceOptions,
  LLM,
  LoadOptions,
  ModelCache,
  ModelSource,
  ProbeReport,
} from '../types.js';
import { Link } from './link.js';
import { callOptions, createLlm } from './llm.js';
import * as is from './validate.js';

export interface Environment {
  connect(worker: boolean | undefined, notice: (text: string) => void): Promise<Endpoint>;
  shelf(): Promise<Shelf | null>;
  /** What relative URLs start from. Without one, a relative name is a path. */
  base(): string | undefined;
}

export interface Api {
  load: (source: ModelSource, options?: LoadOptions) => Promise<LLM>;
  probe: (source?: ModelSource, options?: LoadOptions) => Promise<ProbeReport>;
  checkDevice: (options?: CheckOptions) => Promise<CheckReport>;
  cache: ModelCache;
}

const DEVICE = {
  adapter: is.text,
  baseline: is.flag,
  powerPreference: is.oneOf('high-performance', 'low-power'),
  worker: is.flag,
  signal: is.signal,
  onNotice: is.callback,
} satisfies Record<Exclude<keyof DeviceOptions, 'backend'>, is.Rule>;

const LOAD = {
  ...DEVICE,
  backend: is.oneOf('auto', 'gpu', 'cpu'),
  ctx: is.integer(1),
  kv: is.oneOf('f16', 'f32'),
  quant: is.oneOf('Q8_0', 'Q4_0', 'F16', 'BF16', 'F32'),
  stateMemory: is.integer(0),
  preTokenizer: is.text,
  cache: is.oneOf('default', 'reload', 'none'),
  hub: ['an http or https URL', (value) => /^https?:\/\/[^/@]+(\/|$)/.test(String(value))],
  cacheKey: is.text,
  token: ['visible ASCII characters', (value) => typeof value === 'string' && /^[!-~]*$/.test(value)],
  onProgress: is.callback,
} satisfies Record<keyof LoadOptions, is.Rule>;

const CHECK = { ...DEVICE, only: is.text, benchmark: is.flag, onCheck: is.callback } satisfies Record<
  keyof CheckOptions,
  is.Rule
>;

function absolute(name: string | URL, base: string | undefined): string {
  if (/^https?:\/\/[^/?#]*@/i.test(String(name))) {
    throw new WeftError('invalid_input', 'a URL cannot hold a user name or a password');
  }
  if (name instanceof URL) return name.href;
  if (base === undefined || parseHubId(name)) return name;
  if (/^(https?:|blob:|[\w-]+-extension:|\.{0,2}\/)|\/$|\.gguf($|\?)/i.test(name) && URL.canParse(name, base)) {
    return new URL(name, base).href;
  }
  throw new WeftError('invalid_input', `${name} is not a URL, or a hub id such as owner/repo or owner/repo/file.gguf`);
}

function specOf(source: ModelSource, base: string | undefined): SourceSpec {
  const isName = (item: unknown): item is string | URL =>
    (typeof item === 'string' && item !== '') || item instanceof URL;
  if (isName(source)) return { name: absolute(source, base) };
  const items: unknown[] = Array.isArray(source) ? source : [source];
  if (items.length > 0 && items.every((item) => item instanceof Blob)) return { blobs: items };
  if (items.length > 0 && items.every(isName)) {
    const urls = items.map((item) => absolute(item, base));
    if (urls.every((url) => URL.canParse(url))) return { urls };
  }
  throw new WeftError('invalid_input', 'a source is a hub id, a URL, a path, a Blob, or a list of URLs or of Blobs');
}

function nameOf(source: SourceSpec): string {
  if ('blobs' in source) return (source.blobs[0] as Partial<File>).name ?? 'model';
  return withoutQuery('name' in source ? source.name : (source.urls[0] ?? ''));
}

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

export function createApi(environment: Environment): Api {
  /** Starts a host and makes its first call. */
  async function start<M extends 'load' | 'probe' | 'check'>(
    method: M,
    options: LoadOptions & CheckOptions,
    toArgument: (settings: Settings) => Calls[M][0],
  ): Promise<[Link, Calls[M][1]]> {
    const { signal, worker, hub, onProgress, onCheck, onNotice, ...rest } = options;
    const notice = onNotice ?? console.warn.bind(console, 'weft-llm:');
    const onEvent = (event: HostEvent): void => {
      if ('progress' in event) onProgress?.(event.progress);
      else if ('notice' in event) notice(event.notice);
      else if ('check' in event) onCheck?.(event.check, event.done, event.total);
    };
    throwIfAborted(signal);
    const link = new Link(await unlessAborted(environment.connect(worker, notice), signal));
    try {
      return [
        link,
        await link.call(method, toArgument(hub ? { ...rest, hub: String(hub) } : rest), { signal, onEvent }),
      ];
    } catch (cause) {
      await link.dispose();
      throw cause;
    }
  }

  async function withShelf<T>(otherwise: T, work: (shelf: Shelf) => Promise<T>): Promise<T> {
    try {
      const shelf = await environment.shelf();
      return shelf ? await work(shelf) : otherwise;
    } catch (cause) {
      throw toWeftError(cause, 'io');
    }
  }

  const loadOptions = (options: LoadOptions): LoadOptions => is.checked("load's options", options, LOAD);
  return {
    async load(given, options = {}) {
      const source = specOf(given, environment.base());
      const [link, info] = await start('load', loadOptions(options), (settings) => ({ source, settings }));
      return createLlm(link, info, nameOf(source));
    },
    async probe(given, options = {}) {
      const source = given === undefined ? undefined : specOf(given, environment.base());
      const [link, report] = await start('probe', loadOptions(options), (settings) => ({ source, settings }));
      await link.dispose();
      return report;
    },
    async checkDevice(options = {}) {
      const checked = { ...is.checked("checkDevice's options", options, CHECK), backend: 'gpu' } as const;
      const [link, report] = await start('check', checked, (settings) => settings);
      await link.dispose();
      return report;
    },
    cache: {
      list: () => withShelf([], listModels),
      async delete(source, options) {
        const { signal } = callOptions(options);
        is.expect('source', source instanceof URL ? source.href : source, is.text);
        const [name, base] = [String(source), environment.base()];
        // A name from the list, or else a relative URL.
        const resolved = base !== undefined && URL.canParse(name, base) ? new URL(name, base).href : name;
        const remove = (shelf: Shelf, name: string): Promise<boolean> =>
          deleteModel(shelf, name, signal ?? new AbortController().signal);
        return withShelf(false, async (shelf) => (await remove(shelf, name)) || remove(shelf, withoutQuery(resolved)));
      },
    },
  };
}
