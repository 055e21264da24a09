// The CPU backend's threads and its four modules, Node's worker, and a module that traps.
/* global weft */

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { load } from 'weft-llm';
import { ISOLATED, launch, root, servePackage } from './browser.js';
import * as given from './fixtures.js';

const { answer, assertClose, expected, families, fixtures, flat, modelOf, nmse, question, readNpy } = given;

/** What a program prints, once it has ended by itself. */
async function printed(program) {
  const flags = ['--input-type=module', '-e', `import { load } from 'weft-llm'; ${program}`];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, flags, { cwd: root, timeout: 100_000 });
  return { lines: stdout.trim().split('\n'), stderr };
}

test('every family gives the same bits on three threads as on one', async () => {
  for (const name of families) {
    const logits = async (threads) => {
      const llm = await load(`${fixtures}/${modelOf(name)}`, { backend: 'cpu', threads, onNotice() {} });
      return flat(await llm.logits(expected(name).input.slice(0, 40)).finally(llm.dispose));
    };
    assert.deepEqual(await logits(3), await logits(1), name);
  }
});

test('F16 weights give the logits that they give natively, subnormal ones among them', async () => {
  const [folder, { input }] = [given.temporaryFolder(), expected('llama')];
  writeFileSync(`${folder}/in.json`, JSON.stringify({ input }));
  const flags = ['--input', 'in.json', '--out', 'out.npy', '--backend', 'cpu', '--kv', 'f32', '--quant', 'f16'];
  await promisify(execFile)(given.weftCommand, ['eval', `${fixtures}/llama`, ...flags], { cwd: folder });
  const llm = await load(`${fixtures}/llama`, { backend: 'cpu', kv: 'f32', quant: 'F16' });
  assertClose(await llm.logits(input).finally(llm.dispose), readNpy(`${folder}/out.npy`), 1e-10);
});

test('a page takes the module that suits it, and each gives the reference', async (t) => {
  const browser = await launch({ webgpu: false });
  t.after(() => browser.close());
  const { input } = expected('llama');
  const run = async ([input, isRelaxed, worker]) => {
    if (!isRelaxed) WebAssembly.validate = () => false;
    const notices = [];
    const logits = async (options) => {
      const own = { worker, threads: 3, kv: 'f32', onNotice: (text) => notices.push(text), ...options };
      const llm = await weft.load('/models/llama/', own);
      return (await llm.logits(input)).flatMap((row) => [...row]);
    };
    return { exact: await logits(), notices, fast: worker ? [] : await logits({ quant: 'Q4_0', precision: 'fast' }) };
  };
  const quantised = await load(`${fixtures}/llama`, { backend: 'cpu', kv: 'f32', quant: 'Q4_0' });
  const reference = flat(await quantised.logits(input).finally(quantised.dispose));
  for (const [headers, isRelaxed, worker, module, helpers] of [
    [{}, false, false, 'weft_bg', 0],
    [{}, true, false, 'weft_relaxed', 0],
    [ISOLATED, false, false, 'weft_threads', 2],
    [ISOLATED, true, false, 'weft_threads_relaxed', 2],
    [ISOLATED, true, true, 'weft_threads_relaxed', 2],
  ]) {
    const site = await servePackage(fixtures, undefined, headers);
    t.after(site.close);
    const requested = [];
    site.server.prependListener('request', ({ url }) => requested.push(url));
    const page = await site.newPage(browser);
    const { exact, fast, notices } = await page.evaluate(run, [input, isRelaxed, worker]);
    assertClose([exact], readNpy(`${fixtures}/llama/logits.npy`));
    assert.ok(worker || nmse(fast, reference) < 1e-3, module);
    assert.deepEqual(
      requested.filter((url) => url.endsWith('.wasm')),
      [`/weft/wasm/${module}.wasm`],
    );
    assert.equal(page.workers().length, helpers + Number(worker), module);
    assert.equal(notices.join().includes('cross-origin isolated'), helpers === 0, notices.join());
    await page.close();
  }
});

test('a model on the GPU does not download the module for threads', async (t) => {
  const [browser, site] = [await launch(), await servePackage(fixtures, undefined, ISOLATED)];
  t.after(() => browser.close().finally(site.close));
  const requested = [];
  site.server.prependListener('request', ({ url }) => requested.push(url));
  await (await site.newPage(browser)).evaluate(() => weft.probe('/models/llama/', { backend: 'gpu' }));
  assert.deepEqual(
    requested.filter((url) => url.endsWith('.wasm')),
    ['/weft/wasm/weft_relaxed.wasm'],
  );
});

test("under Node a worker answers, with no wasm in the caller's thread, and an idle one lets the process end", async () => {
  const { lines } = await printed(`
    delete globalThis.WebAssembly;
    const llm = await load('tests/fixtures/llama', { backend: 'cpu', worker: true, threads: 2 });
    const { choices } = await llm.chat.completions.create(${JSON.stringify(question)});
    console.log(JSON.stringify(choices[0].message.content));`);
  assert.deepEqual(lines.map(JSON.parse), [answer('llama')]);
});

test('a trap is `crashed` for pending and later calls, and no uncaught exception', async () => {
  // The module is refused any more memory, so an allocation that cannot fail does.
  const { lines, stderr } = await printed(`
    const { Memory } = WebAssembly;
    WebAssembly.Memory = function (limits) { return new Memory({ ...limits, maximum: 400 }); };
    const llm = await load('tests/fixtures/llama', { backend: 'cpu' });
    const pending = llm.completions.create({ prompt: 'a', max_tokens: 4000, logit_bias: { 2: -100 } });
    const trapping = llm.completions.create({ prompt: 'a '.repeat(2e6) });
    for (const call of [pending, trapping].map((call) => call.catch((error) => error))) console.log((await call).code);
    console.log(await llm.tokenize('a').catch(({ code, message }) => code + ' ' + message));
    await llm.dispose();`);
  assert.deepEqual(lines.slice(0, 2), ['crashed', 'crashed']);
  assert.match(lines[2], /^crashed .*memory/);
  assert.match(stderr, /weft-llm: .*memory/);
});
