// A file server and a hub on loopback, which can misbehave as real ones do.

import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

/** No fault, for the request that learns a large file's size before its headers are checked. */
export const SIZING = {};

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/**
 * Serves `files`, by path. `/owner/repo/resolve/COMMIT/` serves those under `/hub/`. Each request for a model's
 * weights, other than for a bounded range, takes the next of `faults`: a status, or
 * `{ cutAt, stallAt, html, rateLimit, ignoreRange, corrupt, then }`.
 */
export async function mockServer(files) {
  const mock = { files, faults: [], always: {}, refused: [], requests: [], sent: 0, etags: true };
  const server = createServer((request, response) => {
    const { range, authorization, accept } = request.headers;
    const url = decodeURIComponent(request.url.replace(/\?.*/, ''));
    response.setHeader('access-control-allow-origin', '*');
    response.setHeader('access-control-allow-headers', 'authorization, range');
    response.setHeader('access-control-expose-headers', 'etag, content-range, retry-after, ratelimit');
    if (request.method === 'OPTIONS') return response.writeHead(204).end();
    const isBounded = /-\d/.test(range ?? '');
    mock.requests.push({ url, start: Number(/\d+/.exec(range ?? '0')), isBounded, authorization, accept });
    if (/^\/api\/models\/owner\/repo\/revision\/(main|c0ffee)$/.test(url)) {
      const onHub = Object.entries(files).filter(([path]) => path.startsWith('/hub/'));
      const siblings = onHub.map(([path, bytes]) => ({ rfilename: path.slice(5), lfs: { sha256: sha256(bytes) } }));
      return response.end(JSON.stringify({ sha: 'c0ffee', siblings }));
    }
    const bytes = files[url.replace('/owner/repo/resolve/c0ffee/', '/hub/')];
    if (!bytes || mock.refused.includes(url)) return response.writeHead(404).end();
    const fault = (!isBounded && /\.(gguf|safetensors)$/.test(url) ? mock.faults.shift() : undefined) ?? mock.always;
    if (typeof fault === 'number') return response.writeHead(fault, { 'retry-after': '0' }).end();
    if (fault.rateLimit) return response.writeHead(429, { ratelimit: fault.rateLimit }).end();
    if (fault.html) return response.writeHead(200, { 'content-type': 'text/html' }).end('<!DOCTYPE html><p>Log in');
    send(mock, response, bytes, fault.ignoreRange ? undefined : range, fault);
    fault.then?.();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  mock.url = `http://127.0.0.1:${server.address().port}`;
  mock.close = () => {
    server.close();
    server.closeAllConnections();
  };
  return mock;
}

async function send(mock, response, bytes, range, { cutAt, stallAt, corrupt, chunked }) {
  const [, first = 0, last] = /(\d+)-(\d+)?/.exec(range ?? '') ?? [];
  const [start, end] = [Number(first), last ? Number(last) + 1 : bytes.length];
  if (mock.etags) response.setHeader('etag', `"${bytes.length}-${sha256(bytes.subarray(0, 400_000))}"`);
  if (range) response.setHeader('content-range', `bytes ${start}-${end - 1}/${bytes.length}`);
  response.writeHead(range ? 206 : 200, chunked ? {} : { 'content-length': end - start });
  const stop = Math.min(end, cutAt ?? stallAt ?? end);
  for (let at = start; at < stop && !response.destroyed; at += 65_536) {
    const piece = Buffer.from(bytes.subarray(at, Math.min(at + 65_536, stop)));
    if (corrupt && at > start) piece[0] ^= 1;
    await new Promise((resolve) => response.write(piece, resolve));
    mock.sent += piece.length;
  }
  if (stallAt !== undefined) return;
  // The client is given time to read what was sent, which a reset would discard.
  if (stop < end && !chunked) setTimeout(() => response.destroy(), 300);
  else response.end();
}
