// Every snippet of the README and the guides, with seeded models in place of released ones.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { Lexer } from 'marked';
import { serveSite } from '../../scripts/web/site.js';
import { launch, root } from './browser.js';
import { fixtures, weftCommand } from './fixtures.js';

const STAND_INS = {
  'HuggingFaceTB/SmolLM2-135M-Instruct': 'qwen35',
  'unsloth/Qwen3.5-0.8B-GGUF:Q4_K_M': 'qwen35',
  'unsloth/Qwen3.5-2B-GGUF:Q4_K_M': 'qwen35',
  'HuggingFaceTB/SmolVLM-256M-Instruct': 'towers/gemma3',
  'openai/whisper-base': 'whisper',
  'sentence-transformers/all-MiniLM-L6-v2': 'bert',
  'cross-encoder/ms-marco-MiniLM-L6-v2': 'retrieval/bert-reranker',
};

const pages = ['README.md', ...readdirSync(`${root}docs/guides`).map((name) => `docs/guides/${name}`)];
const snippets = pages.flatMap((page) => {
  const blocks = Lexer.lex(readFileSync(root + page, 'utf8')).filter(({ type }) => type === 'code');
  return blocks.map(({ lang, text }, at) => ({ page, name: `${page.replace(/\W/g, '-')}-${at}`, lang, text }));
});
const of = (...languages) => snippets.filter(({ lang }) => languages.includes(lang));
const seeded = (text, folder) =>
  Object.entries(STAND_INS).reduce((all, [id, name]) => all.replaceAll(id, `${folder}/${name}/`), text);

// Within the package, its own name resolves.
const folder = `${root}target/snippets`;
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
cpSync(`${fixtures}/whisper/long.flac`, `${folder}/note.flac`);
cpSync(`${fixtures}/towers/wide.png`, `${folder}/photo.png`);

async function run(program, ...args) {
  return promisify(execFile)(program, args, { cwd: folder }).catch(({ stdout, stderr }) => assert.fail(stdout + stderr));
}

test('no snippet is of a kind that nothing checks', () => {
  const crate = readFileSync(`${root}src/lib.rs`, 'utf8');
  for (const { page, lang, text } of snippets) {
    if (lang === 'rust,no_run') assert.ok(crate.includes(`include_str!("../${page}")`), page);
    else if (lang === 'json') JSON.parse(text);
    else assert.ok(['js', 'ts', 'html', 'sh', 'http'].includes(lang), `${page}: ${lang}`);
  }
});

test('JavaScript and TypeScript fit the types', async () => {
  const files = of('js', 'ts').map(({ name, lang, text }) => {
    writeFileSync(`${folder}/${name}.${lang}`, text);
    return `${name}.${lang}`;
  });
  const flags = '--noEmit --strict --checkJs --allowJs --skipLibCheck --module nodenext --target esnext --types node';
  await run(`${root}node_modules/.bin/tsc`, ...flags.split(' '), ...files);
});

test('JavaScript runs under Node', async () => {
  for (const { name, text } of of('js')) {
    writeFileSync(`${folder}/${name}.mjs`, seeded(text, fixtures));
    assert.notEqual((await run(process.execPath, `${name}.mjs`)).stdout, '', name);
  }
});

test('commands run, or name what exists', async () => {
  const { scripts } = JSON.parse(readFileSync(`${root}package.json`, 'utf8'));
  for (const line of of('sh').flatMap(({ text }) => text.split('\n'))) {
    const [program, ...words] = line.split(' ');
    if (program === 'weft') {
      // A server would not end, so only its arguments are read.
      const flag = words[0] === 'serve' ? '--help' : '--backend cpu';
      await run('bash', '-c', `${weftCommand} ${seeded(words.join(' '), fixtures)} ${flag}`);
    } else {
      await run('bash', '-n', '-c', line);
      const path = program === 'cp' ? words[1].replace('node_modules/weft-llm/', '') : program;
      assert.ok(program === 'npm' ? words[1] in scripts : existsSync(root + path), line);
    }
  }
});

test('the page answers in Chromium', async (t) => {
  const map = '<script type="importmap">{ "imports": { "weft-llm": "/weft/dist/index.js" } }</script>';
  writeFileSync(`${folder}/index.html`, seeded(of('html')[0].text, '/models').replace('<script', `${map}<script`));
  const { server, url } = await serveSite(0, { '/': folder, '/weft/': `${root}www`, '/models/': fixtures });
  const browser = await launch({ webgpu: false });
  t.after(() => browser.close().then(() => server.close()));
  const page = await browser.newPage();
  await page.goto(url);
  await page.waitForSelector('#answer:not(:empty)', { state: 'attached' });
  assert.equal(await page.getAttribute('progress', 'value'), '1');
});
