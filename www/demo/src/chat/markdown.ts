/** Markdown to DOM nodes. Only marked's lexer is used, so a model's text is never parsed as HTML. */

import type { MarkedToken, Token, Tokens } from 'marked';
import { copyButton } from '../shared/copy.js';
import { type Child, el } from '../shared/dom.js';
import { lex, type MathToken } from './dialect.js';
import { formula } from './math.js';

const PROTOCOLS = ['http:', 'https:', 'mailto:'];
/** One level down, since the page has the h1. */
const HEADINGS = ['h2', 'h3', 'h4', 'h5'] as const;

/** The lexer leaves entities as they are. The parser sees one entity at a time, and never a tag. */
function decode(text: string): string {
  return text.replace(/&(?:#\d{1,7}|#x[\da-f]{1,6}|[a-z][a-z\d]{1,31});/gi, (entity) => {
    const decoded = new DOMParser().parseFromString(`<p>${entity}`, 'text/html').body.textContent;
    // HTML would read "&notes;" as "¬es;".
    return decoded.length > 1 && decoded.endsWith(';') ? entity : decoded;
  });
}

function link(href: string, children: Child[]): Child[] {
  let url: URL;
  try {
    url = new URL(decode(href));
  } catch {
    return children;
  }
  if (!PROTOCOLS.includes(url.protocol)) return children;
  return [el('a', { href: url.href, title: url.href, target: '_blank', rel: 'noopener noreferrer' }, ...children)];
}

function code({ text, lang }: Tokens.Code): HTMLElement {
  const language = el('span', { class: 'muted grow' }, lang?.split(/\s/)[0] ?? '');
  const head = el(
    'div',
    { class: 'row' },
    language,
    copyButton('Copy code', () => text),
  );
  return el('div', { class: 'code', dir: 'ltr' }, head, el('pre', { tabindex: '0' }, el('code', {}, text)));
}

function table({ header, rows }: Tokens.Table): HTMLElement {
  const row = (tag: 'th' | 'td', cells: Tokens.TableCell[]): HTMLElement => {
    const elements = cells.map(({ tokens, align }) => {
      const cell = el(tag, {}, ...nodes(tokens));
      if (align) cell.style.textAlign = align;
      return cell;
    });
    return el('tr', {}, ...elements);
  };
  const body = el('tbody', {}, ...rows.map((cells) => row('td', cells)));
  return el('div', { class: 'table', tabindex: '0' }, el('table', {}, el('thead', {}, row('th', header)), body));
}

function node(token: MarkedToken | MathToken): Child | Child[] {
  switch (token.type) {
    case 'space':
    case 'def':
      return [];
    case 'math':
      return formula(token);
    case 'paragraph':
      return el('p', {}, ...nodes(token.tokens));
    case 'heading':
      return el(HEADINGS[token.depth - 1] ?? 'h6', {}, ...nodes(token.tokens));
    case 'blockquote':
    case 'strong':
    case 'em':
    case 'del':
      return el(token.type, {}, ...nodes(token.tokens));
    case 'hr':
    case 'br':
      return el(token.type);
    case 'list':
      return token.ordered
        ? el('ol', {}, ...nodes(token.items))
        : el('ul', {}, ...nodes(token.items));
    case 'list_item': {
      // Each keeps the number that the model wrote.
      const value = /^\s*(\d+)/.exec(token.raw)?.[1];
      return el('li', value ? { value } : {}, ...nodes(token.tokens));
    }
    case 'checkbox':
      return token.checked ? '☑ ' : '☐ ';
    case 'code':
      return code(token);
    case 'codespan':
      return el('code', { dir: 'ltr' }, token.text);
    case 'table':
      return table(token);
    case 'link':
      return link(token.href, nodes(token.tokens));
    case 'image':
      // Fetching it would let a model send the conversation away in the URL.
      return link(token.href, [`[image${token.text && `: ${decode(token.text)}`}]`]);
    case 'text':
      return token.tokens ? nodes(token.tokens) : decode(token.text);
    case 'escape':
      return token.text;
    case 'html':
      return token.block ? el('p', { class: 'raw' }, token.raw.trimEnd()) : token.raw;
  }
}

function nodes(tokens: readonly Token[]): Child[] {
  return tokens.flatMap((token) => node(token as MarkedToken | MathToken));
}

/** Text that grows. Blocks that have not changed keep their nodes, and so any selection in them. */
export class MarkdownView {
  readonly element = el('div', { class: 'markdown' });
  #blocks: { raw: string; nodes: ChildNode[] }[] = [];
  #text = '';

  show(text: string): void {
    if (text === this.#text) return;
    this.#text = text;
    try {
      this.#update(text);
    } catch {
      // Thousands of nested quotes overflow the stack.
      const plain = el('p', { class: 'raw' }, text);
      this.element.replaceChildren(plain);
      this.#blocks = [{ raw: '', nodes: [plain] }];
    }
  }

  #update(text: string): void {
    const tokens = lex(text);
    let kept = 0;
    while (kept < tokens.length && tokens[kept]?.raw === this.#blocks[kept]?.raw) kept++;
    for (const stale of this.#blocks.splice(kept).flatMap((block) => block.nodes)) stale.remove();
    for (const token of tokens.slice(kept)) {
      const made = nodes([token]).map((child) => (typeof child === 'string' ? new Text(child) : (child as ChildNode)));
      this.element.append(...made);
      this.#blocks.push({ raw: token.raw, nodes: made });
    }
  }
}
