import { button, el, onSubmit } from '../shared/dom.js';
import { fit, setUpEditor } from './editor.js';
import { pictureList } from './pictures.js';
import type { Question } from './record.js';

/** The visitor's message, which they can edit in place. */
export function questionView({ text, pictures }: Question, onEdit: (edited: Question) => void): HTMLElement {
  const edit = button('Edit', open, { class: 'quiet' });
  const words = text ? [el('p', { class: 'text', dir: 'auto' }, text)] : [];
  const shown = (): HTMLElement[] => [...(pictures.length > 0 ? [pictureList(pictures)] : []), ...words, edit];
  const element = el('article', { class: 'question', 'aria-label': 'You' }, ...shown());

  function close(): void {
    element.replaceChildren(...shown());
    edit.focus();
  }

  function open(): void {
    const field = el('textarea', { 'aria-label': 'Edit your message', rows: '2' });
    field.value = text;
    const actions = el(
      'div',
      { class: 'row' },
      button('Cancel', close),
      el('button', { class: 'primary' }, 'Send again'),
    );
    let kept = pictures;
    const remove = (picture: File): void => {
      kept = kept.filter((other) => other !== picture);
      form.firstElementChild?.replaceWith(pictureList(kept, remove));
      field.focus();
    };
    const form = el('form', {}, pictureList(kept, remove), field, actions);
    setUpEditor(field);
    onSubmit(form, () => {
      if (field.value.trim() || kept.length > 0) onEdit({ text: field.value.trim(), pictures: kept });
    });
    form.addEventListener('keydown', (event) => {
      if (event.key !== 'Escape') return;
      event.stopPropagation();
      close();
    });
    element.replaceChildren(form);
    fit(field);
    field.focus();
  }

  return element;
}
