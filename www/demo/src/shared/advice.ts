import type { WeftError } from 'weft-llm';
import { codeOf, messageOf } from './errors.js';

const ADVICE: Partial<Record<WeftError['code'], string>> = {
  context_full: 'Shorten the message or the system message, or raise the context in Settings.',
  no_adapter: 'Choose Automatic or CPU in Settings.',
  out_of_memory: 'Try a smaller model, or less context in Settings.',
  non_finite: 'If this model works elsewhere, “Check this device” may find the fault.',
  device: '“Try again” loads the model and asks once more.',
  crashed: '“Try again” loads the model and asks once more.',
};

export const NO_VISION =
  'Choose a model that reads pictures, under “Models”. A GGUF file must be picked together with its mmproj file.';

export function lacksVision(error: unknown): boolean {
  return codeOf(error) === 'unsupported' && /mmproj|vision|^images are not/i.test(messageOf(error));
}

/** What went wrong, and what to do about it. */
export function explain(error: unknown): string {
  const code = codeOf(error);
  const advice = lacksVision(error) ? NO_VISION : code && ADVICE[code];
  return advice ? `${messageOf(error)}\n${advice}` : messageOf(error);
}
