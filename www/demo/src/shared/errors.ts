import { WeftError } from 'weft-llm';
import { sentence } from './format.js';

export function codeOf(error: unknown): WeftError['code'] | undefined {
  return error instanceof WeftError ? error.code : undefined;
}

export function messageOf(error: unknown): string {
  return sentence(error instanceof Error ? error.message : String(error));
}

/** Whether the model is of no use after this error. */
export function needsReload(error: unknown): boolean {
  return ['device', 'crashed', 'disposed', 'out_of_memory'].includes(codeOf(error) ?? '');
}
