// Image files through Chromium's decoders and through sharp, against what Pillow reads from them.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import sharp from 'sharp';
import { readHeader } from '../../www/dist/images/header.js';
import { decodeWithSharp } from '../../www/dist/node/sharp.js';
import { openPage, root } from './browser.js';
import { expected, fixtures } from './fixtures.js';
import { decoder } from './page/decode.js';

const { samples } = expected('images');
const file = (name) => readFileSync(`${fixtures}/images/${name}`);
const { page, close } = await openPage(fixtures, { webgpu: false });
after(close);
await page.evaluate(async () => {
  const [{ decoder }, canvas] = [await import('/decode.js'), await import('/weft/dist/images/canvas.js')];
  globalThis.decode = await decoder('/weft', canvas.decodeInBrowser);
});
const places = {
  Chromium: (bytes, points) => page.evaluate((given) => globalThis.decode(...given), [[...bytes], points]),
  sharp: await decoder(`${root}www`, decodeWithSharp, readFileSync(`${root}www/wasm/weft_bg.wasm`)),
};
/** sharp has no BMP, and converts CMYK through a printer's profile. */
const SHARP_DIFFERS = ['plain.bmp', 'cmyk.jpg'];

for (const [place, decode] of Object.entries(places)) {
  test(`${place} gives Pillow's upright pixels`, async () => {
    for (const [name, { size, pixels }] of Object.entries(samples)) {
      if (place === 'sharp' && SHARP_DIFFERS.includes(name)) continue;
      const actual = await decode(file(name), pixels);
      assert.deepEqual(actual.size, size, `${name}: ${actual}`);
      const errors = actual.pixels.flatMap(([red, green, blue, alpha], at) =>
        [red, green, blue].map((value, channel) => 255 + ((value - 255) * alpha) / 255 - pixels[at][2 + channel]),
      );
      const worst = Math.max(...errors.map(Math.abs));
      assert.ok(worst <= 2, `${name} is off by ${worst} levels`);
    }
  });

  test(`${place} names why a file cannot be read`, async () => {
    const huge = Buffer.from(file('plain.bmp'));
    huge.writeUInt32LE(2 ** 23, 18);
    const cut = (name) => file(name).subarray(0, file(name).length * 0.9);
    for (const [bytes, cause] of [
      [[], /^invalid_input: .*empty/],
      [Buffer.from('Dear reader,'), /^invalid_input: .*not a PNG/],
      [Buffer.from('<!doctype html><html>'), /^invalid_input: .*HTML/],
      [Buffer.from('<svg/>'), /^unsupported: SVG/],
      [Buffer.from('\0\0\0\x18ftypheic\0\0\0\0mif1heic'), /^unsupported: HEIC/],
      [cut('reduced.png'), /^invalid_input: the PNG image is truncated/],
      [cut('orientation-6.jpg'), /^invalid_input: the JPEG image is truncated/],
      [huge, /^invalid_input: .*8388608×13, over the limit/],
    ])
      assert.match(String(await decode(bytes)), cause);
  });
}

test('a WebP file is turned as sharp turns it, in every orientation', async () => {
  const points = [0, 3, 8].flatMap((y) => [0, 5, 8].map((x) => [x, y]));
  for (let orientation = 1; orientation <= 8; orientation++) {
    const webp = await sharp(file('narrow.png')).withMetadata({ orientation }).webp({ lossless: true }).toBuffer();
    assert.deepEqual(await places.Chromium(webp, points), await places.sharp(webp, points), `${orientation}`);
  }
});

test('a turned photograph that is larger than a canvas tile comes out whole', async () => {
  const raw = { width: 2100, height: 2300, channels: 3 };
  const data = Buffer.alloc(3 * raw.width * raw.height, 0).map((_, at) => ((at % 6300) / 40 + at / 200_000) | 0);
  const jpeg = await sharp(data, { raw }).withMetadata({ orientation: 6 }).jpeg({ quality: 90 }).toBuffer();
  const points = [0, 2047, 2048, 2099].flatMap((y) => [0, 2047, 2048, 2299].map((x) => [x, y]));
  const { size, pixels } = await places.Chromium(jpeg, points);
  assert.deepEqual(size, [2300, 2100]);
  for (const [at, [x, y]] of points.entries())
    assert.ok(Math.abs(pixels[at][0] - data[3 * ((2299 - x) * 2100 + y)]) <= 3, `at ${x}, ${y}`);
});

test('every header gives the size before anything is decoded', async () => {
  const sorted = (size) => size?.toSorted((a, b) => a - b);
  for (const [name, { size }] of Object.entries(samples))
    assert.deepEqual(sorted(readHeader(file(name)).size), sorted(size), name);
  assert.deepEqual(readHeader(await sharp(file('narrow.png')).webp({ lossless: true }).toBuffer()).size, [9, 83]);
});
