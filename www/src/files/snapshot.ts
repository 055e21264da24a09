/** A model in the Hugging Face cache. That has only the files which some program has asked for. */

import type { ByteSource } from '../../wasm/weft.js';
import { throwIfAborted } from '../errors.js';
import type { CallContext, Settings } from '../protocol.js';
import { hubOf } from './address.js';
import { request } from './http.js';
import { isProjector } from './names.js';
import type { OpenFolder, Snapshot } from './opening.js';
import { findRemote } from './remote.js';
import { openUncached } from './uncached.js';

/** A file that is missing here, such as a template, may change the answers. So the hub is asked for it, if it can be. */
export async function completed(
  { folder, commit, absent, isOffline }: Snapshot,
  repository: string,
  settings: Settings,
  running: CallContext,
): Promise<OpenFolder> {
  const remote = await findRemote([`${hubOf(settings)}/${repository}/resolve/${commit}/`], settings, running);
  let mayAsk = !isOffline;

  async function fromHub(name: string): Promise<ByteSource | null> {
    const file = remote.file(name);
    if (!file || !mayAsk || absent.includes(name)) return null;
    try {
      // One try, so that a machine with no network does not wait.
      const response = await request(file, running.signal);
      if (!response) return null;
      response.cancel();
    } catch {
      throwIfAborted(running.signal);
      running.emit({ notice: `the hub cannot be asked whether ${repository} has ${name}, so only its cached files are used` });
      mayAsk = false;
      return null;
    }
    return openUncached(file, running);
  }

  return {
    ...folder,
    open: async (name) => (await folder.open(name)) ?? fromHub(name),
    async names() {
      const own = await folder.names();
      return own.some(isProjector) || isOffline ? own : remote.names(running.signal);
    },
  };
}
