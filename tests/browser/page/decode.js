// Reads pictures as the package's host does. It runs in a page and under Node.

export async function decoder(packageUrl, platformDecoder, wasm) {
  const [{ default: init }, { readPicture }] = await Promise.all(
    ['wasm/weft.js', 'dist/images/read.js'].map((path) => import(`${packageUrl}/${path}`)),
  );
  await init({ module_or_path: wasm ?? `${packageUrl}/wasm/weft_bg.wasm` });
  /** The size and the RGBA at each of `points`, or the error's code and message. */
  return async (bytes, points = []) => {
    try {
      const file = new Blob([Uint8Array.from(bytes)]);
      const { width, height, data } = await readPicture(file, platformDecoder, new AbortController().signal);
      const at = ([x, y]) => [...data.subarray(4 * (y * width + x)).subarray(0, 4)];
      return { size: [width, height], pixels: points.map(at) };
    } catch (error) {
      return `${error.code ?? error.weftCode}: ${error.message}`;
    }
  };
}
