/** All that is known of a run so far. It is kept apart from the package's report, which a stop or a failure never gives. */

import type { Benchmark, CheckOptions, DeviceReport, KernelCheck } from 'weft-llm';
import type { Fact, Tone } from '../shared/dom.js';
import { count, plural } from '../shared/format.js';

export interface Run {
  state: 'running' | 'finished' | 'stopped' | 'failed' | 'interrupted';
  started: string;
  only: string;
  baseline: boolean;
  withBenchmark: boolean;
  benchmarkModel: CheckOptions['benchmarkModel'];
  checks: KernelCheck[];
  total: number | null;
  benchmark: Benchmark | null;
  error: string | null;
}

export function verdict({ state, checks, total, only, withBenchmark, error }: Run): { tone: Tone; text: string } {
  const failed = checks.filter((check) => !check.passed).length;
  let where = total === null ? 'before the first check' : `after ${count(checks.length)} of ${plural(total, 'check')}`;
  if (withBenchmark && checks.length === total) where = `during the benchmark, ${where}`;
  const tally = checks.length === 0 ? '' : ` ${failed > 0 ? count(failed) : 'None'} failed.`;
  switch (state) {
    case 'running':
      return { tone: 'plain', text: `Still running, ${where}.${tally}` };
    case 'stopped':
      return { tone: failed > 0 ? 'bad' : 'warn', text: `Stopped ${where}.${tally}` };
    case 'interrupted':
      return { tone: 'bad', text: `The page crashed or was left ${where}.${tally}` };
    case 'failed':
      return { tone: 'bad', text: `An error ended the run ${where}.${tally}\n${error ?? ''}` };
    case 'finished':
      if (failed > 0) return { tone: 'bad', text: `${count(failed)} of ${plural(checks.length, 'check')} failed.` };
      if (checks.length === 0) return { tone: 'warn', text: `No check contains “${only}”.` };
      return {
        tone: 'good',
        text: checks.length === 1 ? 'The one check passed.' : `All ${count(checks.length)} checks passed.`,
      };
  }
}

/** Limits are powers of two, or just under. */
function size(bytes: number): string {
  return `${count(bytes / 2 ** 20)} MiB`;
}

export function deviceFacts({ adapter, memoryBytes }: DeviceReport): Fact[] {
  if (!adapter) return [];
  return [
    ['shader-f16', adapter.shaderF16 ? 'Yes' : 'No'],
    ['Subgroups', adapter.subgroups ? [...new Set(adapter.subgroups)].join(' to ') : 'No'],
    ['Largest buffer', size(adapter.maxBufferBytes)],
    ['Largest binding', size(adapter.maxBindingBytes)],
    ['Memory', memoryBytes === null ? 'Not told' : size(memoryBytes)],
  ];
}

export function nmse(value: number): string {
  return value === 0 ? '0' : value.toExponential(1);
}

/** Why each variant that failed did so. */
export function reasons(check: KernelCheck): string[] {
  return (['portable', 'subgroup'] as const).flatMap((variant) => {
    const result = check[variant];
    return typeof result === 'string' ? [`${variant}: ${result}`] : [];
  });
}
