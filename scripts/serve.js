// Serves the page on this machine: [PORT=8080] node scripts/serve.js [FOLDER-OF-MODELS]

import { serveSite } from './site.js';

const { url } = await serveSite(Number(process.env.PORT ?? 8080), process.argv[2]);
console.log(`Open ${url}`);
