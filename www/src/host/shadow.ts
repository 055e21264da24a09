/** Properties that no other code can see: they last for one synchronous call, or are a stand-in's. */

/** Runs `work` while `target` has these as its own. A property that is locked keeps its value. */
export function withProperties<T>(target: object, values: Record<string, unknown>, work: () => T): T {
  const before = Object.keys(values).map((name) => [name, Object.getOwnPropertyDescriptor(target, name)] as const);
  for (const [name, value] of Object.entries(values))
    Reflect.defineProperty(target, name, { value, configurable: true });
  try {
    return work();
  } finally {
    for (const [name, descriptor] of before) {
      if (descriptor) Reflect.defineProperty(target, name, descriptor);
      else Reflect.deleteProperty(target, name);
    }
  }
}

/** An object like `target`, but for `own` and whatever is set on it later. */
export function standIn<T extends object>(target: T, own: object): T {
  return new Proxy(own as T, {
    get(_, name): unknown {
      if (Object.hasOwn(own, name)) return Reflect.get(own, name);
      const value: unknown = Reflect.get(target, name);
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });
}
