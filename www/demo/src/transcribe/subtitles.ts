import type { TranscriptionSegment } from 'weft-llm';

/** Such as 00:01:02,500. */
export function clock(seconds: number): string {
  return new Date(Math.round(1000 * seconds)).toISOString().slice(11, 23).replace('.', ',');
}

export function asSrt(segments: readonly TranscriptionSegment[]): string {
  const cue = ({ start, end, text }: TranscriptionSegment, at: number): string =>
    `${String(at + 1)}\n${clock(start)} --> ${clock(end)}\n${text.trim().replace(/\s+/g, ' ').replaceAll('-->', '-- >')}\n\n`;
  return segments.map(cue).join('');
}
