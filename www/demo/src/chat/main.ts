/** The chat page: joins its parts together. */

import { cache, probe } from 'weft-llm';
import { gpuProblem } from '../shared/device.js';
import { byId, el, setNote } from '../shared/dom.js';
import { onDrop } from '../shared/drop.js';
import { messageOf } from '../shared/errors.js';
import { count, sentence } from '../shared/format.js';
import { workOffline } from '../shared/offline.js';
import { settings } from '../shared/stored-settings.js';
import { CacheList } from './cache-list.js';
import { keyOf } from './choice.js';
import { Conversation } from './conversation.js';
import { History } from './history.js';
import { LoadCard } from './load-card.js';
import { lastChoice, Model } from './model.js';
import { setUpPicker } from './picker.js';
import { setUpSettings } from './settings.js';

const model = new Model(({ name, quant }, { backend, device, context }, notices) => {
  const details = [backend === 'gpu' ? `GPU: ${device}` : 'CPU', quant, `${count(context)} tokens of context`];
  showModel(name, details.filter(Boolean).join(' · '));
  byId('notices').replaceChildren(...notices.map((text) => el('p', { class: 'note warn' }, sentence(text))));
});
const history = new History(
  (record) => {
    showChat();
    conversation.open(record);
  },
  (id): Promise<void> => conversation.close(id),
);
const conversation = new Conversation(model, history);
const loadCard = new LoadCard(model, (loaded) => {
  if (loaded) showChat();
  void saved.settle();
});
const picker = setUpPicker(
  (choice) => {
    showPicker();
    void Promise.all([conversation.stop(), saved.settle()]).then(() => loadCard.show(choice));
  },
  () => {
    loadCard.cancel();
  },
);
const saved = new CacheList(picker.choose, () => {
  loadCard.refresh();
});

function showModel(name: string, detail: string): void {
  byId('model-name').textContent = name;
  byId('model-detail').textContent = detail;
}

function showChat(): void {
  loadCard.cancel();
  byId('picker').hidden = true;
  byId('chat').hidden = false;
  byId('back').hidden = false;
  conversation.composer.focus();
}

function showPicker(): void {
  if (!byId('picker').hidden) return;
  byId('chat').hidden = true;
  byId('picker').hidden = false;
  byId('picker-title').focus();
  void saved.settle();
}

async function showDevice(): Promise<void> {
  const note = byId('device');
  try {
    const { device } = await probe(undefined, { onNotice: () => undefined });
    const problem = gpuProblem(device);
    const { backend } = settings();
    picker.suggestFor(backend === 'cpu' ? { ...device, backend } : device);
    if (problem && backend === 'gpu')
      setNote(note, 'bad', `${problem}\nSettings asks for the GPU all the same. Automatic would use the CPU.`);
    else if (problem)
      setNote(
        note,
        'warn',
        `${problem}\nModels will run on the CPU, which is much slower than a GPU, so choose a small one.`,
      );
    else if (backend === 'cpu')
      setNote(note, 'plain', 'WebGPU is ready, but Settings asks for the CPU, which is much slower.');
    else setNote(note, 'good', `WebGPU is ready: ${device.adapter?.name ?? 'a GPU'}`);
  } catch (error) {
    setNote(note, 'bad', `Weft could not start in this browser.\n${messageOf(error)}`);
  }
}

/** Goes on with the last model, if that needs no download, and with this tab's conversation. */
async function resume(): Promise<void> {
  await saved.settle();
  const [last, record, models] = [lastChoice(), await history.lastOpen(), await cache.list().catch(() => [])];
  if (last && models.some(({ source, complete }) => complete && keyOf(source) === keyOf(last.source))) {
    model.choice = last;
    showModel(last.name, 'It loads with your next message');
  }
  const isLinked = new URLSearchParams(location.search).has('model');
  if (record || model.choice) byId('back').hidden = false;
  if (record || (model.choice && !isLinked)) showChat();
  if (record) conversation.open(record);
}

setUpSettings(() => {
  loadCard.refresh();
  void showDevice();
});
onDrop((files) => {
  const isModel = files.some(({ name }) => /\.(gguf|safetensors)$/i.test(name));
  if (!isModel && !byId('chat').hidden) return void conversation.composer.attachments.add(files);
  showPicker();
  picker.take(files);
});
byId('change-model').addEventListener('click', showPicker);
byId('back').addEventListener('click', showChat);
// Following the link would unload the model.
byId('this-page').addEventListener('click', (event) => {
  event.preventDefault();
  if (byId('back').matches(':enabled:not([hidden])')) showChat();
});
addEventListener('keydown', (event) => {
  if (event.key !== 'Escape' || event.isComposing || document.querySelector('dialog[open]')) return;
  if (byId('chat').hidden) loadCard.cancel();
  else void conversation.stop();
});

void showDevice();
workOffline();
await resume();
byId('main').removeAttribute('inert');
if (!byId('chat').hidden) conversation.composer.focus();
