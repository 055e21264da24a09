// The page on loopback, with the files of a folder of models under /models/.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import sirv from 'sirv';

export async function serveSite(port, models) {
  const page = sirv(fileURLToPath(new URL('../www', import.meta.url)), { dev: true });
  const files = models && sirv(models, { dev: true });
  const server = createServer((request, response) => {
    const isModel = files && request.url.startsWith('/models/');
    if (isModel) request.url = request.url.slice('/models'.length);
    (isModel ? files : page)(request, response);
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return { server, url: `http://127.0.0.1:${server.address().port}/` };
}
