// Weft, as the built package runs under Node.

import { load } from '../../www/dist/node/index.js';
import { weftEngine } from './turn.js';

export async function open(path, ctx) {
  return weftEngine(await load(path, { backend: 'gpu', ctx, speculation: 'off', onNotice() {} }));
}
