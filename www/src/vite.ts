/**
 * Before version 8, Vite's dev server moves the package's code to node_modules/.vite/deps, and leaves the worker and the
 * wasm module behind. This gives the real address of a file in www/ if that has happened.
 */
export function leftBehind(file: string): URL | undefined {
  // webpack would turn a bare `import.meta.url` into a path on the developer's machine.
  const wasm = new URL('../wasm/weft_bg.wasm', import.meta.url);
  const isMoved = wasm.pathname.endsWith('/node_modules/.vite/wasm/weft_bg.wasm');
  return isMoved ? new URL(`../../weft-llm/www/${file}`, wasm) : undefined;
}
