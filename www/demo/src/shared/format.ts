/** Numbers as people read them. */

export function count(value: number): string {
  return Math.round(value).toLocaleString('en');
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** Three figures at most, but never fewer than the whole number has. */
export function figure(value: number): string {
  return value >= 99.95 ? count(value) : value.toFixed(value >= 0.995 ? 1 : 2);
}

export function bytes(value: number): string {
  if (value >= 999.5e6) return `${figure(value / 1e9)} GB`;
  if (value >= 999.5e3) return `${figure(value / 1e6)} MB`;
  return `${count(Math.ceil(value / 1e3))} KB`;
}

export function duration(seconds: number): string {
  if (seconds < 59.5) return `${count(Math.max(1, seconds))} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${count(minutes)} min` : `${count(Math.floor(minutes / 60))} h ${count(minutes % 60)} min`;
}

/** The package's messages start in lower case and have no full stop. One that starts with a name keeps its case. */
export function sentence(text: string): string {
  const capital = text.replace(/^[a-z](?=[a-z]*[ ,])/, (letter) => letter.toUpperCase());
  return /[.!?]$/.test(capital) ? capital : `${capital}.`;
}
