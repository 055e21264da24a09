/** The box in which the next message is put together. */

import { NO_VISION } from '../shared/advice.js';
import { byId, onSingleClick, onSubmit, swap } from '../shared/dom.js';
import { readStored, writeStored } from '../shared/storage.js';
import { Attachments } from './attachments.js';
import { Dictation } from './dictation.js';
import { fit, isTouch, setUpEditor } from './editor.js';
import type { Question, TextFile } from './record.js';

const DRAFT_KEY = 'weft-demo-draft-v1';

export interface ComposerOwner {
  takesPictures: () => boolean;
  onAsk: (question: Question) => void;
  onStop: () => void;
  onFiles: (files: TextFile[]) => void;
}

export class Composer {
  readonly attachments: Attachments;
  readonly #prompt = byId('prompt', HTMLTextAreaElement);
  readonly #dictation = new Dictation(this.#prompt);
  readonly #owner: ComposerOwner;

  constructor(owner: ComposerOwner) {
    this.#owner = owner;
    this.attachments = new Attachments({ ...owner, onRecording: (file) => this.#dictation.transcribe(file) });
    setUpEditor(this.#prompt);
    const draft = readStored('sessionStorage', DRAFT_KEY);
    if (typeof draft === 'string') this.#prompt.value = draft;
    addEventListener('pagehide', () => {
      writeStored('sessionStorage', DRAFT_KEY, this.#prompt.value);
    });
    onSubmit(byId('composer'), () => {
      if (!this.send(this.#prompt.value.trim())) return;
      this.#prompt.value = '';
      fit(this.#prompt);
    });
    // The second click of a double one on Stop lands here.
    byId('send').addEventListener('click', (event) => {
      if (event.detail > 1) event.preventDefault();
    });
    onSingleClick(byId('stop'), owner.onStop);
  }

  get thinks(): boolean {
    return byId('think', HTMLInputElement).checked;
  }

  /** Returns whether it was sent. */
  send(text: string): boolean {
    const { hasPictures } = this.attachments;
    if ((!text && !hasPictures) || byId('send').hidden) return false;
    // The model may have been changed since they were attached.
    if (hasPictures && !this.#owner.takesPictures()) {
      byId('tray-error').textContent = `This model cannot see pictures. ${NO_VISION}`;
      return false;
    }
    this.#dictation.cancel();
    this.#owner.onAsk({ text, pictures: this.attachments.takePictures() });
    return true;
  }

  setAnswering(isAnswering: boolean): void {
    if (isAnswering || document.activeElement === byId('stop')) this.focus();
    swap(byId(isAnswering ? 'stop' : 'send'), byId(isAnswering ? 'send' : 'stop'));
  }

  focus(): void {
    // On a phone that would bring the keyboard up over the answer.
    if (isTouch()) byId('scroller').focus({ preventScroll: true });
    else this.#prompt.focus();
    if (this.#prompt.offsetHeight > 0) fit(this.#prompt);
  }
}
