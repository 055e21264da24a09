/** Requests for a file's bytes, from servers that may cut, stall, refuse or change it. */

import { WeftError, messageOf, throwIfAborted } from '../errors.js';
import { withoutQuery } from './names.js';

/** Attempts in a row that get no further. Once bytes have arrived, they last long enough for a change of network. */
const ATTEMPTS = { atFirst: 4, later: 8 };
const FIRST_DELAY_MS = 250;
const LONGEST_BACKOFF_MS = 15_000;
/** The hub counts requests in windows of five minutes. */
const MAX_DELAY_MS = 310_000;
/** How long a server may stay silent, and after how much of that the user is told. */
const STALL_MS = 60_000;
const STALL_NOTICE_MS = 20_000;

export interface RemoteFile {
  name: string;
  url: string;
  headers: Record<string, string>;
  fetch: (url: string, init: { headers: Record<string, string>; cache: 'no-store'; signal: AbortSignal }) => Promise<Response>;
  /** It is known to exist, so its absence is a failure. */
  listed?: boolean;
  /** Known in advance for a hub's large files. */
  sha256?: string | undefined;
  /** Is told why a download stands still. */
  notice: (text: string) => void;
}

export interface HttpResponse {
  /** Where the bytes start. It is 0 if the server ignores ranges. */
  start: number;
  ranged: boolean;
  /** Of the whole file. */
  size: number | undefined;
  /** What changes when the file does. Empty if the server does not say. */
  version: string;
  /** The next bytes, or `undefined` at the end. */
  next(): Promise<Uint8Array | undefined>;
  cancel(): void;
}

/** A failure that another attempt may not meet. */
export class TransientError extends WeftError {
  readonly delayMs: number | undefined;

  constructor(file: RemoteFile, cause: string, delayMs?: number) {
    super('io', `cannot download ${displayUrl(file)}: ${cause}`);
    this.delayMs = delayMs;
  }
}

export function displayUrl(file: RemoteFile): string {
  return withoutQuery(file.url);
}

export function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', done);
      resolve();
    };
    const timer = setTimeout(done, ms);
    signal.addEventListener('abort', done);
  });
}

/** `attempt` reports how far it has got, and getting further than ever earns it new attempts. */
export async function retrying<T>(
  signal: AbortSignal,
  attempt: (reached: (bytes: number) => void) => Promise<T>,
): Promise<T> {
  let failures = 0;
  let furthest = 0;
  const reached = (bytes: number): void => {
    if (bytes <= furthest) return;
    failures = 0;
    furthest = bytes;
  };
  for (;;) {
    throwIfAborted(signal);
    try {
      return await attempt(reached);
    } catch (cause) {
      throwIfAborted(signal);
      if (!(cause instanceof TransientError) || Number(cause.delayMs) > MAX_DELAY_MS) throw cause;
      if (++failures >= (furthest > 0 ? ATTEMPTS.later : ATTEMPTS.atFirst)) throw cause;
      await sleep(cause.delayMs ?? Math.min(FIRST_DELAY_MS * 3 ** (failures - 1), LONGEST_BACKOFF_MS), signal);
    }
  }
}

function isOptional({ name }: RemoteFile): boolean {
  const names = ['chat_template.jinja', 'chat_template.json', 'modules.json', 'config_sentence_transformers.json'];
  return names.includes(name) || /[_/]config\.json$/.test(name);
}

function statusError(file: RemoteFile, { status, headers }: Response): WeftError {
  const message = `the server answered ${String(status)}`;
  if (status === 408 || status === 429 || status >= 500) {
    // The hub says it as `RateLimit: "api";r=0;t=55`.
    const limit = status === 429 ? /(?:^|[;,])\s*t=(\d+)/.exec(headers.get('ratelimit') ?? '')?.[1] : undefined;
    const after = headers.get('retry-after') ?? limit ?? '';
    const delayMs = /^\d+$/.test(after) ? 1000 * Number(after) : Date.parse(after) - Date.now();
    if (delayMs >= 1000 && delayMs <= MAX_DELAY_MS)
      file.notice(`${displayUrl(file)}: the server asks for a wait of ${String(Math.round(delayMs / 1000))} s`);
    return new TransientError(file, message, Number.isNaN(delayMs) ? undefined : delayMs);
  }
  const hint = status === 401 || status === 403 ? '; it may not exist, or it may need a token' : '';
  return new WeftError('io', `cannot download ${displayUrl(file)}: ${message}${hint}`);
}

/** The bytes from `start` on, up to `end` if that is given. `null` if there is no such file. */
export async function request(
  file: RemoteFile,
  signal: AbortSignal,
  start = 0,
  end?: number,
): Promise<HttpResponse | null> {
  throwIfAborted(signal);
  const controller = new AbortController();
  const cancel = (): void => {
    signal.removeEventListener('abort', cancel);
    controller.abort();
  };
  signal.addEventListener('abort', cancel);
  const withStallTimeout = async <T>(work: Promise<T>): Promise<T> => {
    let timer = setTimeout(() => {
      file.notice(`${displayUrl(file)}: nothing has arrived for ${String(STALL_NOTICE_MS / 1000)} s; still waiting`);
      timer = setTimeout(cancel, STALL_MS - STALL_NOTICE_MS);
    }, STALL_NOTICE_MS);
    try {
      return await work;
    } catch (cause) {
      const message = messageOf(cause).replaceAll(file.url, displayUrl(file));
      const why = controller.signal.aborted ? 'the server stopped sending' : `${message} (no connection, or no CORS)`;
      cancel();
      throw new TransientError(file, why);
    } finally {
      clearTimeout(timer);
    }
  };

  const mayBeMissing = !file.listed && (isOptional(file) || file.name.endsWith('.safetensors'));
  // A plain range needs no CORS preflight, and makes browsers ask for the bytes uncompressed. Without `*/*`, a
  // development server does not answer for a missing file with its index page.
  const headers = {
    ...file.headers,
    range: `bytes=${String(start)}-${end === undefined ? '' : String(end - 1)}`,
    accept: mayBeMissing ? 'application/*, text/plain' : '*/*',
  };
  const fetched = await withStallTimeout(file.fetch(file.url, { headers, cache: 'no-store', signal: controller.signal }));
  const { status } = fetched;
  const header = (name: string): string | undefined => fetched.headers.get(name) ?? undefined;
  if (!fetched.ok || !fetched.body) {
    cancel();
    // Object stores answer 403 for what they do not have.
    if (!file.listed && (status === 404 || (status === 403 && isOptional(file)))) return null;
    throw status === 416
      ? new WeftError('io', `${displayUrl(file)} is empty, or has become shorter`)
      : statusError(file, fetched);
  }

  const ranged = status === 206;
  const [, first, total] = /^bytes (\d+)-\d+\/(\d+)/.exec(header('content-range') ?? '') ?? [];
  const begin = ranged ? Number(first ?? start) : 0;
  const length = header('content-encoding') || (ranged && end !== undefined) ? undefined : header('content-length');
  const reader = fetched.body.getReader();
  const read = async (): Promise<Uint8Array | undefined> => (await withStallTimeout(reader.read())).value;
  let pending = await read();
  const opening = new TextDecoder().decode(begin === 0 ? pending?.subarray(0, 64) : undefined);
  if (/^\s*<(!doctype|html)/i.test(opening) || (header('content-type')?.startsWith('text/html') && begin > 0)) {
    cancel();
    throw new WeftError('io', `${displayUrl(file)} is an HTML page, not a model's file`);
  }
  return {
    start: begin,
    ranged,
    size: total ? Number(total) : length ? begin + Number(length) : undefined,
    version: header('etag')?.replace(/^W\//, '') ?? header('last-modified') ?? '',
    async next() {
      const bytes = pending ?? (await read());
      pending = undefined;
      return bytes;
    },
    cancel,
  };
}

/** All that is left of a response. A browser may keep a large Blob on disk. */
export async function toBlob(
  response: HttpResponse,
  onBytes: (count: number) => void = () => undefined,
): Promise<Blob> {
  const parts: Blob[] = [];
  let count = 0;
  try {
    for (let bytes = await response.next(); bytes; bytes = await response.next()) {
      parts.push(new Blob([bytes as Uint8Array<ArrayBuffer>]));
      count += bytes.length;
      onBytes(count);
    }
  } finally {
    response.cancel();
  }
  return new Blob(parts);
}
