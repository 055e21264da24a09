/** A request's parameters as JSON for the engine, which checks them. Only what JSON would lose is refused here. */

import { type AudioDecoder, fromBase64, samplesOf } from '../audio/samples.js';
import { WeftError } from '../errors.js';
import type { Picture } from '../openai.js';
import type { Attachment, Body } from '../protocol.js';
import { embeddingOf, pictureAttachment } from './attachments.js';
import { isRecord } from './validate.js';

type Fields = Record<string, unknown>;

/** JSON has no infinity, and this bans a token just the same. */
const BANNING_BIAS = -100;

/** These fields change nothing, so they need not be plain JSON. */
const UNREAD = { metadata: undefined };

const isGiven = (value: unknown): boolean => value !== null && value !== undefined;
const fieldOf = (value: unknown, name: string): unknown => (isRecord(value) ? value[name] : undefined);

/** A copy of a list, with each object changed. Anything else is left for the engine to refuse. */
function mapObjects(list: unknown, change: (item: Fields) => Fields): unknown {
  return Array.isArray(list) ? list.map((item: unknown) => (isRecord(item) ? change(item) : item)) : list;
}

/** A copy of messages, with the object under `key` changed in each part that has one. */
function mapParts(messages: unknown, key: string, change: (item: Fields) => Fields): unknown {
  const changePart = (part: Fields): Fields => (isRecord(part[key]) ? { ...part, [key]: change(part[key]) } : part);
  return mapObjects(messages, (message) => ({ ...message, content: mapObjects(message['content'], changePart) }));
}

/** `check` is told each value, before any `toJSON`. */
function stringify(name: string, value: unknown, check: (key: string, value: unknown) => void): string {
  try {
    return JSON.stringify(value ?? null, function (this: Fields, key, item: unknown) {
      check(key, this[key]);
      // Lone surrogates would make JSON that the engine refuses.
      return typeof item === 'string' ? item.toWellFormed() : item;
    });
  } catch (cause) {
    throw cause instanceof WeftError ? cause : new WeftError('invalid_input', `${name} must be plain JSON`, { cause });
  }
}

function refuseLost(key: string, value: unknown): void {
  if (typeof value === 'number' && !Number.isFinite(value))
    throw new WeftError('invalid_input', `${key} must be a finite number`);
  if (typeof value === 'function' || typeof value === 'symbol')
    throw new WeftError('invalid_input', `${key} must be plain JSON`);
}

/** A Zod schema would otherwise pass, as a JSON Schema that allows anything. */
function checkSchema(name: string, schema: unknown): void {
  const isPlain = (value: unknown): boolean => {
    if (typeof value === 'number') return Number.isFinite(value);
    if (!isRecord(value)) return typeof value !== 'function';
    const prototype: unknown = Object.getPrototypeOf(value);
    return prototype === null || Object.getPrototypeOf(prototype) === null;
  };
  stringify(name, schema, (_, value) => {
    if (!isPlain(value)) throw new WeftError('invalid_input', `${name} must be a JSON Schema, as plain JSON`);
  });
}

function checkSchemas({ response_format: format, tools }: Fields): void {
  checkSchema('response_format.json_schema.schema', fieldOf(fieldOf(format, 'json_schema'), 'schema'));
  for (const [index, tool] of (Array.isArray(tools) ? tools : []).entries())
    checkSchema(`tools[${String(index)}].function.parameters`, fieldOf(fieldOf(tool, 'function'), 'parameters'));
}

/** Puts a URL in place of each picture, recording and embedding. */
class Detacher {
  readonly attachments = new Map<string, Attachment>();
  /** By their URLs, as the caller gave them. */
  readonly #recordings = new Map<string, unknown>();
  readonly #base: string | undefined;

  constructor(base: string | undefined) {
    this.#base = base;
  }

  rows(rows: unknown): unknown {
    return mapObjects(rows, ({ image, embedding, ...rest }) => ({
      ...rest,
      image: this.#picture(image),
      embedding: isGiven(embedding) ? this.#add({ embedding: embeddingOf(embedding) }) : undefined,
    }));
  }

  pictures(messages: unknown): unknown {
    return mapParts(messages, 'image_url', (image) => ({ ...image, url: this.#picture(image['url']) }));
  }

  recordings(messages: unknown): unknown {
    return mapParts(messages, 'input_audio', (audio) => {
      const data = `audio:${String(this.#recordings.size)}`;
      this.#recordings.set(data, audio['data']);
      return { ...audio, data };
    });
  }

  /** Only a body with audio has to be waited for. */
  body(json: string, decode: AudioDecoder): Body | Promise<Body> {
    const body = { json, attachments: this.attachments };
    const decoding = [...this.#recordings].map(async ([url, data]) => {
      this.attachments.set(url, { audio: await samplesOf(typeof data === 'string' ? fromBase64(data) : data, decode) });
    });
    return decoding.length === 0 ? body : Promise.all(decoding).then(() => body);
  }

  #picture(picture: unknown): string | undefined {
    return isGiven(picture) ? this.#add(pictureAttachment(picture as Picture, this.#base)) : undefined;
  }

  #add(attachment: Attachment): string {
    const url = `attachment:${String(this.attachments.size)}`;
    this.attachments.set(url, attachment);
    return url;
  }
}

function withFiniteBiases(biases: unknown): unknown {
  if (!isRecord(biases)) return biases;
  const entries = Object.entries(biases).map(([token, bias]) => [token, bias === -Infinity ? BANNING_BIAS : bias]);
  return Object.fromEntries(entries);
}

/** `base` is what a relative URL starts from. */
export function requestBody(params: unknown, base: string | undefined, decode: AudioDecoder): Body | Promise<Body> {
  const detacher = new Detacher(base);
  let fields = params;
  if (isRecord(params)) {
    checkSchemas(params);
    fields = {
      ...params,
      messages: detacher.recordings(detacher.pictures(params['messages'])),
      prompt: detacher.rows(params['prompt']),
      ...UNREAD,
      logit_bias: withFiniteBiases(params['logit_bias']),
      // A template's variables are whatever JSON makes of them.
      chat_template_kwargs: JSON.parse(
        stringify('chat_template_kwargs', params['chat_template_kwargs'], () => undefined),
      ) as unknown,
    };
  }
  return detacher.body(plainJson(fields), decode);
}

export function plainJson(params: unknown): string {
  return stringify('a request', params, refuseLost);
}

/** A request to embed or to rerank. */
export function retrievalJson(params: unknown): string {
  return plainJson(isRecord(params) ? { ...params, ...UNREAD } : params);
}

/** A body that a client of `llm.fetch` has sent. JSON that is not valid is left for the engine to refuse. */
export function postedBody(json: string, decode: AudioDecoder): Body | Promise<Body> {
  const detacher = new Detacher(undefined);
  try {
    const params = json.includes('"input_audio"') ? (JSON.parse(json) as Fields) : {};
    if (!params['messages']) return detacher.body(json, decode);
    return detacher.body(JSON.stringify({ ...params, messages: detacher.recordings(params['messages']) }), decode);
  } catch {
    return detacher.body(json, decode);
  }
}

export function rowsBody(rows: unknown, base: string | undefined): Body {
  const detacher = new Detacher(base);
  return { json: stringify('rows', detacher.rows(rows), () => undefined), attachments: detacher.attachments };
}
