/** Speech into the message box, from the microphone or from a file. */

import type { LLM } from 'weft-llm';
import { explain } from '../shared/advice.js';
import { byId, setText } from '../shared/dom.js';
import { HelperModel } from '../shared/helper-model.js';
import { fit } from './editor.js';

const speech = new HelperModel('speech');

function showStatus(text: string): void {
  setText(byId('tray-status'), text);
}

export class Dictation {
  readonly #field: HTMLTextAreaElement;
  readonly #button = byId('dictate');
  #running: AbortController | undefined;
  #microphone: MediaStream | undefined;

  constructor(field: HTMLTextAreaElement) {
    this.#field = field;
    this.#button.addEventListener('click', () => {
      if (this.#microphone) this.#stopListening();
      else if (this.#running) this.cancel();
      else void this.#run((llm, signal) => this.#listen(llm, signal));
    });
  }

  cancel(): void {
    this.#running?.abort();
  }

  async transcribe(file: File): Promise<void> {
    if (this.#running) throw new Error(`${file.name} has to wait until the dictation has ended`);
    await this.#run(async (llm, signal) => {
      showStatus(`Transcribing ${file.name}…`);
      for await (const event of await llm.audio.transcriptions.create({ file, stream: true }, { signal }))
        if ('delta' in event) this.#add(event.delta.trim());
    });
  }

  async #listen(llm: LLM, signal: AbortSignal): Promise<void> {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => {
      throw new Error('there is no microphone, or the browser does not let this page use it');
    });
    this.#microphone = stream;
    showStatus('Listening…');
    for await (const { type, text } of llm.audio.transcriptions.live({ stream }, { signal })) {
      // A guess stays out of the box, where the visitor may be typing.
      if (type === 'final') this.#add(text);
      if (stream.active) showStatus(type === 'interim' ? `Listening… ${text}` : 'Listening…');
    }
  }

  #stopListening(): void {
    for (const track of this.#microphone?.getTracks() ?? []) track.stop();
    this.#microphone = undefined;
    showStatus('Finishing…');
  }

  #add(text: string): void {
    this.#field.value += (/\S$/.test(this.#field.value) ? ' ' : '') + text;
    fit(this.#field);
  }

  async #run(work: (llm: LLM, signal: AbortSignal) => Promise<void>): Promise<void> {
    const { signal } = (this.#running = new AbortController());
    byId('tray-error').textContent = '';
    this.#button.setAttribute('aria-pressed', 'true');
    try {
      await speech.use({ signal, onStatus: showStatus }, (llm) => work(llm, signal));
    } catch (error) {
      if (!signal.aborted) byId('tray-error').textContent = explain(error);
    }
    this.#stopListening();
    this.#running = undefined;
    this.#button.setAttribute('aria-pressed', 'false');
    showStatus('');
  }
}
