/** Runs one request, and gives its answer whole or as a stream. */

import { throwIfAborted } from '../errors.js';
import type { GenerateRequest, HostEvent, Piece } from '../protocol.js';
import type { RunOptions, Stream } from '../types.js';
import { type Shaper, totals } from './answers.js';
import { Draft } from './draft.js';
import type { Link } from './link.js';

/** Past this many unread chunks, new pieces join the last one. A slow reader then costs only the answer's text. */
const MOST_UNREAD = 256;

const isPiece = (event: HostEvent): event is Piece => 'text' in event || 'reasoning' in event || 'call' in event;

export async function whole<Whole>(
  link: Link,
  request: GenerateRequest,
  shaper: Shaper<Whole, unknown>,
  options: RunOptions,
): Promise<Whole> {
  const all = new Draft();
  const onEvent = (event: HostEvent): void => {
    if (isPiece(event)) all.add(event);
  };
  const ending = await link.call('generate', request, { ...options, onEvent });
  return shaper.whole(all, ending);
}

/** The answer is written whether or not it is being read, so that a forgotten stream cannot block later calls. */
export async function streamed<Chunk extends object>(
  link: Link,
  request: GenerateRequest,
  shaper: Shaper<unknown, Chunk>,
  { signal, onProgress, usageApart }: RunOptions & { usageApart: boolean },
): Promise<Stream<Chunk>> {
  throwIfAborted(signal);
  const own = new AbortController();
  const forward = (): void => {
    own.abort(signal?.reason);
  };
  signal?.addEventListener('abort', forward);
  const unread: Draft[] = [];
  let wake: (value?: unknown) => void = () => undefined;
  const nextEvent = (): Promise<unknown> => new Promise((resolve) => (wake = resolve));
  const started = nextEvent();
  const onEvent = (event: HostEvent): void => {
    if (isPiece(event)) {
      if (unread.length < MOST_UNREAD) unread.push(new Draft());
      unread.at(-1)?.add(event);
    }
    wake();
  };
  const ending = link.call('generate', request, { signal: own.signal, onProgress, onEvent });
  const state = { running: true };
  const onEnd = (): void => {
    state.running = false;
    signal?.removeEventListener('abort', forward);
    wake();
  };
  // A request that is refused rejects here, and not at its first chunk.
  await Promise.race([ending.finally(onEnd), started.then(() => (state.running ? null : ending))]);

  async function* chunks(): AsyncGenerator<Chunk> {
    while (state.running || unread.length > 0) {
      throwIfAborted(signal);
      const draft = unread.shift();
      if (draft) yield shaper.chunk(draft, null);
      else await nextEvent();
    }
    const ended = await ending;
    const last = shaper.chunk(new Draft(), ended.finish);
    if (usageApart) yield last;
    const withTotals: Chunk = { ...(usageApart ? shaper.chunk(null, null) : last), ...totals(ended) };
    yield withTotals;
  }
  // A generator's own `finally` would not run if it is left before its first chunk.
  const generator = chunks();
  const iterator: AsyncIterableIterator<Chunk> = {
    [Symbol.asyncIterator]: () => iterator,
    next: () => generator.next(),
    return() {
      own.abort();
      return generator.return(undefined);
    },
  };
  return iterator;
}
