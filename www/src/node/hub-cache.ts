/** What Hugging Face's own tools have on this machine: a token, a hub, and downloaded models. Nothing is written. */

import { readFile, readdir, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, sep } from 'node:path';
import { chooseGguf } from '../../wasm/weft.js';
import { HUB, hubOf } from '../files/address.js';
import { type HubId, shardsOf } from '../files/names.js';
import type { Snapshot } from '../files/opening.js';
import type { Settings } from '../protocol.js';
import { folderAt } from './paths.js';

/** An empty variable counts as absent. */
const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;

const ownHub = (): string => hubOf({ hub: variable('HF_ENDPOINT') ?? HUB });

export function withHubDefaults(settings: Settings): Settings {
  const hub = settings.hub ?? ownHub();
  // The token of the environment is for the hub of the environment.
  const token = settings.token ?? (hubOf({ hub }) === ownHub() ? variable('HF_TOKEN') : undefined);
  return { ...settings, hub, token };
}

function cacheFolder(): string {
  const home = variable('HF_HOME') ?? join(variable('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'huggingface');
  return variable('HF_HUB_CACHE') ?? join(home, 'hub');
}

/** Without folders, and without links whose blob has been removed. */
async function filesUnder(folder: string): Promise<string[]> {
  const files = [];
  for (const name of await readdir(folder, { recursive: true }).catch(() => [])) {
    if ((await stat(join(folder, name)).catch(() => null))?.isFile()) files.push(name.replaceAll(sep, '/'));
  }
  return files;
}

async function checkpointFiles(folder: string, names: readonly string[]): Promise<string[]> {
  const index = 'model.safetensors.index.json';
  if (names.includes('adapter_model.safetensors')) return ['adapter_config.json'];
  if (!names.includes(index)) return ['config.json', 'model.safetensors'];
  const { weight_map } = JSON.parse(await readFile(join(folder, index), 'utf8')) as { weight_map: object };
  return ['config.json', ...(Object.values(weight_map) as string[])];
}

/** `null` unless all of the model's weights are there. */
export async function findSnapshot({ repository, tag, file }: HubId, settings: Settings): Promise<Snapshot | null> {
  if (hubOf(settings) !== ownHub()) return null;
  const root = join(cacheFolder(), `models--${repository.replace('/', '--')}`);
  try {
    const commit = (await readFile(join(root, 'refs', 'main'), 'utf8')).trim();
    const folder = join(root, 'snapshots', commit);
    const names = await filesUnder(folder);
    const isCheckpoint = !tag && names.some((name) => /^(adapter_)?model\.safetensors/.test(name));
    const gguf = file ?? (isCheckpoint ? undefined : chooseGguf(names, tag));
    const needed = gguf === undefined ? await checkpointFiles(folder, names) : shardsOf(gguf);
    if (!needed.every((name) => names.includes(name))) return null;
    return {
      folder: { ...folderAt(folder, gguf), names: () => Promise.resolve(names) },
      commit,
      absent: await filesUnder(join(root, '.no_exist', commit)),
      isOffline: /^(1|on|yes|true)$/i.test(variable('HF_HUB_OFFLINE') ?? ''),
    };
  } catch {
    // It has no such repository, or no file of that tag.
    return null;
  }
}
