/** What tuning runs have found. It lies beside the cached models, in a folder that names no source. */

import type { Settings } from '../protocol.js';
import type { Shelf } from './shelf.js';

const FOLDER = 'tuning';

/** A browser does not name its adapter, but the power preference picks it. A new format gets another name. */
const fileOf = ({ powerPreference = 'high-performance' }: Settings): string => `${powerPreference}-v1.json`;

/** Empty if there is none, or it cannot be read. */
export async function readTunings(shelf: Shelf | null, settings: Settings): Promise<string> {
  try {
    const size = (await shelf?.entries(FOLDER))?.get(fileOf(settings));
    return shelf && size ? new TextDecoder().decode(await shelf.read(FOLDER, fileOf(settings), 0, size)) : '';
  } catch {
    return '';
  }
}

export function writeTunings(shelf: Shelf, settings: Settings, text: string, signal: AbortSignal): Promise<void> {
  const write = (): Promise<void> => shelf.write(FOLDER, fileOf(settings), new TextEncoder().encode(text));
  return shelf.lock(FOLDER, { exclusive: true, signal }, write);
}
