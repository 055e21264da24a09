/** What the box for a new message and the one for an edit share. */

export function fit(field: HTMLTextAreaElement): void {
  field.style.height = 'auto';
  field.style.height = `${String(field.scrollHeight + field.offsetHeight - field.clientHeight)}px`;
}

export function isTouch(): boolean {
  return matchMedia('(pointer: coarse)').matches;
}

/** It grows with its text. Enter submits its form, except on a touch keyboard, which has no other way to a new line. */
export function setUpEditor(field: HTMLTextAreaElement): void {
  field.addEventListener('input', () => {
    fit(field);
  });
  field.addEventListener('keydown', (event) => {
    // An input method's Enter picks a word. Safari tells of that only by the code 229.
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    if (isTouch() && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    field.form?.requestSubmit();
  });
}
