import { button, el, onSubmit } from '../shared/dom.js';
import { fit, setUpEditor } from './editor.js';

/** The visitor's message, which they can edit in place. */
export function questionView(text: string, onEdit: (text: string) => void): HTMLElement {
  const edit = button('Edit', open, { class: 'quiet' });
  const shown = [el('p', { class: 'text', dir: 'auto' }, text), edit];
  const element = el('article', { class: 'question', 'aria-label': 'You' }, ...shown);

  function close(): void {
    element.replaceChildren(...shown);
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
    const form = el('form', {}, field, actions);
    setUpEditor(field);
    onSubmit(form, () => {
      if (field.value.trim()) onEdit(field.value.trim());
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
