// In wasm, Unicode's tables are JavaScript's, so the tokenizers are checked there too.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { after, test } from 'node:test';
import { load } from '../../www/dist/node/index.js';
import { checkpointWith, texts, variants } from './tokenizer-fixtures.js';

const scratch = mkdtempSync(`${tmpdir()}/weft-`);
after(() => rmSync(scratch, { recursive: true }));

async function using(folder, options, work) {
  const llm = await load(folder, { backend: 'cpu', ...options });
  try {
    return await work(llm);
  } finally {
    await llm.dispose();
  }
}

test('every family gives the ids and the texts of tokenizers', async () => {
  for (const [name, { file, ids, decoded }] of Object.entries(variants)) {
    await using(checkpointWith(file, `${scratch}/${name}`), {}, async (llm) => {
      for (const [index, text] of texts.entries()) assert.deepEqual([...(await llm.tokenize(text))], ids[index], name);
      for (const [index, text] of decoded.entries()) assert.equal(await llm.detokenize(ids[index]), text, name);
    });
  }
});

test('preTokenizer stands in for one that is unknown', async () => {
  const file = structuredClone(variants.qwen2.file);
  file.pre_tokenizer.pretokenizers[0].pattern.Regex = 'novasplit';
  const tokenize = (options) => using(checkpointWith(file, `${scratch}/nova`), options, (llm) => llm.tokenize(texts[2]));
  await assert.rejects(tokenize({}), { code: 'unsupported', message: /preTokenizer/ });
  await assert.rejects(tokenize({ preTokenizer: 'nova' }), { code: 'invalid_input', message: /qwen2/ });
  assert.deepEqual([...(await tokenize({ preTokenizer: 'qwen2' }))], variants.qwen2.ids[2]);
});

test("a template that recurses for ever is an error, and a tool's message reaches one that does not", async () => {
  const folder = checkpointWith(variants.gemma4.file, `${scratch}/deep`);
  const recursive = '{% macro f(x) %}{% for a in [1] %}{{ [f(x)] if x }}{% endfor %}{% endmacro %}';
  const ending = "{{ f(messages[0].role == 'user') }}{{ raise_exception(messages[0].role) }}";
  writeFileSync(`${folder}/chat_template.jinja`, recursive + ending);
  await using(folder, {}, async (llm) => {
    const chat = (role) => llm.chat.completions.create({ messages: [{ role, content: '' }] });
    await assert.rejects(chat('user'), { code: 'template', message: /nested/ });
    await assert.rejects(chat('tool'), { code: 'template', message: /: tool$/ });
  });
});
