/** The Markdown that chat models mean. It has maths, and leaves signs alone where CommonMark would take them for markup. */

import { Marked, type Token, type TokenizerExtension } from 'marked';

export interface MathToken {
  type: 'math';
  raw: string;
  tex: string;
  isBlock: boolean;
}

const BLOCK_MATH = /^ {0,3}(?:\\\[([^]+?)\\\]|\$\$([^]+?)\$\$)/;
/** Between single dollars it must touch both, and no digit may follow, so that prices stay prices. */
const INLINE_MATH = /^(?:\\\(([^]+?)\\\)|\$(?![\s$])([^$\n]*[^\s$\\])\$(?!\w))/;
/** `2*3*4`, `a**2 + b**2` and `*.txt`, by the character before and the text from the stars on. */
const OPERATOR = /^(?:[\w)\]]\*+[\w([]|.?\*\.\w)/;
/** Such as `__init__`. */
const NAME = /^_{2,}[a-z\d]\w*_{2,}/i;
/** A year, a large result, or a number that is all of its line. */
const NUMBER = /^ {0,3}(?:\d{4,}[.)]|\d+[.)] *(?:\n(?! )|$))/;

function math(level: 'block' | 'inline'): TokenizerExtension {
  return {
    name: 'math',
    level,
    start: (source) => (level === 'block' ? /\n {0,3}(?:\\\[|\$\$)/ : /\\[[(]|\$/).exec(source)?.index,
    tokenizer(source): MathToken | undefined {
      const block = source.startsWith(' ') && level === 'inline' ? null : BLOCK_MATH.exec(source);
      const found = block ?? (level === 'inline' ? INLINE_MATH.exec(source) : null);
      return found ? { type: 'math', raw: found[0], tex: found[1] ?? found[2] ?? '', isBlock: block !== null } : undefined;
    },
  };
}

const literal = (raw: string | undefined): Token | undefined => (raw ? { type: 'escape', raw, text: raw } : undefined);

const signs: TokenizerExtension = {
  name: 'signs',
  level: 'inline',
  tokenizer(source, tokens) {
    const before = tokens.at(-1)?.raw.at(-1) ?? '';
    if (OPERATOR.test(before + source.slice(0, 8)) && source.startsWith('*')) return literal(/^\*+/.exec(source)?.[0]);
    return literal((NAME.exec(source) ?? /^~(?!~)/.exec(source))?.[0]);
  },
};

// A tokenizer that returns `false` leaves the text to marked's own.
const dialect = new Marked({
  gfm: true,
  breaks: true,
  extensions: [math('block'), math('inline'), signs],
  tokenizer: {
    // `[Answer]: Paris` would be a link's definition, which shows nothing.
    def: () => undefined,
    list: (source) => (NUMBER.test(source) ? undefined : false),
  },
});

export function lex(text: string): Token[] {
  return dialect.lexer(text);
}
