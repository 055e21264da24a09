/** The report as plain text, short enough for a bug: every failure, but one line for each op that passed. */

import type { Benchmark, DeviceReport, KernelCheck } from 'weft-llm';
import { gpuProblem } from '../shared/device.js';
import { count, figure, plural } from '../shared/format.js';
import { deviceFacts, nmse, reasons, type Run, verdict } from './run.js';

function deviceLines(device: DeviceReport | string): string[] {
  if (typeof device === 'string') return [`Adapter: unknown. ${device}`];
  const { adapter } = device;
  if (!adapter) return [`Adapter: none. ${gpuProblem(device) ?? ''}`];
  return [
    `Adapter: ${adapter.name}${adapter.software ? ' (software)' : ''}`,
    ...deviceFacts(device).map((fact) => fact.join(': ')),
  ];
}

function failureLines(checks: readonly KernelCheck[]): string[] {
  return checks
    .filter((check) => !check.passed)
    .flatMap((check) => [`FAILED ${check.op}: ${check.name}`, ...reasons(check).map((why) => `  ${why}`)]);
}

function opLines(checks: readonly KernelCheck[]): string[] {
  return [...new Set(checks.map((check) => check.op))].map((op) => {
    const group = checks.filter((check) => check.op === op);
    const errors = group
      .flatMap((check) => [check.portable, check.subgroup])
      .filter((result) => typeof result === 'number');
    const worst = errors.length > 0 ? `, worst NMSE ${nmse(Math.max(...errors))}` : '';
    return `${op}: ${count(group.filter((check) => check.passed).length)} of ${count(group.length)} passed${worst}`;
  });
}

function phaseLines(title: string, { tokens, tokensPerSecond, kernels }: Benchmark['decode']): string[] {
  const lines = kernels
    .toSorted((a, b) => b.ms - a.ms)
    .map(
      ({ kernel, dispatches, ms, share }) =>
        `${count(100 * share).padStart(5)}% ${figure(ms).padStart(7)} ms  ${kernel} x${count(dispatches)}`,
    );
  return [`${title}: ${figure(tokensPerSecond)} tokens/s over ${plural(tokens, 'token')}`, ...lines];
}

function runSections(run: Run): string[][] {
  const { checks, benchmark } = run;
  const options = [
    run.only && `only "${run.only}"`,
    run.baseline && 'baseline',
    !run.withBenchmark && 'no benchmark',
  ].filter(Boolean);
  const summary = [
    `Started: ${run.started}`,
    `Options: ${options.join(', ') || 'none'}`,
    `Result: ${verdict(run).text}`,
  ];
  const last = checks.at(-1);
  // The case after it is the suspect when a driver hangs.
  if (last && run.state !== 'finished') summary.push(`Last check to end: ${last.op}: ${last.name}`);
  const timing = benchmark
    ? [
        `Benchmark: ${benchmark.preset}, ${plural(benchmark.layers, 'layer')}`,
        ...phaseLines('Prompt', benchmark.prefill),
        ...phaseLines('Decode', benchmark.decode),
      ]
    : [];
  return [summary, failureLines(checks), opLines(checks), timing];
}

/** `device` is a string where it is not known, and says why. */
export function reportText(version: string, device: DeviceReport | string, run: Run | undefined): string {
  const head = [`Weft ${version} device report`, `Browser: ${navigator.userAgent}`, ...deviceLines(device)];
  const sections = [head, ...(run ? runSections(run) : [['The checks have not been run.']])];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

export const ROW_HEADER = '| Adapter | Browser | Model | Prompt, tokens/s | Decode, tokens/s | Checks passed | Weft |';

/** A row of a Markdown table, for a benchmark of a whole model. */
export function tableRow(version: string, device: DeviceReport | string, run: Run): string | undefined {
  const { benchmark, checks } = run;
  if (!benchmark || !run.benchmarkModel || typeof device === 'string' || !device.adapter) return undefined;
  const { userAgent } = navigator;
  const browser = ['Edg', 'Firefox', 'Chrome', 'Version'].map((name) => new RegExp(`${name}/\\d+`).exec(userAgent)?.[0]).find(Boolean);
  const system = /Android|iPhone|iPad|Windows|Mac|CrOS/.exec(userAgent)?.[0] ?? 'Linux';
  const speed = ({ tokensPerSecond, tokens }: Benchmark['decode']): string => `${figure(tokensPerSecond)} over ${count(tokens)}`;
  const cells = [
    device.adapter.name + (device.adapter.software ? ' (software)' : '') + (run.baseline ? ', baseline' : ''),
    `${browser?.replace('Version', 'Safari').replace('/', ' ') ?? 'Unknown'}, ${system}`,
    benchmark.preset,
    speed(benchmark.prefill),
    speed(benchmark.decode),
    `${count(checks.filter(({ passed }) => passed).length)} of ${count(checks.length)}`,
    version,
  ];
  return `| ${cells.map((cell) => cell.replaceAll('|', '/')).join(' | ')} |`;
}
