/** A conversation as plain data: what is stored, exported, and told to the model. */

import type { ChatMessage, ContentPart } from 'weft-llm';
import type { Tone } from '../shared/dom.js';

export interface Question {
  text: string;
  pictures: readonly File[];
}

export interface TextFile {
  name: string;
  text: string;
}

export interface Passage extends TextFile {
  /** Its first line in the file, from 1. */
  line: number;
}

export interface Answer {
  reasoning: string;
  text: string;
  /** What was found in the visitor's files for the question. */
  passages: Passage[];
  stats: string;
  notes: { tone: Tone; text: string }[];
  /** The question itself was the trouble, so later prompts leave it out. */
  isRefused: boolean;
}

export interface Turn {
  question: Question;
  answer: Answer;
}

export interface ChatRecord {
  version: 1;
  id: string;
  /** When it was last stored, or 0. */
  updated: number;
  turns: Turn[];
  files: TextFile[];
}

export function newId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-');
}

export function emptyAnswer(): Answer {
  return { reasoning: '', text: '', passages: [], stats: '', notes: [], isRefused: false };
}

export function titleOf({ turns }: ChatRecord): string {
  const words = turns[0]?.question.text.replace(/\s+/g, ' ') ?? '';
  return words.replace(/^(.{60}).+/u, '$1…') || 'A picture';
}

export function sourceOf({ name, line }: Passage): string {
  return `${name}, line ${String(line)}`;
}

function withPassages({ question, answer }: Turn): string {
  if (answer.passages.length === 0) return question.text;
  const quoted = answer.passages.map(({ text }, at) => `[${String(at + 1)}] ${text}`);
  const task = 'Answer my question from these numbered passages, and cite the ones that you use.';
  return [task, ...quoted, `Question: ${question.text}`].join('\n\n');
}

/** A question with no answer joins the next, since many templates insist that roles alternate. Reasoning is left out. */
export function messagesOf(turns: readonly Turn[], withPictures: boolean): ChatMessage[] {
  const messages: ChatMessage[] = [];
  let waiting: Turn[] = [];
  for (const turn of turns.filter(({ answer }) => !answer.isRefused)) {
    waiting.push(turn);
    if (turn.answer.text === '' && turn !== turns.at(-1)) continue;
    const text = waiting.map(withPassages).join('\n\n');
    const pictures = withPictures ? waiting.flatMap(({ question }) => question.pictures) : [];
    const parts = pictures.map((url): ContentPart => ({ type: 'image_url', image_url: { url } }));
    messages.push({ role: 'user', content: parts.length > 0 ? [...parts, { type: 'text', text }] : text });
    if (turn.answer.text !== '') messages.push({ role: 'assistant', content: turn.answer.text });
    waiting = [];
  }
  return messages;
}

export function asMarkdown({ turns }: ChatRecord): string {
  const blocks = turns.flatMap(({ question, answer }) => [
    '## You',
    ...question.pictures.map(({ name }) => `Picture: ${name}`),
    question.text,
    '## The model',
    answer.text,
    ...answer.passages.map((passage, at) => `[${String(at + 1)}] ${sourceOf(passage)}\n${passage.text.replace(/^/gm, '> ')}`),
  ]);
  return `${blocks.filter(Boolean).join('\n\n')}\n`;
}
