/** The model cache in the user's cache folder. */

import { link, mkdir, open, readFile, readdir, rename, rm, stat, statfs, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { throwIfAborted } from '../errors.js';
import { sleep } from '../files/http.js';
import { LAYOUT, type Shelf } from '../files/shelf.js';
import { readAt, unlessMissing } from './paths.js';

const POLL_MS = 100;

function isAlive(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch (cause) {
    return (cause as { code?: string }).code === 'EPERM';
  }
}

/** A lock is a file that names its process. It appears whole, and is taken over once that process is gone. */
async function tryLock(path: string): Promise<boolean> {
  const own = `${path}.${crypto.randomUUID()}`;
  await writeFile(own, String(process.pid));
  try {
    await link(own, path);
    return true;
  } catch (cause) {
    if ((cause as { code?: string }).code !== 'EEXIST') throw cause;
    const holder = await readFile(path, 'utf8').catch(unlessMissing);
    if (holder !== null && !isAlive(Number(holder))) await rm(path, { force: true });
    return false;
  } finally {
    await rm(own);
  }
}

export async function openDisk(): Promise<Shelf | null> {
  const root = join(process.env['XDG_CACHE_HOME'] ?? join(homedir(), '.cache'), 'weft', `npm-${LAYOUT}`);
  try {
    await mkdir(root, { recursive: true });
  } catch {
    return null;
  }
  return {
    folders: async () => (await readdir(root)).filter((name) => !name.includes('.')),
    async entries(folder) {
      const sizes = new Map<string, number>();
      for (const name of (await readdir(join(root, folder)).catch(unlessMissing)) ?? []) {
        const found = await stat(join(root, folder, name)).catch(unlessMissing);
        if (found) sizes.set(name, found.size);
      }
      return sizes;
    },
    async read(folder, name, offset, length) {
      const file = await open(join(root, folder, name));
      return readAt(file, offset, length).finally(() => file.close());
    },
    async write(folder, name, bytes) {
      await mkdir(join(root, folder), { recursive: true });
      await writeFile(join(root, folder, 'partial'), bytes);
      await rename(join(root, folder, 'partial'), join(root, folder, name));
    },
    remove: (folder, name = '') => rm(join(root, folder, name), { recursive: true, force: true }),
    room: () => statfs(root).then(({ bavail, bsize }) => bavail * bsize, () => null),
    async lock(folder, { exclusive, signal, onWait }, work) {
      // Readers take no lock, so that a cache that cannot be written still serves.
      if (!exclusive) return work();
      const path = join(root, `${folder}.lock`);
      for (let attempts = 0; !(await tryLock(path)); attempts++) {
        if (attempts === 1) onWait?.();
        await sleep(POLL_MS, signal);
        throwIfAborted(signal);
      }
      return work().finally(() => rm(path, { force: true }));
    },
  };
}
