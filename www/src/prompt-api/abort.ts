/** Work that several signals can abort. */

/** Rejects with the reason of the first signal that fires, at once, whatever `work` does. */
export async function abortable<T>(
  signals: readonly (AbortSignal | null | undefined)[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  for (const signal of signals) signal?.throwIfAborted();
  const own = new AbortController();
  const aborted = new Promise((resolve) => {
    own.signal.addEventListener('abort', resolve);
  });
  const forward = (event: Event): void => {
    own.abort((event.target as AbortSignal).reason);
  };
  for (const signal of signals) signal?.addEventListener('abort', forward);
  try {
    const working = work(own.signal);
    await Promise.race([working, aborted]).catch(() => null);
    own.signal.throwIfAborted();
    return await working;
  } finally {
    for (const signal of signals) signal?.removeEventListener('abort', forward);
  }
}
