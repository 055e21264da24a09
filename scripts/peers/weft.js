// Weft, as the built package runs under Node.

import { load } from '../../www/dist/node/index.js';

export async function open(path, ctx) {
  const llm = await load(path, { backend: 'gpu', ctx, onNotice() {} });
  const unrelated = (await llm.tokenize('?')).slice(-1);
  return {
    // Reuse cannot be turned off, so another prompt takes the last one's place.
    forget: () => llm.completions.create({ prompt: unrelated, max_tokens: 1 }),
    complete: (request) => llm.completions.create(request),
  };
}
