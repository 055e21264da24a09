/** Converts arguments as Web IDL does, so that a page gets the same coercions and `TypeError`s as from a browser. */

export type Dictionary = Readonly<Record<string, unknown>>;

export function isObject(value: unknown): value is object {
  return (typeof value === 'object' && value !== null) || typeof value === 'function';
}

/** Its class's name. Unlike `instanceof`, this works across realms and where the class is missing. */
export function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

export function isSequence(value: unknown): value is Iterable<unknown> {
  return isObject(value) && Symbol.iterator in value;
}

export function dictionary(name: string, value: unknown): Dictionary {
  if (value === undefined || value === null) return {};
  if (!isObject(value)) throw new TypeError(`${name} must be an object`);
  return value as Dictionary;
}

/** One that is absent is empty. */
export function sequence(name: string, value: unknown): unknown[] {
  if (value === undefined) return [];
  if (!isSequence(value)) throw new TypeError(`${name} must be a list`);
  return [...value];
}

export function required(name: string, value: unknown): unknown {
  if (value === undefined) throw new TypeError(`${name} is missing`);
  return value;
}

export function text(value: unknown): string {
  if (typeof value === 'symbol') throw new TypeError('a symbol cannot be made into text');
  return String(value);
}

export function oneOf<Choice extends string>(name: string, value: unknown, choices: readonly Choice[]): Choice {
  const given = text(required(name, value));
  const choice = choices.find((choice) => choice === given);
  if (choice === undefined) throw new TypeError(`${name} must be one of ${choices.join(', ')}, and not "${given}"`);
  return choice;
}

export function signalOf({ signal }: Dictionary): AbortSignal | undefined {
  if (signal === undefined) return undefined;
  // Not `instanceof`, since it may come from another realm.
  if (!isObject(signal) || !('aborted' in signal)) throw new TypeError('signal must be an AbortSignal');
  return signal as AbortSignal;
}
