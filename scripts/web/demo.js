// Completes the demo that tsc has written into www/site: its files, its libraries, its icons and its service worker.

import { createHash } from 'node:crypto';
import { cpSync, readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import sharp from 'sharp';

const SITE = 'www/site';
const LIBRARIES = ['marked', 'temml', 'idb-keyval'];
const PACKAGE_FILES = ['dist/index.js', 'dist/errors.js', 'wasm/weft.js', 'wasm/worker.js', 'wasm/recorder.js'];

const filesOf = (folder) =>
  readdirSync(folder, { recursive: true }).filter((file) => statSync(`${folder}/${file}`).isFile());
const rewrite = (file, change) => writeFileSync(`${SITE}/${file}`, change(readFileSync(`${SITE}/${file}`, 'utf8')));

cpSync('www/demo/public', SITE, { recursive: true });
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
rewrite('check.html', (text) => text.replace('@VERSION@', version));
for (const side of [192, 512]) await sharp(`${SITE}/icon.svg`, { density: 1200 }).resize(side).toFile(`${SITE}/icon-${side}.png`);

const modules = filesOf('www/wasm').filter((file) => file.endsWith('.wasm'));
for (const file of [...PACKAGE_FILES, ...modules.map((name) => `wasm/${name}`)]) cpSync(`www/${file}`, `${SITE}/weft/${file}`);
for (const file of ['LICENSE-APACHE', 'LICENSE-MIT']) cpSync(file, `${SITE}/weft/${file}`);
for (const name of LIBRARIES) {
  await build({ entryPoints: [name], outfile: `${SITE}/${name}/index.js`, bundle: true, minify: true, format: 'esm' });
  const licence = readdirSync(`node_modules/${name}`).find((file) => file.startsWith('LICEN'));
  cpSync(`node_modules/${name}/${licence}`, `${SITE}/${name}/${licence}`);
}

// An import map would be an inline script, which the pages' CSP forbids.
for (const file of filesOf(`${SITE}/js`)) {
  const asPath = (_, start, name) => {
    if (name !== 'weft-llm' && !LIBRARIES.includes(name)) throw new Error(`${file} imports ${name}, which the site lacks`);
    return `${start}'../../${name === 'weft-llm' ? 'weft/dist' : name}/index.js'`;
  };
  rewrite(`js/${file}`, (text) => text.replace(/(^import .* from |\bimport\()'([\w-]+)'/gm, asPath));
}

const files = filesOf(SITE).filter((file) => !/LICEN/.test(file)).sort();
const hash = files.reduce((all, file) => all.update(readFileSync(`${SITE}/${file}`)), createHash('sha256'));
const define = { FILES: JSON.stringify(files), VERSION: JSON.stringify(hash.digest('hex').slice(0, 16)) };
await build({ entryPoints: ['www/demo/service-worker.js'], outfile: `${SITE}/service-worker.js`, define });
