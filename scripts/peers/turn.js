// One timed answer, on any engine. It runs under Node and in a page.

/** Resolves, once the engine is warm, to the way to take a turn. */
export async function warmUp(engine, promptTokens, newTokens) {
  // The engines' own clocks part the phases, since wllama hands over each token one step late.
  // In both, the prefill ends with the first token.
  async function answer(words, decoded) {
    await engine.forget();
    const [start, dispatched] = [performance.now(), engine.dispatches?.()];
    const { usage, timings } = await engine.complete({ prompt: ' the'.repeat(words), max_tokens: decoded + 1, temperature: 0 });
    return {
      prefill: { tokens: usage.prompt_tokens, ms: timings.prompt_ms },
      decode: { tokens: usage.completion_tokens - 1, ms: timings.predicted_ms },
      wallMs: performance.now() - start,
      reused: usage.prompt_tokens_details.cached_tokens,
      dispatches: engine.dispatches?.() - dispatched,
    };
  }

  // A BOS counts towards the prompt's length.
  const words = promptTokens - ((await answer(1, 0)).prefill.tokens - 1);
  return () => answer(words, newTokens);
}

export const contextFor = (promptTokens, newTokens) => Math.max(512, promptTokens + newTokens + 2);

const KEPT_SEQUENCES = 16;

export const weftEngine = (llm) => ({
  // Reuse cannot be turned off, so other prompts take the places of all that are kept.
  async forget() {
    for (let token = 100; token <= 100 + KEPT_SEQUENCES; token++) {
      await llm.completions.create({ prompt: [token, token], max_tokens: 1 });
    }
  },
  complete: (request) => llm.completions.create(request),
});

export const wllamaEngine = (wllama) => ({
  forget() {},
  complete: (request) => wllama.createCompletion({ ...request, cache_prompt: false }),
});
