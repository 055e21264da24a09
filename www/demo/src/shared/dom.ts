/** Builds and finds elements. Strings always become text nodes. */

export type Child = Node | string;

export function el<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Readonly<Record<string, string>> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function button(label: string, onClick: () => void, attributes: Record<string, string> = {}): HTMLButtonElement {
  const element = el('button', { type: 'button', ...attributes }, label);
  // The first click may have put this button where another was.
  onSingleClick(element, onClick);
  return element;
}

export function byId(id: string): HTMLElement;
export function byId<Found extends HTMLElement>(id: string, type: new () => Found): Found;
export function byId(id: string, type = HTMLElement): HTMLElement {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

export function onSubmit(form: HTMLElement, action: () => void): void {
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    action();
  });
}

/** Leaves equal text alone, since a live region would read it out again. */
export function setText(element: HTMLElement, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

export type Tone = 'plain' | 'good' | 'warn' | 'bad';

export function setNote(element: HTMLElement, tone: Tone, text: string): void {
  element.className = `note ${tone}`;
  setText(element, text);
}

export type Fact = readonly [name: string, value: string];

export function factNodes(facts: readonly Fact[]): HTMLElement[] {
  return facts.map(([name, value]) => el('div', {}, el('dt', {}, name), el('dd', {}, value)));
}

/** Shows one of two buttons in place of the other, and hands the focus over. */
export function swap(shown: HTMLElement, hidden: HTMLElement): void {
  const hadFocus = document.activeElement === hidden;
  shown.hidden = false;
  hidden.hidden = true;
  if (hadFocus) shown.focus();
}

/** For a button that is swapped in: a double click on the one it replaced must not press it. */
export function onSingleClick(element: HTMLElement, action: () => void): void {
  element.addEventListener('click', ({ detail }) => {
    if (detail <= 1) action();
  });
}

/** For screen readers alone. */
export function announce(text: string): void {
  byId('announcer').textContent = text;
}
