/** The dialog of settings. */

import { byId } from '../shared/dom.js';
import { type Fields, storedFields, storeFields } from '../shared/stored-settings.js';

const fields = {
  system: byId('system', HTMLTextAreaElement),
  temperature: byId('temperature', HTMLInputElement),
  maxTokens: byId('max-tokens', HTMLInputElement),
  backend: byId('backend', HTMLSelectElement),
  context: byId('context', HTMLInputElement),
  speech: byId('speech-model', HTMLInputElement),
  search: byId('search-model', HTMLInputElement),
} satisfies Record<keyof Fields, HTMLElement>;
const NAMES = Object.keys(fields) as (keyof Fields)[];

export function setUpSettings(onSave: () => void): void {
  const dialog = byId('settings', HTMLDialogElement);
  let shown = storedFields();
  byId('open-settings').addEventListener('click', () => {
    shown = storedFields();
    for (const name of NAMES) fields[name].value = shown[name];
    dialog.showModal();
  });
  byId('settings-form').addEventListener('submit', () => {
    const changed = NAMES.filter((name) => fields[name].value !== shown[name]);
    storeFields(Object.fromEntries(changed.map((name) => [name, fields[name].value])));
    onSave();
  });
  byId('close-settings').addEventListener('click', () => {
    dialog.close();
  });
}
