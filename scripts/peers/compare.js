// Lets Weft and wllama take turns, checks that they did the same work, and prints the medians and their ratios.

import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { startInChromium } from './in-chromium.js';
import { median } from './median.js';

const USAGE =
  'usage: scripts/peers/compare [--cpu [-t THREADS]] MODEL.gguf [-p PROMPT_TOKENS] [-n NEW_TOKENS] [-r ROUNDS] [--require P,D]';
const PHASES = ['prefill', 'decode'];

function readOptions() {
  const count = (short, value) => ({ type: 'string', short, default: value });
  const counts = { p: count('p', '64'), n: count('n', '16'), r: count('r', '3'), t: count('t', '1') };
  const options = { ...counts, require: { type: 'string' }, cpu: { type: 'boolean' } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const [prefill, decode, rounds, threads] = [values.p, values.n, values.r, values.t].map(Number);
  if (positionals.length !== 1) throw new Error(USAGE);
  if (![prefill, decode, rounds, threads].every((n) => Number.isInteger(n) && n > 0)) {
    throw new Error('-p, -n, -r and -t take whole numbers above 0');
  }
  const model = resolve(positionals[0]);
  if (!existsSync(model)) throw new Error(`there is no file ${model}`);
  const targets = (values.require ?? '0,0').split(',').map(Number);
  if (targets.length !== 2 || targets.some(Number.isNaN)) throw new Error('--require takes two ratios, such as 2,3');
  return { model, tokens: { prefill, decode }, rounds, targets, threads, isOnCpu: values.cpu };
}

function check(name, turn, tokens) {
  if (turn.reused) throw new Error(`${name} reused ${turn.reused} tokens of the prompt`);
  for (const phase of PHASES) {
    const done = turn[phase].tokens;
    if (done !== tokens[phase]) throw new Error(`${name}'s ${phase} had ${done} tokens, not ${tokens[phase]}`);
  }
  return turn;
}

/** Resolves once the engine is warm. Its process ends with this one, which closes its stdin. */
async function startOnDawn(name, { model, tokens }) {
  const args = [`${import.meta.dirname}/contender.js`, name.toLowerCase(), model, tokens.prefill, tokens.decode];
  const child = spawn(process.execPath, args, { stdio: ['pipe', 'inherit', 'inherit', 'pipe'] });
  const reports = createInterface({ input: child.stdio[3] })[Symbol.asyncIterator]();
  async function read() {
    const { value, done } = await reports.next();
    if (done) throw new Error(`${name}'s process failed`);
    const turn = JSON.parse(value);
    if (!turn.dispatches) throw new Error(`${name} did not use the GPU: it made no dispatch`);
    return check(name, turn, tokens);
  }
  console.error(`warming up ${name}`);
  const { adapter } = await read();
  const takeTurn = () => {
    child.stdin.write('.');
    return read();
  };
  const place = `Dawn, on ${adapter.name}${adapter.software ? ' (a software adapter)' : ''}`;
  return { name, place, takeTurn, turns: [] };
}

async function startOnCpu(name, options) {
  console.error(`warming up ${name}`);
  const engine = await startInChromium(name, options);
  const takeTurn = async () => check(name, await engine.takeTurn(), options.tokens);
  await takeTurn();
  return { name, place: `the CPU with ${options.threads} threads, in Chromium ${engine.version}`, takeTurn, turns: [] };
}

function printRow(label, ...cells) {
  console.log(label.padEnd(7) + cells.map((cell) => String(cell).padStart(16)).join(''));
}

async function main() {
  const options = readOptions();
  const start = options.isOnCpu ? startOnCpu : startOnDawn;
  const engines = [await start('Weft', options), await start('wllama', options)];
  const [ours, theirs] = engines;
  if (theirs.place !== ours.place) throw new Error(`Weft ran on ${ours.place}, but wllama on ${theirs.place}`);

  for (let round = 1; round <= options.rounds; round++) {
    for (const { name, takeTurn, turns } of engines) {
      const turn = await takeTurn();
      turns.push(turn);
      const [prefill, decode, wall] = [turn.prefill.ms, turn.decode.ms, turn.wallMs].map(Math.round);
      console.error(`round ${round}, ${name}: prefill ${prefill} ms, decode ${decode} ms, whole call ${wall} ms`);
    }
  }

  const speed = ({ turns }, phase) => (1000 * options.tokens[phase]) / median(turns.map((turn) => turn[phase].ms));
  const ratio = (phase) => speed(ours, phase) / speed(theirs, phase);
  console.log(`Both ran on ${ours.place}.`);
  console.log(`${options.tokens.prefill} prompt tokens, ${options.tokens.decode} decoded; medians of ${options.rounds}.\n`);
  printRow('', 'prefill tok/s', 'decode tok/s', 'GPU dispatches');
  for (const engine of engines) {
    printRow(engine.name, ...PHASES.map((phase) => speed(engine, phase).toFixed(2)), engine.turns[0].dispatches || 0);
  }
  printRow('ratio', ...PHASES.map((phase) => `${ratio(phase).toFixed(2)}x`));
  if (!PHASES.every((phase, at) => ratio(phase) >= options.targets[at])) {
    throw new Error(`the targets are ${options.targets[0]}x in prefill and ${options.targets[1]}x in decoding`);
  }
}

await main().catch((error) => {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
});
process.exit();
