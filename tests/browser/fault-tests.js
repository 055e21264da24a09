// What each of `page/faults.js` must come to, wherever it runs.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'weft-llm';
import { fixtures } from './fixtures.js';
import { request } from './page/faults.js';

/** `run(name, argument)` runs one of the faults on the `gpt2` fixture. A page has its own `gpu`. */
export async function testFaults(run, allocations, gpu) {
  const cpu = await load(`${fixtures}/gpt2`, { backend: 'cpu', kv: 'f32' });
  const { text } = (await cpu.completions.create(request).finally(cpu.dispose)).choices[0];

  test('a device that is lost at any stage is replaced, with a notice, and the answer is the same', async () => {
    assert.deepEqual(await run('lostDevice'), { text, devices: 4, notices: 3 });
  });

  test("the app's own device is used, and left as it was", async () => {
    assert.deepEqual(await run('ownDevice', gpu), { text, isUntouched: true, afterLoss: 'device' });
  });

  test('a failed allocation is an error, and gives no tokens', async () => {
    assert.deepEqual(
      await run('failedAllocations', allocations),
      allocations.map(() => 'out_of_memory'),
    );
  });

  test('subgroup kernels that compute wrongly are dropped, with a notice', async () => {
    const outcome = await run('wrongShuffles');
    assert.equal(outcome.text, text);
    assert.match(outcome.notices.join(), /the fast form of the kernel `norm` failed a check/);
  });

  test('only the kernels needed are compiled, side by side, and slow readbacks overlap', async (t) => {
    const outcome = await run('slowReadback');
    t.diagnostic(`${outcome.compiled} pipelines, and up to ${outcome.mostWaiting} readbacks at once`);
    assert.equal(outcome.text, text);
    // The merge is needed from the 65th row on, and must not stall an answer there.
    assert.deepEqual(outcome.unused, ['attention_merge']);
    assert.ok(outcome.blocking === 0 && outcome.mostCompiling >= 5, JSON.stringify(outcome));
    assert.ok(outcome.compiled <= 20 && outcome.mostWaiting >= 4 && outcome.mostWaiting <= 8);
  });

  test('no buffer or device outlives 20 loads', async () => {
    const { made, ...outcome } = await run('cycles', 20);
    assert.deepEqual(outcome, { text, alive: 0 });
    assert.ok(made > 400);
  });
}
