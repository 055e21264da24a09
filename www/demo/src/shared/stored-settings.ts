/** The settings as they are stored. Every tab reads them afresh, and writes only what it has changed. */

import { readStored, writeStored } from './storage.js';

const KEY = 'weft-demo-settings';
const BACKENDS = ['auto', 'gpu', 'cpu'] as const;
const DEFAULTS = { system: '', temperature: '', maxTokens: '2048', backend: 'auto', context: '', speech: '', search: '' };

/** Each is the text of its field. */
export type Fields = typeof DEFAULTS;

export interface Settings {
  system: string;
  /** Without one, the model's makers decide. */
  temperature: number | undefined;
  maxTokens: number | undefined;
  backend: (typeof BACKENDS)[number];
  context: number | undefined;
  /** The sources of the models that transcribe and that search. They are empty for the suggested ones. */
  speech: string;
  search: string;
}

/** What this tab has saved, for a browser that stores nothing. */
let own: Partial<Fields> = {};

export function storedFields(): Fields {
  const found = Object.entries(readStored('localStorage', KEY) ?? own);
  return { ...DEFAULTS, ...Object.fromEntries(found.filter(([, value]) => typeof value === 'string')) };
}

export function storeFields(changed: Partial<Fields>): void {
  own = { ...storedFields(), ...changed };
  writeStored('localStorage', KEY, own);
}

export function settings(): Settings {
  const fields = storedFields();
  const number = (text: string, least: number): number | undefined =>
    text !== '' && Number(text) >= least ? Number(text) : undefined;
  return {
    system: fields.system.trim(),
    temperature: number(fields.temperature, 0),
    maxTokens: number(fields.maxTokens, 1),
    backend: BACKENDS.find((backend) => backend === fields.backend) ?? 'auto',
    context: number(fields.context, 16),
    speech: fields.speech.trim(),
    search: fields.search.trim(),
  };
}
