/** Thumbnails of the pictures that go with a message. */

import { button, el } from '../shared/dom.js';

/** Twice the size at which a thumbnail is shown. */
const THUMBNAIL_SIDE = 400;

export function isPicture({ type, name }: File): boolean {
  return type.startsWith('image/') || /\.hei[cf]$/i.test(name);
}

function thumbnail(file: File): HTMLCanvasElement {
  const canvas = el('canvas', { role: 'img', 'aria-label': file.name });
  const draw = (bitmap: ImageBitmap): void => {
    const scale = THUMBNAIL_SIDE / Math.max(bitmap.width, bitmap.height);
    canvas.width = Math.ceil(bitmap.width * scale);
    canvas.height = Math.ceil(bitmap.height * scale);
    canvas.getContext('2d')?.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    bitmap.close();
  };
  // It was read when it was attached, and stays blank if that no longer works.
  createImageBitmap(file).then(draw, () => undefined);
  return canvas;
}

export function pictureList(pictures: readonly File[], onRemove?: (picture: File) => void): HTMLElement {
  const item = (picture: File): HTMLElement => {
    const remove = button('×', () => onRemove?.(picture), { 'aria-label': `Remove ${picture.name}` });
    return el('li', {}, thumbnail(picture), ...(onRemove ? [remove] : []));
  };
  return el('ul', { class: 'pictures', 'aria-label': 'Pictures' }, ...pictures.map(item));
}
