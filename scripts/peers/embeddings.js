// What scripts/peers/compare-embeddings runs. Both engines have weights of the same width, and two threads.

import { execFileSync } from 'node:child_process';
import { openSync, readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { ISOLATED, launch, root } from '../../tests/browser/browser.js';
import { serveSite } from '../web/site.js';
import { timePeer, timeWeft } from './embedders.js';
import { median } from './median.js';

const THREADS = 2;
const WORDS = `the weaver threads a weft through each warp while her old loom holds every yarn under even tension so that
  cloth grows row by row into patterns of indigo madder and undyed wool`.split(/\s+/);

/** From 2 to 180 words, most of them short, as titles, queries and paragraphs are. */
function seededTexts(count) {
  let state = 1;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const word = () => WORDS[Math.floor(random() * WORDS.length)];
  return Array.from({ length: count }, () => Array.from({ length: 2 * 90 ** (random() ** 1.5) }, word).join(' '));
}

/** The seconds of a whole run, with its load. */
function natively(texts, type) {
  const { WEFT, LLAMA, MODELS } = process.env;
  const [model, file] = [`${MODELS}/minilm-${type}.gguf`, `${MODELS}/texts.txt`];
  writeFileSync(file, texts.join('\n'));
  const time = (program, flags) => {
    const start = performance.now();
    execFileSync(program, flags, { stdio: [openSync(file), 'ignore', 'ignore'] });
    return (performance.now() - start) / 1000;
  };
  const theirs = (batch) => ['-m', model, '-f', file, '-t', THREADS, '-dev', 'none', '-c', batch, '-b', batch, '-ub', batch];
  const precision = type === 'q8_0' ? 'fast' : 'exact';
  return {
    weft: time(WEFT, ['embed', model, '--backend=cpu', `--precision=${precision}`]),
    // Its attention spans the whole batch, so the best size is a small one.
    peer: Math.min(...[256, 512].map((batch) => time(`${LLAMA}/llama-embedding`, theirs(batch)))),
  };
}

async function inChromium(checkpoint, texts, is8Bit) {
  const mounts = {
    '/': `${root}tests/browser/page`,
    '/weft/': `${root}www`,
    '/scripts/': `${root}scripts/peers`,
    '/models/': checkpoint,
    '/peer/': process.env.WEFT_PEERS,
  };
  const inPage = async ({ engine, texts, is8Bit, threads }) => {
    const { timePeer, timeWeft } = await import('/scripts/embedders.js');
    const rounding = is8Bit ? { quant: 'Q8_0', precision: 'fast' } : {};
    if (engine === 'weft') return timeWeft(globalThis.weft, '/models/', { backend: 'cpu', threads, ...rounding }, texts);
    const peer = await import('/peer/node_modules/@huggingface/transformers/dist/transformers.js');
    Object.assign(peer.env.backends.onnx.wasm, { numThreads: threads, wasmPaths: '/peer/node_modules/onnxruntime-web/dist/' });
    return timePeer(peer, '/peer/', { device: 'wasm', dtype: is8Bit ? 'q8' : 'fp32' }, texts);
  };
  const site = await serveSite(0, mounts, ISOLATED);
  const seconds = {};
  for (const engine of ['weft', 'peer']) {
    const browser = await launch({ webgpu: false });
    const page = await browser.newPage();
    await page.goto(site.url);
    seconds[engine] = await page.evaluate(inPage, { engine, texts, is8Bit, threads: THREADS });
    await browser.close();
  }
  site.server.close();
  return seconds;
}

/** transformers.js is given the browser's build of ONNX Runtime, so that it runs on the same Dawn. */
async function onDawn(checkpoint, texts) {
  const weft = await timeWeft(await import('weft-llm'), checkpoint, { backend: 'gpu' }, texts);
  const modules = `${process.env.WEFT_PEERS}/node_modules`;
  const { create, globals } = await import('webgpu');
  Object.assign(globalThis, globals);
  globalThis.navigator.gpu = create([]);
  const runtime = await import(`${modules}/onnxruntime-web/dist/ort.webgpu.mjs`);
  runtime.env.wasm.numThreads = 1;
  // It would fetch the path that it is given.
  const open = (path, options) => runtime.InferenceSession.create(readFileSync(path), options);
  globalThis[Symbol.for('onnxruntime')] = { ...runtime, InferenceSession: { create: open } };
  const peer = await import(`${modules}/@huggingface/transformers/dist/transformers.node.mjs`);
  peer.env.useWasmCache = false;
  runtime.env.wasm.wasmPaths = `${modules}/onnxruntime-web/dist/`;
  const options = { device: 'auto', dtype: 'fp32', session_options: { executionProviders: ['webgpu'] } };
  return { weft, peer: await timePeer(peer, process.env.WEFT_PEERS, options, texts) };
}

const options = {
  checkpoint: { type: 'string' },
  texts: { type: 'string', short: 'n', default: '2000' },
  rounds: { type: 'string', default: '3' },
};
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const texts = seededTexts(Number(values.texts));
const comparisons = [
  ['native', 'F16, llama.cpp', () => natively(texts, 'f16')],
  ['native', 'Q8_0, llama.cpp', () => natively(texts, 'q8_0')],
  ['wasm', 'F32, transformers.js', () => inChromium(values.checkpoint, texts, false)],
  ['wasm', '8 bits, transformers.js', () => inChromium(values.checkpoint, texts, true)],
  ['webgpu', 'F32, transformers.js', () => onDawn(values.checkpoint, texts)],
];
for (const [place, label, run] of comparisons) {
  if (positionals.length > 0 && !positionals.includes(place)) continue;
  // A shared machine's speed drifts, so the engines take turns. On Dawn, a round is too long to repeat.
  const rounds = [];
  while (rounds.length < (place === 'webgpu' ? 1 : Number(values.rounds))) rounds.push(await run());
  const [weft, peer] = ['weft', 'peer'].map((engine) => median(rounds.map((round) => round[engine])));
  console.error(rounds);
  console.log(`${place}, ${label}: ${peer.toFixed(1)} s, Weft ${weft.toFixed(1)} s: ${(peer / weft).toFixed(2)}x`);
  if (weft > peer) process.exitCode = 1;
}
// Dawn would keep the process alive.
process.exit();
