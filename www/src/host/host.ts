/** Drives the wasm engine: one device, and at most one model. */

import { type Call, type Device, type Engine, type Folder, version } from '../../wasm/weft.js';
import { WeftError, abortError, throwIfAborted, toWeftError } from '../errors.js';
import { readDeviceFile, tuningFile, writeDeviceFile } from '../files/devices.js';
import { withFolder } from '../files/open.js';
import type { Body, CallContext, Calls, Endpoint, HostEvent, Method, Settings, SourceSpec } from '../protocol.js';
import type { Benchmark, KernelCheck, ModelInfo, ModelReport, TuningTrial } from '../types.js';
import { Attachments } from './attachments.js';
import { HostDevice } from './device.js';
import { EarlyWork } from './early-work.js';
import { onPanic, throwIfCrashed } from './module.js';
import type { Platform } from './platform.js';
import { describeDevice, judge } from './probe.js';
import { ActiveCalls } from './active-calls.js';

/** A call's context, with what the wasm module takes. */
interface Context extends CallContext {
  cancel: Promise<unknown>;
  listener: (json: string) => void;
}

type Closer = () => unknown;

const closeAll = (closers: Closer[]): Promise<unknown> => Promise.all(closers.splice(0).map((close) => close()));

type Handlers = { [M in Method]: (argument: Calls[M][0], context: Context) => Calls[M][1] | Promise<Calls[M][1]> };

export function createHost(platform: Platform): Endpoint {
  const device = new HostDevice(platform);
  let engine: Engine | undefined;
  const running = new ActiveCalls();
  const unsettled = new Set<Promise<unknown>>();
  const closers: Closer[] = [];
  let loraClosers: Closer[] = [];

  const loaded = (): Engine => {
    if (!engine) throw new WeftError('disposed', 'no model is loaded');
    return engine;
  };

  const openDevice = (settings: Settings, { listener, cancel }: Context, describing: boolean): Promise<Device> =>
    device.open(settings, listener, cancel, describing);

  /** Runs a call that shares the model with others. Its place in the engine's queue is given up afterwards. */
  async function shared<T>(call: Call, context: Context, work: (call: Call) => Promise<T>): Promise<T> {
    const leave = running.join(context);
    try {
      return await work(call);
    } finally {
      leave();
      call.free();
    }
  }

  /** Runs a call that waits for all before it, and holds up all after it. */
  async function exclusive<T>(context: Context, work: (call: Call) => Promise<T>): Promise<T> {
    const call = loaded().enqueueExclusive();
    try {
      await call.due(context.cancel);
      return await claiming(context, () => work(call));
    } finally {
      call.free();
    }
  }

  /** The engine's reads and reports are for this call while it runs. */
  async function claiming<T>(context: CallContext, work: () => Promise<T>): Promise<T> {
    const release = running.claim(context);
    try {
      return await work();
    } finally {
      release();
    }
  }

  /** A picture or audio may need the projector, whose download is this call's to watch and to abort, until it `release`s that. */
  async function withAttachments<T>(
    body: Body,
    context: Context,
    work: (attachments: Attachments, release: () => void) => Promise<T>,
  ): Promise<T> {
    const attachments = new Attachments(body, platform, context.signal);
    let release: (() => void) | undefined;
    attachments.onMedia = () => (release ??= running.claim(context));
    try {
      return await attachments.serve(work(attachments, () => release?.()));
    } finally {
      release?.();
    }
  }

  /** Downloads a source if need be. `kept` gets the way to close its files. */
  function withFiles<T>(
    { source, settings }: { source: SourceSpec; settings: Settings },
    { signal, emit }: Context,
    kept: Closer[],
    work: (folder: Folder, opened: () => Promise<void>) => Promise<T>,
    onHeaders?: (folder: Folder) => void,
  ): Promise<T> {
    const use = (folder: Folder, opened: () => Promise<void>): Promise<T> => {
      if ('close' in folder) kept.push(folder.close as Closer);
      return work(folder, opened);
    };
    return withFolder(source, { signal, emit, running, storage: platform, settings, headersOnly: false, use, onHeaders });
  }

  const handlers: Handlers = {
    load: (given, context) =>
      claiming(context, async () => {
        // The device comes first, so that its absence costs no download.
        const opened = await openDevice(given.settings, withEmit(context, running.emit), false);
        const early = new EarlyWork(opened);
        // Only its owner can replace the app's own device.
        const reopen = given.settings.device ? undefined : () => device.reopen(given.settings, running);
        const load = async (folder: Folder, onOpened: () => Promise<void>): Promise<Engine> =>
          (engine = await opened.load(folder, () => early.stop().then(onOpened), reopen, context.cancel));
        const loading = withFiles(given, context, closers, load, early.start);
        const loadedEngine = await loading.finally(() => early.stop().then(() => device.records.stored));
        const info = JSON.parse(loadedEngine.info) as ModelInfo;
        const notice = (text: string): void => {
          context.emit({ notice: text });
        };
        if (info.backend === 'cpu') await device.startThreads(given.settings, notice);
        return info;
      }),

    setProjector: (given, context) =>
      exclusive(context, (call) =>
        withFiles(given, context, closers, (folder, opened) => call.setProjector(folder, opened, context.cancel)),
      ),

    loadAdapter: (given, context) =>
      exclusive(context, async (call) => {
        let unused: Closer[] = [];
        try {
          await withFiles(given, context, unused, (folder, opened) =>
            call.setAdapter(folder, given.scale, opened, context.cancel),
          );
          [unused, loraClosers] = [loraClosers, unused];
          return null;
        } finally {
          await closeAll(unused);
        }
      }),
    scaleAdapter: (scale, context) => exclusive(context, (call) => call.scaleAdapter(scale, context.cancel)),
    removeAdapter: (_, context) =>
      exclusive(context, async (call) => {
        await call.removeAdapter(context.cancel);
        await closeAll(loraClosers);
        return null;
      }),

    async probe({ source, settings }, given) {
      const objections: string[] = [];
      const remarks: string[] = [];
      const emit = (event: HostEvent): void => {
        if ('notice' in event) remarks.push(event.notice);
        else if ('fetch' in event) given.emit(event);
      };
      const context = withEmit(given, emit);
      const objecting =
        (...codes: string[]) =>
        (cause: unknown): null => {
          const { code, message } = toWeftError(cause, 'io');
          if (!codes.includes(code)) throw cause;
          objections.push(message);
          return null;
        };
      const opened = await openDevice(settings, context, true).catch(objecting('no_adapter'));
      const report = await describeDevice(platform, device.webGpu, settings, opened?.isGpu ?? false);
      let downloadBytes = 0;
      const onMissing = (bytes: number): void => {
        downloadBytes += bytes;
      };
      const use = async (folder: Folder): Promise<ModelReport | null> => {
        if ('close' in folder) closers.push(folder.close as Closer);
        const inspected = await opened?.inspect(folder, context.cancel);
        return inspected === undefined ? null : { ...(JSON.parse(inspected) as ModelReport), downloadBytes };
      };
      const opening = { ...context, running: context, storage: platform, settings, headersOnly: true, use, onMissing };
      const model =
        source && opened ? await withFolder(source, opening).catch(objecting('unsupported', 'invalid_model')) : null;
      const verdict = model ? judge(platform, settings, report, model) : { objections: [], remarks: [] };
      objections.push(...verdict.objections);
      return {
        device: report,
        model,
        shouldRun: objections.length === 0,
        reasons: [...objections, ...remarks, ...verdict.remarks],
      };
    },

    async check(settings, given) {
      const checks: KernelCheck[] = [];
      const context = withEmit(given, (event) => {
        if ('check' in event) checks.push(event.check);
        given.emit(event);
      });
      const opened = await openDevice(settings, context, true);
      await opened.check(settings.only ?? '', context.listener, context.cancel);
      const timed = settings.benchmark === false ? 'null' : await opened.benchmark(settings.benchmarkModel, context.cancel);
      const benchmark = JSON.parse(timed) as Benchmark | null;
      return { version: version(), device: await describeDevice(platform, device.webGpu, settings, true), checks, benchmark };
    },

    async tune(settings, context) {
      const opened = await openDevice(settings, context, false);
      const store = await platform.cacheStore();
      const found = await opened.tune(await readDeviceFile(store, tuningFile(settings)), context.cancel);
      const { trials, text } = JSON.parse(found) as { trials: TuningTrial[]; text: string };
      if (store) await writeDeviceFile(store, tuningFile(settings), text, context.signal);
      return { trials, stored: store !== null };
    },

    generate: ({ endpoint, body, model }, context) =>
      shared(loaded().enqueueAnswer(), context, (call) =>
        withAttachments(body, context, (attachments, release) => {
          const { listener } = withEmit(context, (event) => {
            if ('started' in event) release();
            context.emit(event);
          });
          return call.generate(endpoint, body.json, model, attachments, listener, context.cancel);
        }),
      ),
    async serve({ route, body, model }, context) {
      const leave = running.join(context);
      try {
        const attachments = new Attachments(body, platform, context.signal);
        return await loaded().serve(route, body.json, model, attachments, context.listener, context.cancel);
      } finally {
        leave();
      }
    },
    setPacesFrames(isOn) {
      device.setPacesFrames(isOn);
      return null;
    },
    retrieve: ({ reranks, json, model }, context) =>
      shared(loaded().enqueueEmbedding(), context, (call) =>
        call.retrieve(reranks, json, model, context.listener, context.cancel),
      ),
    transcribe: ({ json, audio, translates }, context) =>
      shared(loaded().enqueueAnswer(), context, (call) =>
        call.transcribe(json, audio, translates, context.listener, context.cancel),
      ),
    countTokens: (body, context) =>
      shared(loaded().enqueueEmbedding(), context, (call) =>
        withAttachments(body, context, (attachments) => call.countTokens(body.json, attachments, context.cancel)),
      ),
    // Text needs no place in the queue, so it does not wait for an answer that is being written.
    tokenize: (text) => [...loaded().tokenize(text)],
    detokenize: (tokens) => loaded().detokenize(Uint32Array.from(tokens)),
    logits: (body, context) =>
      exclusive(context, (call) => {
        const attachments = new Attachments(body, platform, context.signal);
        return attachments.serve(call.logits(body.json, attachments, context.cancel));
      }),
    saveState: (_, context) => exclusive(context, (call) => call.saveState(context.cancel)),
    restoreState: (state, context) => exclusive(context, (call) => call.loadState(state, context.cancel).then(() => null)),

    async dispose() {
      // The caller has aborted them, and they must let go of the device first.
      await Promise.allSettled(unsettled);
      engine?.free();
      engine = undefined;
      running.close();
      await Promise.all([closeAll(closers), closeAll(loraClosers), device.close()]);
      return null;
    },
  };

  let stopListening = (): void => undefined;
  return {
    crashed: new Promise((resolve) => (stopListening = onPanic(resolve))),
    close() {
      stopListening();
      running.close();
    },
    call(method, argument, { signal, emit }) {
      const run = async (): Promise<Calls[typeof method][1]> => {
        throwIfAborted(signal);
        let settle: (value?: unknown) => void = () => undefined;
        const cancel = new Promise((resolve) => (settle = resolve));
        signal.addEventListener('abort', settle);
        try {
          const result = await handlers[method](argument, withEmit({ signal, cancel }, emit));
          // After a trap, the module's functions give nothing.
          throwIfCrashed();
          return result;
        } catch (cause) {
          throwIfCrashed();
          throw signal.aborted ? abortError(signal) : toWeftError(cause, 'io');
        } finally {
          // The wasm module frees what it attached to a promise only when that settles.
          settle();
        }
      };
      const result = run();
      const forget = (): boolean => unsettled.delete(result);
      unsettled.add(result);
      result.then(forget, forget);
      return result;
    },
  };
}

function withEmit(context: Pick<Context, 'signal' | 'cancel'>, emit: Context['emit']): Context {
  const listener = (json: string): void => {
    emit(JSON.parse(json) as HostEvent);
  };
  return { ...context, emit, listener };
}
