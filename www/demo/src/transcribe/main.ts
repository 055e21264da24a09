/** The page that turns a recording into text. */

import { type LLM, probe, type TranscriptionSegment } from 'weft-llm';
import { explain } from '../shared/advice.js';
import { copyButton } from '../shared/copy.js';
import { button, byId, el, onSingleClick, setNote, swap } from '../shared/dom.js';
import { onDrop } from '../shared/drop.js';
import { bytes, duration } from '../shared/format.js';
import { HelperModel } from '../shared/helper-model.js';
import { workOffline } from '../shared/offline.js';
import { saveFile } from '../shared/save-file.js';
import { readStored, writeStored } from '../shared/storage.js';
import { settings } from '../shared/stored-settings.js';
import { helperFor, suggestionsFor } from '../shared/suggestions.js';
import { asSrt, clock } from './subtitles.js';

const KEY = 'weft-demo-transcript-v1';

interface Transcript {
  name: string;
  segments: TranscriptionSegment[];
}

const speech = new HelperModel('speech');
const models = byId('model', HTMLSelectElement);
const input = byId('recording', HTMLInputElement);
const bar = byId('bar', HTMLProgressElement);
let transcript = (readStored('sessionStorage', KEY) as Transcript | null) ?? { name: '', segments: [] };
let running: AbortController | undefined;

const plainText = (): string => transcript.segments.map(({ text }) => text).join('').trim();

function show(): void {
  const list = byId('segments');
  const row = ({ start, text }: TranscriptionSegment): HTMLElement =>
    el('li', {}, el('span', { class: 'muted' }, clock(start).slice(0, 8)), el('p', { dir: 'auto' }, text.trim()));
  list.append(...transcript.segments.slice(list.childElementCount).map(row));
  byId('transcript-name').textContent = transcript.name;
  byId('transcript').hidden = transcript.segments.length === 0;
  writeStored('sessionStorage', KEY, transcript);
}

function onStatus(text: string): void {
  setNote(byId('status'), 'plain', text);
}

async function transcribe(llm: LLM, file: File, signal: AbortSignal): Promise<void> {
  const started = performance.now();
  const own: Transcript = { name: file.name, segments: [] };
  const task = byId('translate', HTMLInputElement).checked ? llm.audio.translations : llm.audio.transcriptions;
  const language = byId('language', HTMLInputElement).value.trim() || undefined;
  onStatus(`Listening to ${file.name}…`);
  const events = await task.create(
    { file, language, response_format: 'verbose_json', stream: true },
    { signal, onProgress: ({ loaded, total = 1 }) => (bar.value = loaded / total) },
  );
  for await (const event of events) {
    if (event.type === 'transcript.text.done') {
      const took = `${duration(event.usage.seconds)} of sound took ${duration((performance.now() - started) / 1000)}.`;
      if (event.text) setNote(byId('status'), 'good', took);
      else setNote(byId('status'), 'warn', `No speech was heard in ${file.name}.`);
    } else if (event.segment) {
      // The last transcript stays until there is another.
      if (own.segments.push(event.segment) === 1) byId('segments').replaceChildren();
      transcript = own;
      show();
    }
  }
}

async function start(file: File | undefined): Promise<void> {
  if (!file || running) return;
  const { signal } = (running = new AbortController());
  swap(byId('stop'), byId('pick'));
  bar.removeAttribute('value');
  bar.hidden = false;
  try {
    await speech.use({ signal, onStatus }, (llm) => transcribe(llm, file, signal), models.value);
  } catch (error) {
    setNote(byId('status'), signal.aborted ? 'warn' : 'bad', signal.aborted ? 'Stopped.' : explain(error));
  }
  running = undefined;
  bar.hidden = true;
  swap(byId('pick'), byId('stop'));
}

function saveButton(label: string, ending: string, text: () => string): HTMLElement {
  return button(label, () => {
    saveFile(transcript.name.replace(/(\.\w+)?$/, ending), text());
  });
}

onSingleClick(byId('pick'), () => {
  input.click();
});
onSingleClick(byId('stop'), () => running?.abort());
input.addEventListener('change', () => {
  void start(input.files?.[0]);
  input.value = '';
});
onDrop(([file]) => void start(file));
byId('actions').append(
  copyButton('Copy', plainText, ''),
  saveButton('Save text', '.txt', () => `${plainText()}\n`),
  saveButton('Save subtitles', '.srt', () => asSrt(transcript.segments)),
);
show();
workOffline();

const { speech: named, backend } = settings();
if (named) models.append(new Option(named, named));
try {
  const { device } = await probe(undefined, { backend, onNotice: () => undefined });
  const usual = named || helperFor('speech', device);
  for (const { name, source, about, size } of suggestionsFor('speech', device))
    models.append(new Option(`${name}: ${about.toLowerCase()}, ${bytes(size * 1e9)}`, source, false, source === usual));
} catch (error) {
  setNote(byId('status'), 'bad', explain(error));
}
