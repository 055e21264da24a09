/** The form: sends a question to the worker and shows what comes back, always as text. */

import type { Question, Report } from './messages.js';

function find<T extends Element>(selector: string, type: new () => T): T {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

const form = find('form', HTMLFormElement);
const button = find('button', HTMLButtonElement);
const status = find('#status', HTMLElement);
const notice = find('#notice', HTMLElement);
const error = find('#error', HTMLElement);
const answer = find('#answer', HTMLElement);
let worker: Worker | undefined;

function show(report: Report): void {
  if (report.kind === 'status') status.textContent = report.text;
  if (report.kind === 'notice') notice.textContent = report.text;
  if (report.kind === 'text') answer.append(report.text);
  if (report.kind === 'error') {
    status.textContent = '';
    error.textContent = report.text;
  }
  if (report.kind === 'error' || report.kind === 'done') button.disabled = false;
}

function startWorker(): Worker {
  const started = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
  started.addEventListener('message', (event: MessageEvent<Report>) => {
    show(event.data);
  });
  started.addEventListener('error', (event) => {
    started.terminate();
    worker = undefined;
    show({ kind: 'error', text: `The engine stopped: ${event.message || 'its script did not load'}` });
  });
  return started;
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  const data = new FormData(form);
  const field = (name: string): string => data.get(name) as string;
  const question: Question = {
    choice: { model: field('model').trim(), backend: field('backend'), quant: field('quant') },
    prompt: field('prompt'),
    temperature: Number(field('temperature')),
    maxTokens: Number(field('tokens')),
  };
  button.disabled = true;
  answer.textContent = error.textContent = '';
  status.textContent = 'Starting';
  worker ??= startWorker();
  worker.postMessage(question);
});
