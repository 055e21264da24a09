/** Tells a model's reasoning from its answer. */

const OPEN = '<think>';
const CLOSE = '</think>';

export interface Parts {
  reasoning: string;
  answer: string;
  /** The reasoning has not been closed. */
  thinking: boolean;
  /** It was closed without being opened, so the chat template must open it. */
  openedByTemplate: boolean;
}

export interface Hints {
  /** The template is expected to have opened the tag. */
  opened?: boolean;
  /** More may come, so what could be the start of a tag is held back. */
  streaming?: boolean;
}

function withoutPartial(text: string, tag: string): string {
  const start = text.lastIndexOf('<');
  return start >= 0 && tag.startsWith(text.slice(start)) ? text.slice(0, start) : text;
}

/** Whether a closing tag that follows this text is only being talked about. */
function isMention(before: string): boolean {
  const inFence = (before.match(/^ *```/gm) ?? []).length % 2 === 1;
  return inFence || before.includes(OPEN) || /[^`]`$|^`$/.test(before);
}

export function splitReasoning(text: string, { opened = false, streaming = false }: Hints = {}): Parts {
  const none = { reasoning: '', answer: '', thinking: false, openedByTemplate: false };
  const start = text.trimStart();
  if (streaming && OPEN.startsWith(start) && start !== OPEN) return none;

  const tagged = start.startsWith(OPEN);
  const body = tagged ? start.slice(OPEN.length) : text;
  const end = body.indexOf(CLOSE);
  if (end >= 0 && (tagged || opened || !isMention(body.slice(0, end)))) {
    const answer = body.slice(end + CLOSE.length).trimStart();
    return { ...none, reasoning: body.slice(0, end).trim(), answer, openedByTemplate: !tagged };
  }
  const shown = streaming ? withoutPartial(body, CLOSE) : body;
  return tagged || opened ? { ...none, reasoning: shown.trim(), thinking: true } : { ...none, answer: shown };
}
