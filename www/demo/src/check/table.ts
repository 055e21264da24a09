/** The table of checks: a group for each op, with failures first. It fills as the checks end. */

import type { KernelCheck } from 'weft-llm';
import { button, el } from '../shared/dom.js';
import { count } from '../shared/format.js';
import { nmse, reasons } from './run.js';

function cell(result: KernelCheck['portable']): HTMLElement {
  if (typeof result === 'string') return el('td', { class: 'failed' }, 'Failed');
  return el('td', {}, result === null ? '–' : nmse(result));
}

function rows(check: KernelCheck): HTMLElement[] {
  const attributes = check.passed ? {} : { class: 'failed' };
  const row = el('tr', attributes, el('th', { scope: 'row' }, check.name), cell(check.portable), cell(check.subgroup));
  return [row, ...reasons(check).map((why) => el('tr', attributes, el('td', { class: 'why', colspan: '3' }, why)))];
}

class Group {
  readonly element = el('tbody');
  readonly #tally = el('span', { class: 'tally' });
  readonly #toggle = button('', () => {
    this.#setOpen(this.element.classList.contains('folded'));
  });
  #passed = 0;
  #failed = 0;

  constructor(op: string, open: boolean) {
    this.#toggle.append(el('strong', { class: 'grow' }, op), ' ', this.#tally);
    this.element.append(el('tr', {}, el('th', { scope: 'rowgroup', colspan: '3' }, this.#toggle)));
    this.#setOpen(open);
  }

  add(check: KernelCheck): void {
    if (check.passed) {
      this.#passed++;
      this.element.append(...rows(check));
    } else {
      this.#failed++;
      [...this.element.rows].findLast((row, index) => index === 0 || row.matches('.failed'))?.after(...rows(check));
      this.element.classList.add('failed');
      this.#setOpen(true);
    }
    this.#tally.textContent = `${this.#failed > 0 ? `${count(this.#failed)} failed, ` : ''}${count(this.#passed)} passed`;
  }

  #setOpen(open: boolean): void {
    this.element.classList.toggle('folded', !open);
    this.#toggle.setAttribute('aria-expanded', String(open));
  }
}

/** With more cases than this, groups that passed start folded. */
const FEW = 12;

export class CheckTable {
  readonly #table: HTMLElement;
  readonly #groups = new Map<string, Group>();

  constructor(table: HTMLElement) {
    this.#table = table;
  }

  clear(): void {
    for (const { element } of this.#groups.values()) element.remove();
    this.#groups.clear();
  }

  add(check: KernelCheck, total: number): void {
    let group = this.#groups.get(check.op);
    if (!group) {
      group = new Group(check.op, total <= FEW);
      this.#groups.set(check.op, group);
      this.#table.append(group.element);
    }
    const firstFailure = !check.passed && !group.element.matches('.failed');
    group.add(check);
    if (firstFailure) {
      const others = [...this.#table.querySelectorAll('thead, tbody.failed')].filter((part) => part !== group.element);
      others.at(-1)?.after(group.element);
    }
  }
}
