// Writes docs/ as pages into www/site/manual. It fails on a link that leads nowhere, and on a page that the index lacks.

import { cpSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { Marked, Renderer } from 'marked';

const OUT = 'www/site/manual';
const files = readdirSync('docs', { recursive: true }).filter((file) => posix.extname(file) !== '');
const sources = new Map(files.filter((file) => file.endsWith('.md')).map((file) => [file, readFileSync(`docs/${file}`, 'utf8')]));
const asPage = (path) => path.replace(/\.md(?=#|$)/, '.html');

/** As GitHub makes it, so that a link works in both places. */
function anchorOf(heading) {
  return heading.toLowerCase().replace(/[^\w\- ]/g, '').replaceAll(' ', '-');
}

function checkLink(from, href) {
  const [path, anchor] = href.split('#');
  const target = path ? posix.join(posix.dirname(from), path) : from;
  const headings = new Marked().lexer(sources.get(target) ?? '').filter(({ type }) => type === 'heading');
  if (!files.includes(target) || (anchor && !headings.some(({ text }) => anchorOf(text) === anchor)))
    throw new Error(`docs/${from} links to ${href}, which does not exist`);
}

/** `source` is the file that has the text, and `page` the one that shows it. */
function render(text, source, page) {
  const marked = new Marked({
    walkTokens(token) {
      if (token.href === undefined || /^\w+:/.test(token.href)) return;
      checkLink(source, token.href);
      token.href = asPage(source === page ? token.href : posix.relative(posix.dirname(page), token.href));
    },
    renderer: {
      heading({ text, tokens, depth }) {
        return `<h${depth} id="${source === page ? '' : 'contents-'}${anchorOf(text)}">${this.parser.parseInline(tokens)}</h${depth}>\n`;
      },
      table(token) {
        return `<div class="table" tabindex="0">${Renderer.prototype.table.call(this, token)}</div>\n`;
      },
    },
  });
  return marked.parse(text);
}

const index = sources.get('index.md');
const template = readFileSync('www/manual/page.html', 'utf8');
for (const [file, text] of sources) {
  if (file !== 'index.md' && !index.includes(`](${file})`)) throw new Error(`docs/index.md does not list ${file}`);
  const own = `href="${asPage(posix.basename(file))}"`;
  const parts = {
    TITLE: /^# (.*)/.exec(text)[1].replaceAll('`', ''),
    ROOT: posix.relative(posix.dirname(`manual/${file}`), '.'),
    TEXT: render(text, file, file),
    CONTENTS: render(index.slice(index.indexOf('## ')), 'index.md', file).replace(own, `${own} aria-current="page"`),
  };
  mkdirSync(posix.dirname(`${OUT}/${file}`), { recursive: true });
  writeFileSync(`${OUT}/${asPage(file)}`, template.replace(/@([A-Z]+)@/g, (_, name) => parts[name]));
}
for (const file of files.filter((file) => !sources.has(file))) cpSync(`docs/${file}`, `${OUT}/${file}`);
cpSync('www/manual/manual.css', `${OUT}/manual.css`);
