/** What the host gives to have a source opened. */

import type { ByteSource, Folder } from '../../wasm/weft.js';
import type { CallContext, Settings } from '../protocol.js';
import type { HubId } from './names.js';
import type { CacheStore } from './store.js';

export type OpenFolder = Folder & { close: () => Promise<unknown> };

/** A model in the Hugging Face cache. */
export interface Snapshot {
  folder: OpenFolder;
  commit: string;
  /** The files that the hub is known not to have. */
  absent: string[];
  isOffline: boolean;
}

export interface Storage {
  cacheStore(): Promise<CacheStore | null>;
  hasPaths: boolean;
  /** The folder at a path, if there is such a path. */
  local(name: string): Promise<Folder | null>;
  /** Adds the hub and the token of the environment, where there is one. */
  withHubDefaults?(settings: Settings): Settings;
  findSnapshot?(id: HubId, settings: Settings): Promise<Snapshot | null>;
}

export interface Opening<T> extends CallContext {
  /** Whichever call is under way. A folder outlives the call that made it. */
  running: CallContext;
  storage: Storage;
  settings: Settings;
  /** Only headers will be read, so nothing is downloaded into the cache. */
  headersOnly: boolean;
  /** It calls `opened` once it has found every file valid. */
  use(folder: Folder, opened: () => Promise<void>): Promise<T>;
  /** Is told, for each file that is read from its server, how many bytes of it the cache lacks. */
  onMissing?: (bytes: number) => void;
  /** Is given a folder with the headers of a GGUF file, while the rest of it is downloaded. */
  onHeaders?: ((folder: Folder) => void) | undefined;
}

export const noop = (): Promise<void> => Promise.resolve();

/** Looks for each file once, and notes whether any is read from the network a range at a time. */
export function memoized(folder: Folder): Folder {
  const opened = new Map<string, ByteSource | null>();
  return {
    ...folder,
    get isStreamed() {
      return [...opened.values()].some((source) => source?.isStreamed);
    },
    async open(name, mayPreview) {
      if (!opened.has(name) || opened.get(name)?.isPreview) opened.set(name, await folder.open(name, mayPreview));
      return opened.get(name) ?? null;
    },
  };
}
