/** The class that a page sees. */

import type { ToolCall } from '../openai.js';
import { abortable } from './abort.js';
import { type Start, availability, start } from './create.js';
import { HandlerAttribute, ProgressReporter } from './events.js';
import { dictionary, sequence, signalOf } from './idl.js';
import { allMessages, readInput } from './messages.js';
import { PARAMS, modeOf, readNeeds, readPromptOptions, readSampling } from './options.js';
import { Session } from './session.js';
import type { SharedModel } from './shared-model.js';
import { toToolCall } from './tools.js';
import type * as api from './types.js';

type Chunk = string | api.LanguageModelOutput;
type Instance = api.LanguageModel<string | api.LanguageModelOutput[], Chunk>;

/** Only `create` and `clone` have it. */
const KEY = Symbol();

function callOutput(call: ToolCall): api.LanguageModelOutput {
  return { type: 'tool-call', value: toToolCall(call) };
}

/** Each `install` has a class of its own, whose sessions use `shared`. */
export function defineLanguageModel(shared: SharedModel): object {
  return class LanguageModel extends EventTarget implements Instance {
    readonly #session: Session;
    readonly #onContextOverflow = new HandlerAttribute(this, 'contextoverflow');
    readonly #onQuotaOverflow = new HandlerAttribute(this, 'quotaoverflow');

    constructor(key: symbol, first: Start) {
      if (key !== KEY) throw new TypeError('Illegal constructor: use LanguageModel.create()');
      super();
      this.#session = new Session(shared, first, () => {
        for (const type of ['contextoverflow', 'quotaoverflow']) this.dispatchEvent(new Event(type));
      });
    }

    static async availability(given?: unknown): Promise<api.Availability> {
      const options = dictionary('the options', given);
      // Every mode is available, but a name that is no mode is an error.
      modeOf(options);
      return availability(shared, readNeeds(options));
    }

    static async params(): Promise<api.LanguageModelParams | null> {
      return (await LanguageModel.availability()) === 'unavailable' ? null : { ...PARAMS };
    }

    static async create(given?: unknown): Promise<LanguageModel> {
      const options = dictionary('the options', given);
      const signal = signalOf(options);
      signal?.throwIfAborted();
      const settings = { ...readNeeds(options), ...readSampling(options) };
      const prompts = sequence('initialPrompts', options['initialPrompts']);
      const progress = new ProgressReporter(signal);
      const { monitor } = options as api.LanguageModelCreateOptions;
      if (monitor !== undefined && typeof monitor !== 'function') throw new TypeError('monitor must be a function');
      monitor?.(progress.monitor);

      const release = shared.hold();
      try {
        const first = await abortable([signal], async (own) => {
          const messages = prompts.length > 0 ? allMessages(await readInput(prompts, settings.inputs)) : [];
          return start(shared, settings, messages, progress, own);
        });
        signal?.throwIfAborted();
        const model = new LanguageModel(KEY, first);
        const destroy = (): void => {
          model.#session.destroy(signal?.reason);
        };
        signal?.addEventListener('abort', destroy, { signal: model.#session.destroyed });
        return model;
      } finally {
        release();
      }
    }

    async prompt(input: unknown, options?: unknown): Promise<string | api.LanguageModelOutput[]> {
      const { text, calls } = await this.#session.answer(input, readPromptOptions(options), () => undefined);
      if (!this.#session.settings.outputs.has('tool-call')) return text;
      const said: api.LanguageModelOutput[] = text || calls.length === 0 ? [{ type: 'text', value: text }] : [];
      return [...said, ...calls.map(callOutput)];
    }

    promptStreaming(input: unknown, given?: unknown): ReadableStream<Chunk> {
      const options = readPromptOptions(given);
      this.#session.destroyed.throwIfAborted();
      options.signal?.throwIfAborted();
      const cancelling = new AbortController();
      const write = async (stream: ReadableStreamDefaultController<Chunk>): Promise<void> => {
        const { calls } = await this.#session.answer(input, options, stream.enqueue.bind(stream), cancelling.signal);
        for (const call of calls) stream.enqueue(callOutput(call));
        stream.close();
      };
      return new ReadableStream<Chunk>({
        start(stream) {
          write(stream).catch(stream.error.bind(stream));
        },
        cancel(reason) {
          cancelling.abort(reason);
        },
      });
    }

    async append(input: unknown, options?: unknown): Promise<void> {
      await this.#session.append(input, signalOf(dictionary('the options', options)));
    }

    async measureContextUsage(input: unknown, options?: unknown): Promise<number> {
      return this.#session.measure(input, readPromptOptions(options));
    }

    measureInputUsage(input: unknown, options?: unknown): Promise<number> {
      return this.measureContextUsage(input, options);
    }

    async clone(options?: unknown): Promise<LanguageModel> {
      return new LanguageModel(KEY, await this.#session.snapshot(signalOf(dictionary('the options', options))));
    }

    destroy(): void {
      this.#session.destroy(new DOMException('the session has been destroyed', 'InvalidStateError'));
    }

    get contextUsage(): number {
      return this.#session.usage;
    }

    get inputUsage(): number {
      return this.#session.usage;
    }

    get contextWindow(): number {
      return this.#session.window;
    }

    get inputQuota(): number {
      return this.#session.window;
    }

    get samplingMode(): api.LanguageModelSamplingMode | null {
      return this.#session.settings.samplingMode;
    }

    get topK(): number {
      return this.#session.settings.topK;
    }

    get temperature(): number {
      return this.#session.settings.temperature;
    }

    get thinkingEffort(): api.LanguageModelThinkingEffort {
      return this.#session.settings.thinkingEffort;
    }

    get oncontextoverflow(): Instance['oncontextoverflow'] {
      return this.#onContextOverflow.handler;
    }

    set oncontextoverflow(handler: Instance['oncontextoverflow']) {
      this.#onContextOverflow.handler = handler;
    }

    get onquotaoverflow(): Instance['onquotaoverflow'] {
      return this.#onQuotaOverflow.handler;
    }

    set onquotaoverflow(handler: Instance['onquotaoverflow']) {
      this.#onQuotaOverflow.handler = handler;
    }

    get [Symbol.toStringTag](): string {
      return 'LanguageModel';
    }
  };
}
