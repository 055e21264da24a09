/** `llm.fetch`: the routes of `weft serve`, answered with no server. The engine makes their bodies and statuses. */

import type { AudioDecoder } from '../audio/samples.js';
import { WeftError } from '../errors.js';
import type { Calls, HostEvent, Route } from '../protocol.js';
import type { LLM } from '../types.js';
import { postedBody } from './body.js';
import { answerForm } from './form.js';
import type { Link } from './link.js';

const POSTED: Route[] = ['chat/completions', 'completions', 'embeddings', 'rerank', 'responses'];
/** Any base URL will do, so only the end of a path counts. */
const ROUTE = /(?:^|\/)(chat\/completions|completions|embeddings|rerank|responses|audio\/trans(?:crip|la)tions|health|models)\/?$|\/models\/(.+)$/;

function refusal(status: number, code: string, message: string, headers: HeadersInit = {}): Response {
  return Response.json({ error: { message, type: 'invalid_request_error', param: null, code } }, { status, headers });
}

/** Resolves at the first part of the body, since only then is the status known. */
function post(link: Link, call: Calls['serve'][0], request: Request): Promise<Response> {
  const { signal } = request;
  const own = new AbortController();
  const stop = (): void => {
    own.abort();
  };
  signal.addEventListener('abort', stop);
  return new Promise((resolve, reject) => {
    let body: ReadableStreamDefaultController<Uint8Array> | undefined;
    const onEvent = (event: HostEvent): void => {
      if (!('part' in event)) return;
      const { status, isStreamed, text } = event.part;
      if (!body) {
        const headers = new Headers({ 'content-type': isStreamed ? 'text/event-stream' : 'application/json' });
        if (status === 429) headers.set('retry-after', '1');
        resolve(new Response(new ReadableStream({ start: (own) => void (body = own), cancel: stop }), { status, headers }));
      }
      body?.enqueue(new TextEncoder().encode(text));
    };
    link
      .call('serve', call, { signal: own.signal, onEvent })
      .then(() => body?.close())
      .catch((cause: unknown) => {
        // A request's signal follows the caller's only while the request itself is held.
        const reason = (request.signal.aborted ? request.signal.reason : cause) as Error;
        body?.error(reason);
        reject(reason);
      })
      .finally(() => {
        signal.removeEventListener('abort', stop);
      });
  });
}

export function createFetch(link: Link, model: string, decode: AudioDecoder, audio: LLM['audio']): LLM['fetch'] {
  const description = { id: model, object: 'model', created: Math.floor(Date.now() / 1000), owned_by: 'weft' };
  return async (input, init) => {
    const request = new Request(typeof input === 'string' ? new URL(input, 'http://localhost/') : input, init);
    request.signal.throwIfAborted();
    const [found, name] = ROUTE.exec(new URL(request.url).pathname) ?? [];
    if (found === undefined) {
      const all = [...POSTED, 'audio/transcriptions', 'audio/translations', 'models'].map((route) => `/v1/${route}`).join(', ');
      return refusal(404, 'not_found', `there is no such route (these exist: ${all}, /health)`);
    }
    const route = POSTED.find((posted) => posted === name);
    const transcriber = name?.startsWith('audio/') && audio[name.slice('audio/'.length) as keyof LLM['audio']];
    const method = route || transcriber ? 'POST' : 'GET';
    if (request.method !== method) return refusal(405, 'method_not_allowed', `this route takes ${method}`, { allow: method });
    if (name === 'health') return Response.json({ status: 'ok' });
    try {
      if (transcriber) return await answerForm(transcriber, request);
      if (!route) return Response.json(name === 'models' ? { object: 'list', data: [description] } : description);
      const body = await postedBody(await request.text(), decode);
      request.signal.throwIfAborted();
      return await post(link, { route, body, model }, request);
    } catch (cause) {
      request.signal.throwIfAborted();
      const isRefusal = cause instanceof WeftError && ['invalid_input', 'unsupported'].includes(cause.code);
      if (isRefusal) return refusal(400, cause.code, cause.message);
      throw cause;
    }
  };
}
