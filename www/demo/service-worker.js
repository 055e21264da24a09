// Answers from the network, and from a copy of the site where there is none. Models have the package's own cache.
// scripts/web/demo.js defines FILES and VERSION.
/* global FILES, VERSION */

const PREFIX = `weft-demo ${self.registration.scope} `;
const COPY = PREFIX + VERSION;
const files = FILES.map((file) => new URL(file, self.location).href);

async function install() {
  // Only an isolated page uses the modules with threads, and none uses a grammar.
  const isUsed = (file) => !/weft_grammar/.test(file) && (self.crossOriginIsolated || !/weft_threads/.test(file));
  const requests = files.filter(isUsed).map((file) => new Request(file, { cache: 'no-cache' }));
  await (await caches.open(COPY)).addAll(requests);
  await self.skipWaiting();
}

async function activate() {
  const stale = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== COPY);
  await Promise.all(stale.map((name) => caches.delete(name)));
  await self.clients.claim();
}

self.addEventListener('install', (event) => event.waitUntil(install()));
self.addEventListener('activate', (event) => event.waitUntil(activate()));
self.addEventListener('fetch', (event) => {
  const file = event.request.url.replace(/[?#].*/, '').replace(/\/$/, '/index.html');
  const copy = async () => (await caches.match(file, { cacheName: COPY })) ?? Response.error();
  if (files.includes(file)) event.respondWith(fetch(event.request).catch(copy));
});
