import { announce, button, el } from './dom.js';

async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A phone that reaches the page over plain HTTP has no clipboard API.
    const focused = document.activeElement;
    const field = el('textarea', { class: 'unseen', readonly: '' }, text);
    document.body.append(field);
    field.select();
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    const copied = document.execCommand('copy');
    field.remove();
    if (focused instanceof HTMLElement) focused.focus();
    return copied;
  }
}

export function copyButton(label: string, text: () => string, className = 'quiet'): HTMLButtonElement {
  let timer: number | undefined;
  const click = async (): Promise<void> => {
    const outcome = (await copy(text())) ? 'Copied' : 'Could not copy';
    element.textContent = outcome;
    announce(outcome);
    clearTimeout(timer);
    timer = setTimeout(() => (element.textContent = label), 2000);
  };
  const element = button(label, () => void click(), { class: className });
  return element;
}
