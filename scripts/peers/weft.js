// Weft, as the built package runs under Node.

import { load } from '../../www/dist/node/index.js';

const KEPT_SEQUENCES = 16;

export async function open(path, ctx) {
  const llm = await load(path, { backend: 'gpu', ctx, speculation: 'off', onNotice() {} });
  return {
    // Reuse cannot be turned off, so other prompts take the places of all that are kept.
    async forget() {
      for (let token = 100; token <= 100 + KEPT_SEQUENCES; token++) {
        await llm.completions.create({ prompt: [token, token], max_tokens: 1 });
      }
    },
    complete: (request) => llm.completions.create(request),
  };
}
