// Bundles what tsc has written for browsers, so that a page without a bundler makes few requests.

import { readdirSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

const shared = { bundle: true, format: 'esm', target: 'es2022', minify: true, sourcemap: true, logLevel: 'warning' };

await build({ ...shared, sourcemap: false, entryPoints: ['www/wasm/weft.js'], outfile: 'www/wasm/weft.js', allowOverwrite: true });

// A worker from another origin, or one that an app has copied, must need no other script.
await build({ ...shared, entryPoints: ['www/src/worker.ts'], outfile: 'www/wasm/worker.js' });
await build({ ...shared, sourcemap: false, entryPoints: ['www/src/recorder.ts'], outfile: 'www/wasm/recorder.js' });
for (const name of readdirSync('www/dist').filter((name) => /^(worker|recorder)\./.test(name))) rmSync(`www/dist/${name}`);

// The other entry points share the class of errors, and Node's shares the glue.
const apart = {
  name: 'apart',
  setup({ onResolve }) {
    onResolve({ filter: /\/errors\.js$/ }, () => ({ path: './errors.js', external: true }));
    onResolve({ filter: /\/wasm\/weft\.js$/ }, () => ({ path: '../wasm/weft.js', external: true }));
  },
};
await build({ ...shared, entryPoints: ['www/src/index.ts'], outfile: 'www/dist/index.js', plugins: [apart] });
