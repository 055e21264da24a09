// Asks a checkpoint one question on WebGPU in Chromium, and prints the answer: node real-model.js CHECKPOINT QUESTION

import { openPage } from './browser.js';

const [checkpoint, content] = process.argv.slice(2);
const { page, close } = await openPage(checkpoint);
const ask = async (content) => {
  const llm = await globalThis.weft.load('/models/', { backend: 'gpu' });
  const { choices } = await llm.chat.completions.create({
    messages: [{ role: 'user', content }],
    temperature: 0,
    max_tokens: 16,
  });
  return `${choices[0].message.content} (${llm.info.device})`;
};
console.log(await page.evaluate(ask, content).finally(close));
