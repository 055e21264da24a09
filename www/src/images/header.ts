/** What an image file's first bytes say, so that one too large is refused before it is decoded. */

export interface Header {
  format: string;
  /** Absent for a format whose header is not read here, and for one that is cut short. */
  size?: [width: number, height: number] | undefined;
}

const SIGNATURES: [format: string, RegExp][] = [
  ['PNG', /^.PNG/s],
  ['JPEG', /^\xff\xd8/],
  ['GIF', /^GIF8/],
  ['WebP', /^RIFF....WEBP/s],
  ['BMP', /^BM/],
  ['AVIF', /^....ftypavi[fs]/s],
  ['HEIC', /^....ftyp(hei[cx]|hevc|m[is]f1)/s],
  ['TIFF', /^(II\*|MM.\*)/s],
  ['HTML', /<html/i],
  ['SVG', /<svg/i],
];

function jpegSize(view: DataView): Header['size'] {
  for (let at = 2; ;) {
    const marker = view.getUint16(at);
    // Three of the markers among those of frames start something else.
    if (marker >> 4 === 0xffc && ![0xffc4, 0xffc8, 0xffcc].includes(marker))
      return [view.getUint16(at + 7), view.getUint16(at + 5)];
    at += marker > 0xffc0 && marker < 0xffff ? 2 + view.getUint16(at + 2) : 1;
  }
}

function sizeOf(format: string, start: string, view: DataView): Header['size'] {
  const bits = (at: number, count: number, skipped = 0): number =>
    (view.getUint32(at, true) >>> skipped) & (2 ** count - 1);
  switch (format === 'WebP' ? start.slice(12, 16) : format) {
    case 'PNG':
      return [view.getUint32(16), view.getUint32(20)];
    case 'JPEG':
      return jpegSize(view);
    case 'GIF':
      return [bits(6, 16), bits(8, 16)];
    case 'VP8 ':
      return [bits(26, 14), bits(28, 14)];
    case 'VP8L':
      return [bits(21, 14) + 1, bits(21, 14, 14) + 1];
    case 'VP8X':
      return [bits(24, 24) + 1, bits(27, 24) + 1];
    case 'BMP':
      // The oldest kind of header has 16-bit sides.
      return bits(14, 8) === 12 ? [bits(18, 16), bits(20, 16)] : [bits(18, 31), Math.abs(view.getInt32(22, true))];
    default:
      return undefined;
  }
}

export function readHeader(bytes: Uint8Array): Header | undefined {
  const start = String.fromCharCode(...bytes.subarray(0, 1024));
  const [format] = SIGNATURES.find(([, signature]) => signature.test(start)) ?? [];
  if (format === undefined) return undefined;
  try {
    return { format, size: sizeOf(format, start, new DataView(bytes.buffer, bytes.byteOffset, bytes.length)) };
  } catch {
    return { format };
  }
}
