/** The files that the visitor adds: pictures for the next message, text for the conversation, and recordings. */

import { NO_VISION } from '../shared/advice.js';
import { announce, button, byId, el } from '../shared/dom.js';
import { messageOf } from '../shared/errors.js';
import { isPicture, pictureList } from './pictures.js';
import type { TextFile } from './record.js';
import { readTextFile } from './search.js';

export interface AttachmentOwner {
  takesPictures: () => boolean;
  onFiles: (files: TextFile[]) => void;
  onRecording: (file: File) => Promise<void>;
}

function isRecording({ name, type }: File): boolean {
  return type.startsWith('audio/') || /\.(webm|mp4|ogg|opus)$/i.test(name);
}

export class Attachments {
  readonly #owner: AttachmentOwner;
  #pictures: File[] = [];
  #files: TextFile[] = [];

  constructor(owner: AttachmentOwner) {
    this.#owner = owner;
    const input = byId('attached-files', HTMLInputElement);
    byId('attach').addEventListener('click', () => {
      input.click();
    });
    input.addEventListener('change', () => {
      void this.add([...(input.files ?? [])]);
      input.value = '';
    });
    byId('prompt').addEventListener('paste', (event) => {
      const files = [...(event.clipboardData?.files ?? [])];
      // Office programs put a picture of the copied text beside the text.
      if (files.length === 0 || event.clipboardData?.types.includes('text/rtf')) return;
      event.preventDefault();
      void this.add(files);
    });
  }

  get hasPictures(): boolean {
    return this.#pictures.length > 0;
  }

  async add(files: readonly File[]): Promise<void> {
    byId('tray-error').textContent = '';
    for (const file of files) {
      await this.#addOne(file).catch((error: unknown) => {
        byId('tray-error').append(`${messageOf(error)}\n`);
      });
    }
  }

  takePictures(): File[] {
    const taken = this.#pictures;
    this.#showPictures([]);
    byId('tray-error').textContent = '';
    return taken;
  }

  showFiles(files: TextFile[]): void {
    this.#files = files;
    const chip = (file: TextFile): HTMLElement => {
      const remove = (): void => {
        this.#setFiles(files.filter((other) => other !== file));
        byId('prompt').focus();
      };
      return el('li', {}, el('span', {}, file.name), button('×', remove, { class: 'quiet', 'aria-label': `Remove ${file.name}` }));
    };
    byId('text-files').replaceChildren(...files.map(chip));
  }

  async #addOne(file: File): Promise<void> {
    if (isRecording(file)) return this.#owner.onRecording(file);
    if (isPicture(file)) {
      if (!this.#owner.takesPictures()) throw new Error(`this model cannot see pictures. ${NO_VISION}`);
      const bitmap = await createImageBitmap(file).catch(() => {
        throw new Error(`this browser cannot read ${file.name} as a picture. Try a PNG or a JPEG`);
      });
      bitmap.close();
      // The conversation must outlast the file on disk.
      const copy = new File([await file.arrayBuffer()], file.name, { type: file.type });
      this.#showPictures([...this.#pictures, copy]);
    } else {
      const read = await readTextFile(file);
      this.#setFiles([...this.#files.filter(({ name, text }) => name !== read.name || text !== read.text), read]);
    }
    announce(`Attached ${file.name}`);
  }

  #setFiles(files: TextFile[]): void {
    this.showFiles(files);
    this.#owner.onFiles(files);
  }

  #showPictures(pictures: File[]): void {
    this.#pictures = pictures;
    const onRemove = (picture: File): void => {
      this.#showPictures(pictures.filter((other) => other !== picture));
      byId('prompt').focus();
    };
    byId('tray').replaceChildren(pictureList(pictures, onRemove));
  }
}
