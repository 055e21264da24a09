/**
 * The caller's own `fetch`, from the host. A function cannot cross to a worker, and not every browser can send a stream,
 * so each download has a channel on which the host asks for one chunk after another.
 */

import { messageOf } from '../errors.js';
import type { CallContext, FetchRequest } from '../protocol.js';
import type { Fetch } from '../types.js';
import type { RemoteFile } from './http.js';

type Question = 'next' | 'cancel';
type Reply = { status: number; headers: [string, string][] } | { chunk: Uint8Array | undefined } | { failure: string };

/** A `Response` with one of these can have no body. */
const EMPTY_STATUSES = [204, 205, 304];

/** The host's side. */
export function fetchThrough(emit: CallContext['emit']): RemoteFile['fetch'] {
  return async (url, { headers, signal }) => {
    const { port1: port, port2 } = new MessageChannel();
    let settle: (reply: Reply) => void = () => undefined;
    const receive = async (): Promise<Reply> => {
      const reply = await new Promise<Reply>((resolve) => (settle = resolve));
      if ('failure' in reply) throw new Error(reply.failure);
      return reply;
    };
    port.onmessage = ({ data }: MessageEvent<Reply>) => {
      settle(data);
    };
    // Every download ends with its signal, a finished one too.
    signal.addEventListener('abort', () => {
      settle({ failure: 'it was cancelled' });
      port.postMessage('cancel' satisfies Question);
      port.close();
    });
    emit({ fetch: { url, headers, port: port2 } });
    const head = (await receive()) as Extract<Reply, { status: number }>;
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      signal.throwIfAborted();
      port.postMessage('next' satisfies Question);
      const { chunk } = (await receive()) as Extract<Reply, { chunk: unknown }>;
      if (chunk) controller.enqueue(chunk);
      else controller.close();
    };
    return new Response(EMPTY_STATUSES.includes(head.status) ? null : new ReadableStream({ pull }), head);
  };
}

/** The caller's side. `ended` fires when the host is gone. */
export function answerFetch(fetch: Fetch, { url, headers, port }: FetchRequest, ended: AbortSignal): void {
  const controller = new AbortController();
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  const cancel = (): void => {
    ended.removeEventListener('abort', cancel);
    controller.abort();
    reader?.cancel().catch(() => undefined);
    port.close();
  };
  const reply = async (work: () => Promise<Reply>): Promise<void> => {
    port.postMessage(await work().catch((cause: unknown) => ({ failure: messageOf(cause) })));
  };
  ended.addEventListener('abort', cancel);
  port.onmessage = ({ data }: MessageEvent<Question>) => {
    if (data === 'cancel') cancel();
    // A view would take all of its buffer along.
    else void reply(async () => ({ chunk: (await reader?.read())?.value?.slice() }));
  };
  void reply(async () => {
    const response = await fetch(url, { headers, cache: 'no-store', signal: controller.signal });
    reader = response.body?.getReader();
    return { status: response.status, headers: [...response.headers] };
  });
}
