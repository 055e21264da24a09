/** Runs one request, and gives its answer whole or as a stream. */

import { throwIfAborted } from '../errors.js';
import type { HostEvent } from '../protocol.js';
import type { RequestOptions, Stream } from '../types.js';
import type { CallSetup } from './link.js';

type Call = (setup: CallSetup) => Promise<unknown>;

export async function whole(call: Call, options: RequestOptions): Promise<unknown> {
  let response: unknown;
  const onEvent = (event: HostEvent): void => {
    if ('response' in event) response = event.response;
  };
  await call({ ...options, onEvent });
  return response;
}

/** The answer is written whether or not it is being read, so that a forgotten stream cannot block later calls. */
export async function streamed<Chunk>(
  call: Call,
  options: RequestOptions,
  append: (unread: Chunk[], chunk: Chunk) => unknown,
): Promise<Stream<Chunk>> {
  const { signal } = options;
  throwIfAborted(signal);
  const own = new AbortController();
  const forward = (): void => {
    own.abort(signal?.reason);
  };
  signal?.addEventListener('abort', forward);
  const unread: Chunk[] = [];
  let wake: (value?: unknown) => void = () => undefined;
  const nextEvent = (): Promise<unknown> => new Promise((resolve) => (wake = resolve));
  const started = nextEvent();
  const onEvent = (event: HostEvent): void => {
    if ('response' in event) append(unread, event.response as Chunk);
    wake();
  };
  const ending = call({ ...options, signal: own.signal, onEvent });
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
      const chunk = unread.shift();
      if (chunk) yield chunk;
      else await nextEvent();
    }
    await ending;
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
