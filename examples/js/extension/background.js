// Holds the model, so that it outlives the popup. When Chrome ends an idle worker, the next load is from the cache.
// The package goes beside this file: mkdir -p www && cp -R ../../../www/dist ../../../www/wasm www

import { load } from './www/dist/index.js';

/** @typedef {import('./www/dist/index.js').LLM} LLM */

/** @type {{ source: string, llm: Promise<LLM> } | undefined} */
let current;
/** @type {(text: string) => void} */
let tellNewest = () => {};

/** @param {string} source */
function modelFor(source) {
  if (current?.source !== source) {
    current?.llm.then((old) => old.dispose()).catch(() => {});
    // A port's messages also keep the worker alive through a long download.
    const llm = load(source, {
      onProgress: ({ phase, loaded }) => tellNewest(`${phase}: ${Math.round(loaded / 1e6)} MB`),
    });
    current = { source, llm };
  }
  return current.llm;
}

/** @param {LLM} llm @param {string} text @param {AbortSignal} signal */
async function toneOf(llm, text, signal) {
  const { choices } = await llm.chat.completions.create(
    {
      messages: [{ role: 'user', content: `${text}\n\nIs that text positive or negative? Answer with one word.` }],
      response_format: { type: 'regex', regex: 'Positive|Negative' },
      reasoning_effort: 'none',
      temperature: 0,
    },
    { signal },
  );
  return choices[0].message.content;
}

chrome.runtime.onConnect.addListener((port) => {
  const closed = new AbortController();
  /** @param {string} text */
  const tell = (text) => void (closed.signal.aborted || port.postMessage(text));
  port.onDisconnect.addListener(() => closed.abort());
  port.onMessage.addListener(async ({ model, text }) => {
    tellNewest = tell;
    const loading = modelFor(model);
    try {
      const llm = await loading;
      tell('Reading…');
      tell(`Tone: ${await toneOf(llm, text, closed.signal)}`);
    } catch (error) {
      if (closed.signal.aborted) return;
      tell(`Failed: ${error instanceof Error ? error.message : error}`);
      // After a failed download or a lost device, the next try loads again.
      if (current?.llm === loading) current.source = '';
    }
  });
});
