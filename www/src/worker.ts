/** Runs the engine off the page's thread, and keeps the last model loaded. */

import init, { Engine } from '../wasm/weft.js';
import { locate } from './files.js';
import type { ModelChoice, Question, Report } from './messages.js';

let loaded: { key: string; engine: Engine } | undefined;

function report(message: Report): void {
  postMessage(message);
}

function showProgress(what: string, bytes: number, total: number): void {
  const megabytes = (count: number): string => (count / 1e6).toFixed(0);
  report({ kind: 'status', text: `${what}: ${megabytes(bytes)}${total >= bytes ? ` of ${megabytes(total)}` : ''} MB` });
}

function unload(): void {
  loaded?.engine.free();
  loaded = undefined;
}

async function engineFor(choice: ModelChoice): Promise<Engine> {
  const key = JSON.stringify(choice);
  if (loaded?.key === key) return loaded.engine;
  unload();
  report({ kind: 'notice', text: '' });
  await init();
  const engine = await Engine.load({
    ...locate(choice.model, (name, bytes, total) => {
      showProgress(`Downloading ${name}`, bytes, total);
    }),
    backend: choice.backend,
    quant: choice.quant === '' ? undefined : choice.quant,
    onLoad(bytes, total) {
      showProgress('Loading', bytes, total);
    },
    onNotice(text) {
      report({ kind: 'notice', text: `Note: ${text}` });
    },
  });
  loaded = { key, engine };
  return engine;
}

async function answer({ choice, prompt, temperature, maxTokens }: Question): Promise<void> {
  const engine = await engineFor(choice);
  const device = `Running on ${engine.deviceName}`;
  report({ kind: 'status', text: `${device}: reading the question` });
  let first: { time: number; tokens: number } | undefined;
  await engine.chat({
    prompt,
    temperature,
    maxTokens,
    onText(text, tokens) {
      first ??= { time: performance.now(), tokens };
      const speed = (1000 * (tokens - first.tokens)) / (performance.now() - first.time);
      report({ kind: 'text', text });
      report({ kind: 'status', text: speed > 0 ? `${device}: ${speed.toFixed(1)} tokens a second` : device });
    },
  });
}

addEventListener('message', (event: MessageEvent<Question>) => {
  answer(event.data).then(
    () => {
      report({ kind: 'done' });
    },
    (error: unknown) => {
      // A lost device is of no more use, so the next question loads the model again.
      if (error instanceof Error && 'code' in error && error.code === 'Device') unload();
      report({ kind: 'error', text: error instanceof Error ? error.message : String(error) });
    },
  );
});
