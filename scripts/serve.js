// Serves the page on this machine: node scripts/serve.js [PORT]

import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import sirv from 'sirv';

const port = Number(process.argv[2] ?? 8080);
const files = sirv(fileURLToPath(new URL('../www', import.meta.url)), { dev: true });
createServer(files).listen(port, '127.0.0.1', () => console.log(`Open http://127.0.0.1:${port}/`));
