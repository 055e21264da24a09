/** The turns of the open conversation. */

import { announce, byId, el } from '../shared/dom.js';
import { AnswerView } from './answer-view.js';
import { writeAnswer } from './answer.js';
import { Composer } from './composer.js';
import { followEnd } from './follow.js';
import type { History } from './history.js';
import type { Model } from './model.js';
import { questionView } from './question-view.js';
import { type Answer, type ChatRecord, emptyAnswer, newId, type Question, type Turn } from './record.js';

/** An answer that is being written is stored this often, in case the page is left. */
const SAVE_MS = 1000;

const emptyRecord = (): ChatRecord => ({ version: 1, id: newId(), updated: 0, turns: [], files: [] });

export class Conversation {
  readonly composer: Composer;
  readonly #jumpToEnd = followEnd(byId('scroller'), byId('turns'));
  readonly #model: Model;
  readonly #history: History;
  #record = emptyRecord();
  #running: AbortController | undefined;
  #settled = Promise.resolve();

  constructor(model: Model, history: History) {
    this.#model = model;
    this.#history = history;
    this.composer = new Composer({
      takesPictures: () => model.choice?.takesPictures !== false,
      onAsk: (question) => {
        this.#ask(this.#record.turns.length, question);
      },
      onStop: () => void this.stop(),
      onFiles: (files) => {
        this.#record.files = files;
        if (this.#record.turns.length > 0) history.save(this.#record);
      },
    });
    byId('new-chat').addEventListener('click', () => {
      this.open(emptyRecord());
      announce('New chat');
    });
    for (const starter of byId('starters').querySelectorAll('button')) {
      starter.addEventListener('click', () => {
        this.composer.send(starter.textContent);
      });
    }
  }

  open(record: ChatRecord): void {
    if (record.id === this.#record.id && this.#running) return;
    this.#running?.abort();
    this.#record = record;
    this.#history.noteOpen(record);
    this.composer.attachments.showFiles(record.files);
    byId('turns').replaceChildren();
    for (const [index, turn] of record.turns.entries()) this.#finish(this.#append(index, turn), index, turn);
    byId('starters').hidden = record.turns.length > 0;
    this.#jumpToEnd();
    this.composer.focus();
  }

  /** Resolves once that conversation is neither shown nor being written. */
  async close(id: string): Promise<void> {
    if (id !== this.#record.id) return;
    this.open(emptyRecord());
    await this.#settled;
  }

  /** Resolves once the model is idle. */
  stop(): Promise<void> {
    this.#running?.abort();
    return this.#settled;
  }

  #append(index: number, { question }: Turn): AnswerView {
    const view = new AnswerView();
    const onEdit = (edited: Question): void => {
      this.#ask(index, edited);
    };
    byId('turns').append(el('div', {}, questionView(question, onEdit), view.element));
    return view;
  }

  #finish(view: AnswerView, index: number, { question, answer }: Turn): void {
    view.finish(answer, () => {
      this.#ask(index, question, answer);
    });
  }

  /** Asks in place of the turn at `index` and all that follow it. `replaced` comes back unless a better answer does. */
  #ask(index: number, question: Question, replaced?: Answer): void {
    this.#running?.abort();
    const record = this.#record;
    const earlier = record.turns.slice(0, index);
    const turn = { question, answer: emptyAnswer() };
    // What is stored until the answer has ended.
    const stored = { question, answer: replaced?.text ? replaced : { ...turn.answer, stats: 'Stopped' } };
    record.turns = [...earlier, stored];
    this.#history.noteOpen(record);
    this.#history.save(record);
    for (const stale of [...byId('turns').children].slice(index)) stale.remove();
    const view = this.#append(index, turn);
    byId('starters').hidden = true;
    this.#jumpToEnd();

    const running = new AbortController();
    this.#running = running;
    this.composer.setAnswering(true);
    announce('Answering');
    let frame = 0;
    let savedAt = performance.now();
    const onChange = (): void => {
      frame ||= requestAnimationFrame(() => {
        frame = 0;
        view.show(turn.answer);
      });
      if (stored.answer === replaced || performance.now() - savedAt < SAVE_MS) return;
      savedAt = performance.now();
      stored.answer = { ...turn.answer, stats: 'Stopped' };
      this.#history.save(record);
    };
    const request = { earlier, turn, files: record.files, think: this.composer.thinks, signal: running.signal, onChange };
    // After the answer that it replaces, which may be in the middle of loading the model.
    this.#settled = this.#settled.then(async () => {
      const hasEnded = await writeAnswer(this.#model, request);
      cancelAnimationFrame(frame);
      const isWorse = !hasEnded && (turn.answer.text === '' || !running.signal.aborted);
      stored.answer = replaced?.text && isWorse ? { ...replaced, notes: turn.answer.notes } : turn.answer;
      this.#history.save(record);
      this.#finish(view, index, stored);
      if (this.#running !== running) return;
      this.#running = undefined;
      this.composer.setAnswering(false);
      // Once and whole, since a screen reader cannot keep up with a stream.
      const told = [turn.answer.text, ...turn.answer.notes.map(({ text }) => text)].join('\n');
      if (view.element.isConnected) announce(running.signal.aborted ? 'Stopped' : told);
    });
  }
}
