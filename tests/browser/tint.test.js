import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { openPage, root } from './browser.js';

test('every WGSL variant compiles under Tint', async (t) => {
  // The native test `shaders` writes this file.
  const path = `${process.env.CARGO_TARGET_DIR ?? `${root}/target`}/tmp/wgsl-variants.json`;
  const variants = Object.entries(JSON.parse(readFileSync(path, 'utf8')));
  assert.ok(variants.length > 100);
  const nonUniformBarrier = `@compute @workgroup_size(2)
    fn main(@builtin(local_invocation_index) thread: u32) { if (thread == 0u) { workgroupBarrier(); } }`;

  const { page, close } = await openPage();
  t.after(close);
  const complaints = await page.evaluate(
    async (variants) => {
      const open = async (requiredFeatures) => (await navigator.gpu.requestAdapter()).requestDevice({ requiredFeatures });
      const [plain, withSubgroups] = [await open([]), await open(['subgroups'])];
      const complaints = [];
      for (const [name, code] of variants) {
        const device = code.startsWith('enable subgroups;') ? withSubgroups : plain;
        const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
        if (messages.length > 0) complaints.push([name, messages.map((note) => `${note.lineNum}: ${note.message}`)]);
      }
      return complaints;
    },
    [['a control that must fail', nonUniformBarrier], ...variants],
  );
  assert.equal(complaints[0]?.[0], 'a control that must fail');
  assert.deepEqual(complaints.slice(1, 4), []);
  t.diagnostic(`${variants.length} variants`);
});
