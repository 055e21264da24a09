import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { after, before, test } from 'node:test';
import { openPage, root } from './browser.js';
import { callEngine, nmse, readNpy } from './engine.js';

const fixtures = `${root}/tests/fixtures`;
const weft = `${process.env.CARGO_TARGET_DIR ?? `${root}/target`}/release/weft`;
const families = readdirSync(fixtures).filter((name) => existsSync(`${fixtures}/${name}/logits.npy`));
const folder = mkdtempSync(`${tmpdir()}/weft-`);
let page, close;

before(async () => ({ page, close } = await openPage(fixtures)));
after(async () => {
  rmSync(folder, { recursive: true });
  await close();
});

test('every family is found', () => assert.ok(families.length >= 8));

for (const name of families) {
  test(`${name} gives the reference logits on WebGPU, and its state goes on natively`, async () => {
    const model = existsSync(`${fixtures}/${name}/model.gguf`) ? `${name}/model.gguf` : `${name}/`;
    const { input } = JSON.parse(readFileSync(`${fixtures}/${name}/expected.json`, 'utf8'));
    const reference = readNpy(`${fixtures}/${name}/logits.npy`);
    const [rows, vocabulary] = [66, reference.length / input.length];
    const native = [...readFileSync(`${fixtures}/states/${name}-v1.weft`)];
    const [logits, refusal, saved, loaded] = await callEngine(page, `/models/${model}`, [
      ['logits', input.slice(0, rows)],
      ['loadState', native.slice(0, -1)],
      ['saveState'],
      ['loadState', native],
    ]);
    assert.ok(nmse(logits, reference.subarray(0, rows * vocabulary)) <= 1e-5);
    assert.deepEqual([refusal, loaded], ['InvalidState', []]);

    writeFileSync(`${folder}/state`, new Uint8Array(saved));
    writeFileSync(`${folder}/in.json`, JSON.stringify({ input: input.slice(rows) }));
    const flags = ['--state', 'state', '--input', 'in.json', '--out', 'out.npy', '--backend', 'cpu'];
    execFileSync(weft, ['eval', `${fixtures}/${model}`, ...flags], { cwd: folder });
    assert.ok(nmse(readNpy(`${folder}/out.npy`), reference.subarray(rows * vocabulary)) <= 1e-5);
  });
}
