/** The page that checks this device. */

import { checkDevice, type DeviceReport, type KernelCheck, probe } from 'weft-llm';
import { copyButton } from '../shared/copy.js';
import { gpuProblem } from '../shared/device.js';
import { byId, factNodes, onSingleClick, onSubmit, setNote, swap } from '../shared/dom.js';
import { codeOf, messageOf } from '../shared/errors.js';
import { count, plural } from '../shared/format.js';
import { workOffline } from '../shared/offline.js';
import { readStored, writeStored } from '../shared/storage.js';
import { chart } from './chart.js';
import { reportText, ROW_HEADER, tableRow } from './report.js';
import { deviceFacts, type Run, verdict } from './run.js';
import { CheckTable } from './table.js';

const version = byId('version', HTMLMetaElement).content;
const KEY = `weft-demo-run-${version}`;

const query = new URLSearchParams(location.search);
const only = byId('only', HTMLInputElement);
const baseline = byId('baseline', HTMLInputElement);
const withBenchmark = byId('with-benchmark', HTMLInputElement);
const shape = byId('shape', HTMLSelectElement);
const bar = byId('bar', HTMLProgressElement);
const table = new CheckTable(byId('table'));

let device: DeviceReport | string = 'It has not answered yet.';
let run: Run | undefined;
let controller: AbortController | undefined;

function showDevice(report: DeviceReport): void {
  device = report;
  const problem = gpuProblem(report);
  if (!report.adapter)
    setNote(byId('device'), 'bad', `${problem ?? ''}\nThere is no GPU to check. The chat still works, on the CPU.`);
  else if (problem)
    setNote(byId('device'), 'warn', `${report.adapter.name}\n${problem} Until then the checks are very slow.`);
  else setNote(byId('device'), 'good', report.adapter.name);
  // A whole model would keep a software adapter busy for minutes.
  if (report.adapter?.software && !run && !query.has('model')) shape.value = '';
  byId('facts').replaceChildren(...factNodes(deviceFacts(report)));
  byId('run-form').hidden = !report.adapter;
}

function showProgress({ checks, total, withBenchmark: timed }: Run): void {
  const checking = total !== null && (checks.length < total || !timed);
  if (checking) bar.value = checks.length / total;
  else bar.removeAttribute('value');
  byId('count').textContent = checking ? `${count(checks.length)} of ${count(total)}` : '';
  setNote(
    byId('verdict'),
    'plain',
    checking || total === null ? 'Checking kernels. Keep this tab in front.' : 'Running the benchmark.',
  );
}

function show(): void {
  byId('report').textContent = reportText(version, device, run);
  if (!run) return;
  const running = run.state === 'running';
  // Also in mid-run, since a phone may kill the tab, which is just what a report is wanted for.
  writeStored('sessionStorage', KEY, run);
  if (running) {
    swap(byId('stop'), byId('run'));
    showProgress(run);
  } else {
    swap(byId('run'), byId('stop'));
    const { tone, text } = verdict(run);
    setNote(byId('verdict'), tone, text);
  }
  bar.hidden = !running;
  byId('count').hidden = !running;
  byId('options', HTMLFieldSetElement).disabled = running;
  byId('checks').hidden = run.checks.length === 0;
  byId('benchmark').hidden = !run.benchmark;
  if (!run.benchmark) return;
  const { preset, layers, prefill, decode } = run.benchmark;
  const extent = run.benchmarkModel ? `with all ${plural(layers, 'layer')}` : `cut to ${plural(layers, 'layer')}. The whole model is slower`;
  byId('benchmark-model').textContent = `Random weights in the shape of ${preset}, ${extent}.`;
  const row = tableRow(version, device, run);
  byId('share').hidden = !row;
  byId('row').textContent = row ?? '';
  byId('charts').replaceChildren(chart('Prompt', prefill), chart('Decode', decode));
}

/** So that a phone's screen does not lock, which would pause the run. */
async function stayAwake(): Promise<WakeLockSentinel | undefined> {
  try {
    return await navigator.wakeLock.request();
  } catch {
    return undefined;
  }
}

async function start(): Promise<void> {
  controller = new AbortController();
  const { signal } = controller;
  const benchmarkModel = (shape.value || undefined) as Run['benchmarkModel'];
  const options = { only: only.value.trim(), baseline: baseline.checked, withBenchmark: withBenchmark.checked, benchmarkModel };
  const started = new Date().toISOString();
  const current: Run = { state: 'running', started, ...options, checks: [], total: null, benchmark: null, error: null };
  run = current;
  table.clear();
  show();
  byId('stop').focus();
  const awake = stayAwake();
  const onCheck = (check: KernelCheck, _done: number, total: number): void => {
    if (current.state !== 'running') return;
    current.checks.push(check);
    current.total = total;
    table.add(check, total);
    show();
  };
  try {
    const report = await checkDevice({
      only: options.only || undefined,
      baseline: options.baseline,
      benchmark: options.withBenchmark,
      benchmarkModel,
      signal,
      onCheck,
    });
    showDevice(report.device);
    current.benchmark = report.benchmark;
    current.state = 'finished';
  } catch (error) {
    current.state = signal.aborted ? 'stopped' : 'failed';
    current.error = `${messageOf(error)} (${codeOf(error) ?? 'no code'})`;
  }
  show();
  await (await awake)?.release();
}

only.value = query.get('only') ?? '';
withBenchmark.checked = query.get('benchmark') !== '0';
shape.value = query.get('model') ?? shape.value;
baseline.checked = query.get('baseline') === '1';

onSubmit(byId('run-form'), () => {
  if (run?.state !== 'running') void start();
});
onSingleClick(byId('stop'), () => controller?.abort());
addEventListener('keydown', (event) => {
  if (event.key === 'Escape') controller?.abort();
});
byId('report-head').append(copyButton('Copy report', () => byId('report').textContent, ''));

byId('row-header').textContent = ROW_HEADER;
byId('share').append(copyButton('Copy the row', () => byId('row').textContent, ''));
workOffline();

const last = readStored('sessionStorage', KEY) as Run | null;
if (last) {
  run = last.state === 'running' ? { ...last, state: 'interrupted' } : last;
  for (const check of run.checks) table.add(check, run.total ?? 0);
}
show();

try {
  showDevice((await probe(undefined, { onNotice: () => undefined })).device);
} catch (error) {
  device = messageOf(error);
  setNote(byId('device'), 'bad', `Weft could not start in this browser.\n${device}`);
}
show();
