// Times every submission of a prompt and its answer on Dawn, with and without pacing for frames.

import { parseArgs } from 'node:util';
import { globals } from 'webgpu';
import { load } from 'weft-llm';
import { contextFor, warmUp, weftEngine } from '../peers/turn.js';

const count = (short, value) => ({ type: 'string', short, default: value });
const { values, positionals } = parseArgs({
  options: { p: count('p', '128'), n: count('n', '16'), r: count('r', '3') },
  allowPositionals: true,
});
const [prefill, decode, rounds] = [values.p, values.n, values.r].map(Number);
if (positionals.length !== 1 || ![prefill, decode, rounds].every((n) => Number.isInteger(n) && n > 0)) {
  throw new Error('usage: scripts/bench-pacing MODEL [-p PROMPT_TOKENS] [-n NEW_TOKENS] [-r ROUNDS]');
}

/** Of each submission: from when the device could start on it until it was reported done. */
let durations = [];
let lastDone = 0;
const { submit } = globals.GPUQueue.prototype;
globals.GPUQueue.prototype.submit = function (buffers) {
  const [submitted, own] = [performance.now(), durations];
  submit.call(this, buffers);
  this.onSubmittedWorkDone().then(() => {
    own.push(performance.now() - Math.max(submitted, lastDone));
    lastDone = performance.now();
  });
};

async function start(pacing) {
  const llm = await load(positionals[0], { backend: 'gpu', ctx: contextFor(prefill, decode), speculation: 'off', pacing });
  const mode = { pacing, llm, turns: [], durations: [] };
  const engine = weftEngine(llm);
  const complete = (request) => {
    durations = mode.durations;
    return engine.complete(request).finally(() => (durations = []));
  };
  mode.takeTurn = await warmUp({ ...engine, complete }, prefill, decode);
  // The first two turns compile the kernels of each size of step.
  for (let turn = 0; turn < 2; turn++) await mode.takeTurn();
  mode.durations = [];
  return mode;
}

const quantile = (numbers, share) => numbers.toSorted((a, b) => a - b)[Math.round(share * (numbers.length - 1))];
const printRow = (...cells) => console.log(cells.map((cell) => String(cell).padStart(15)).join(''));

const modes = [await start('off'), await start('frames')];
for (let round = 0; round < rounds; round++) for (const mode of modes) mode.turns.push(await mode.takeTurn());

const speed = ({ turns }, phase) => quantile(turns.map((turn) => (1000 * turn[phase].tokens) / turn[phase].ms), 0.5);
console.log(`On ${modes[0].llm.info.device}: ${prefill} prompt tokens, ${decode} decoded; medians of ${rounds}.\n`);
printRow('pacing', 'submissions', 'median ms', '99% ms', 'longest ms', 'prefill tok/s', 'decode tok/s');
for (const mode of modes) {
  const times = [0.5, 0.99, 1].map((share) => quantile(mode.durations, share).toFixed(1));
  const speeds = ['prefill', 'decode'].map((phase) => speed(mode, phase).toFixed(1));
  printRow(mode.pacing, Math.round(mode.durations.length / rounds), ...times, ...speeds);
  await mode.llm.dispose();
}
const cost = (phase) => `${(100 * (1 - speed(modes[1], phase) / speed(modes[0], phase))).toFixed(0)}%`;
printRow('cost', '', '', '', '', cost('prefill'), cost('decode'));
