/** Keeps the pages for use with no network. An insecure page, or a private window, cannot. */
export function workOffline(): void {
  if ('serviceWorker' in navigator) navigator.serviceWorker.register('service-worker.js').catch(() => undefined);
}
