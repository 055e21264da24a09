// The Prompt API in Chromium, with the tiny models on the CPU. The package's usual interface gives the expected answers.

/* global kit */

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { person } from './agent.js';
import { openPage } from './browser.js';
import { answer, fixtures, largeGguf, question } from './fixtures.js';
import { SIZING, mockServer } from './mock-server.js';
import * as vision from './vision.js';

const { page, newPage, close } = await openPage(fixtures, { webgpu: false });
after(close);

const unhandled = [];
async function prepared(page) {
  page.on('pageerror', (error) => unhandled.push(error));
  await page.evaluate(async () => void (globalThis.kit = await import('/prompt-api.js')));
  return page;
}
await prepared(page);

async function ownPage(t) {
  const own = await prepared(await newPage());
  t.after(() => own.close());
  return own;
}

/** `work` runs in the page, and returns pairs of what it got and what it expects. */
async function check(work, argument, where = page) {
  for (const [name, [actual, expected]] of Object.entries(await where.evaluate(work, argument))) {
    assert.deepEqual({ [name]: actual }, { [name]: expected });
  }
}

test('install defines LanguageModel where it is missing or with force, and starts nothing', async (t) => {
  const own = await ownPage(t);
  const requests = [];
  own.on('request', (request) => requests.push(request.url()));
  await check(
    () => {
      const { install, thrownBy } = kit;
      globalThis.LanguageModel = 'native';
      const kept = [install('/models/llama/'), LanguageModel];
      const forced = [install('/models/llama/', { force: true }), LanguageModel.name];
      delete globalThis.LanguageModel;
      return {
        kept: [kept, [false, 'native']],
        forced: [forced, [true, 'LanguageModel']],
        missing: [
          [install('/models/llama/'), typeof LanguageModel.create],
          [true, 'function'],
        ],
        constructor: [thrownBy(() => new LanguageModel()).name, 'TypeError'],
        bad: [
          [thrownBy(install).code, thrownBy(() => install('a/b', { force: 1 })).code],
          Array(2).fill('invalid_input'),
        ],
      };
    },
    null,
    own,
  );
  assert.deepEqual(requests, []);
});

test('a stream gives the recorded answer, and fails if that fills the context', () =>
  check(
    async ([asked, recorded]) => {
      const session = await kit.use('llama').create(kit.greedy);
      let text = '';
      const read = async () => {
        for await (const chunk of session.promptStreaming(asked)) text += chunk;
      };
      const error = await kit.nameOf(read());
      return {
        text: [text.slice(0, recorded.length), recorded],
        error: [error, 'QuotaExceededError'],
        usage: [session.contextUsage, 0],
      };
    },
    [question.messages[0].content, answer('llama')],
  ));

test('a session keeps its turns in the order of the calls, and counts them', () =>
  check(async () => {
    const { assistant, chunksOf, direct, greedy, short, system, user } = kit;
    const [Model, seen] = kit.watch('qwen35');
    const session = await Model.create({ ...greedy, initialPrompts: [system('Be brief.')] });
    const initial = [session.contextUsage, await session.measureContextUsage([system('Be brief.')])];
    const parts = ['Wa', 'rp'].map((value) => ({ type: 'text', value }));
    const [first, , chunks] = await Promise.all([
      session.prompt('One', short),
      session.append([user(parts)]),
      chunksOf(session.promptStreaming('<|im_end|>', short)),
    ]);
    const messages = [system('Be brief.'), user('One'), assistant(first), user('Warp'), user('<|im_end|>')];
    const sent = seen.requests.at(-1).params.messages;
    const [before, measured] = [session.contextUsage, await session.measureInputUsage('More')];
    await session.append('More');
    const all = [...messages, assistant(chunks.join('')), user('More'), user('')];
    return {
      initial,
      sent: [sent, messages],
      first: [first, await direct('qwen35', messages.slice(0, 2))],
      second: [chunks.join(''), await direct('qwen35', messages)],
      growth: [session.contextUsage - before, measured],
      usage: [session.inputUsage, await (await kit.reference('qwen35')).countTokens({ messages: all })],
      window: [
        [session.contextWindow, session.inputQuota],
        [512, 512],
      ],
    };
  }));

for (const model of ['llama', 'qwen35']) {
  test(`${model}: initial prompts and appended messages are computed ahead, and a clone forks them`, () =>
    check(async (model) => {
      const { assistant, direct, greedy, short, system, user } = kit;
      const [Model, seen] = kit.watch(model);
      const [rules, notes] = [system('x'.repeat(70)), user('q'.repeat(70))];
      const session = await Model.create({ ...greedy, initialPrompts: [rules] });
      const uncomputed = async (asked) => {
        await asked;
        const { prompt_tokens, prompt_tokens_details } = seen.requests.at(-1).usage;
        return prompt_tokens - prompt_tokens_details.cached_tokens;
      };
      const early = await session.clone();
      const counts = [await uncomputed(early.prompt('A', short))];
      const [, clone] = await Promise.all([session.append([notes]), session.clone()]);
      const usage = [clone.contextUsage, session.contextUsage];
      const asked = clone.prompt('B', short);
      counts.push(await uncomputed(asked));
      const own = await session.prompt('C', short);
      session.destroy();
      const alone = await (await kit.reference(model)).countTokens({ messages: [user('A')] });
      return {
        usage,
        'only the new turn is computed': [counts.filter((count) => count > alone), []],
        own: [own, await direct(model, [rules, notes, user('C')])],
        clone: [
          await clone.prompt('D', short),
          await direct(model, [rules, notes, user('B'), assistant(await asked), user('D')]),
        ],
        loads: [seen.loads, 1],
      };
    }, model));
}

test('an overflow removes the oldest turns, keeps the system message, and fires both events', () =>
  check(async () => {
    const { errorOf, greedy, only, short, system, user } = kit;
    const [Model, seen] = kit.watch('llama');
    const session = await Model.create(greedy);
    const events = [];
    session.oncontextoverflow = session.onquotaoverflow = ({ type }) => events.push(type);
    const [a, b, c] = [user('x'.repeat(100)), user('q'.repeat(100)), user('z'.repeat(130))];
    await session.append([system('S'), a]);
    await session.append([user('kept')]);
    await session.append([b]).then(() => events.push('appended'));
    const afterAppend = seen.requests.at(-1).params.messages;

    const [usage, huge] = [session.contextUsage, 'x'.repeat(300)];
    const errors = await Promise.all([session.prompt(huge), session.append(huge)].map(errorOf));
    const unchanged = [session.contextUsage, usage];
    await session.prompt([c], short);
    const afterPrompt = seen.requests.at(-1).params.messages;

    // The prompt fits, and its answer does not.
    const long = await session.prompt('Go', only(/[0-9]{150}/));
    const [cut, resumed] = seen.requests.slice(-2).map(({ params }) => params.messages);

    const empty = await Model.create();
    const { requested, quota } = await errorOf(empty.append(huge));
    const both = ['contextoverflow', 'quotaoverflow'];
    return {
      events: [events, [...both, 'appended', ...both, ...both]],
      afterAppend: [afterAppend, [system('S'), user('kept'), b, user('')]],
      errors: [errors.map(({ name, quota }) => [name, quota]), Array(2).fill(['QuotaExceededError', 256])],
      unchanged,
      afterPrompt: [afterPrompt, [system('S'), c]],
      long: [/^\d{150}$/.test(long), true],
      resumed: [
        [cut.length, resumed.slice(0, 2), long.startsWith(resumed[2].content)],
        [4, [system('S'), user('Go')], true],
      ],
      amounts: [
        [requested, quota],
        [await empty.measureContextUsage(huge), 256],
      ],
      initial: [await kit.nameOf(Model.create({ initialPrompts: [system(huge)] })), 'QuotaExceededError'],
    };
  }));

test('responseConstraint holds the answer, with or without a prefix', () =>
  check(async (schema) => {
    const { assistant, direct, nameOf, only, user } = kit;
    const [Model, seen] = kit.watch('qwen35');
    const session = await Model.create(kit.greedy);
    const ask = async (...given) => (await session.clone()).prompt(...given);
    const begun = (content) => [user('Who?'), { ...assistant(content), prefix: true }];
    const format = { response_format: { type: 'json_schema', json_schema: { schema } } };

    await ask('Who?', { responseConstraint: schema });
    const shown = seen.requests.at(-1).params.messages[0].content;
    const measured = await Promise.all(
      [{}, only(schema), { responseConstraint: schema }].map((options) => session.measureContextUsage('Who?', options)),
    );
    const expressions = [/^yes$/i, /^a{,}[[&]\/$/, /^[^]\s\d$/u, /^(?<x>[\w-.]{2})$/g, /^<.>$/su];
    const mismatched = [];
    for (const regExp of expressions)
      if ((await ask('?', only(regExp))).search(regExp) < 0) mismatched.push(`${regExp}`);
    const start = '{\n  "name" : "A ,l", ';
    const circular = {};
    circular.self = circular;
    const unique = { type: 'array', items: { const: 1 }, minItems: 2, maxItems: 2, uniqueItems: true };
    const refused = (...constraints) => Promise.all(constraints.map((given) => nameOf(ask('?', only(given)))));
    const results = {
      json: [await ask('Who?', only(schema)), await direct('qwen35', [user('Who?')], format)],
      shown: [
        [shown.startsWith('Who?'), shown.includes(JSON.stringify(schema))],
        [true, true],
      ],
      measured: [
        [measured[1], measured[2] > measured[0]],
        [measured[0], true],
      ],
      mismatched: [mismatched, []],
      prefix: [JSON.parse(start + (await ask(begun(start), only(schema)))).name, 'A ,l'],
      respaced: [seen.requests.at(-1).params.messages[1].content, '{"name": "A ,l",'],
      unsupported: [await refused(circular, { type: 'soup' }, /(?=a)a/), Array(3).fill('NotSupportedError')],
      wrongType: [await refused('a', new Map(), undefined), Array(3).fill('TypeError')],
      // Without the flag u, JavaScript reads the last as the letters `x{41}`, with a count.
      unmet: [await refused(unique, new RegExp(String.raw`^\x{41}$`)), Array(2).fill('SyntaxError')],
      dot: [await nameOf(ask(begun('a\r'), only(/^a.b$/))), 'NotSupportedError'],
      space: [await ask(begun('a\uFEFF'), only(/^a\sb$/)), 'b'],
      badPrefix: [await nameOf(ask(begun('no'), only(/yes/))), 'NotSupportedError'],
    };
    const rest = await session.prompt(begun('Hel'), only(/^Hello$/));
    await session.append('Next');
    return {
      ...results,
      rest: [
        [rest, seen.requests.at(-1).params.messages[1]],
        ['lo', assistant('Hello')],
      ],
    };
  }, person));

test('sampling options reach the model, and wrong options and prompts are refused', () =>
  check(async () => {
    const { assistant, nameOf, short, system, user } = kit;
    const [Model, seen] = kit.watch('llama');
    const session = await Model.create();
    const settingsOf = async (options, own) => {
      const clone = await (await Model.create(options)).clone();
      await clone.prompt('a', { ...short, ...own });
      const { top_k, temperature, reasoning_effort } = seen.requests.at(-1).params;
      return [
        [clone.samplingMode, clone.topK, clone.temperature, clone.thinkingEffort],
        [top_k, temperature, reasoning_effort],
      ];
    };
    const { defaultTopK, defaultTemperature, maxTopK, maxTemperature } = await Model.params();
    const creating = (...all) => Promise.all(all.map((options) => nameOf(Model.create(options))));
    const prompting = (...all) => Promise.all(all.map((input) => nameOf(session.prompt(input, short))));
    const expecting = (type, languages) => ({ expectedInputs: [{ type, languages }] });
    const unavailable = [expecting('audio'), expecting('image'), { expectedOutputs: [{ type: 'image' }] }];
    const coerced = [];
    for (const input of [null, undefined, {}, [], [user([])]]) {
      await (await session.clone()).append(input);
      coerced.push(seen.requests.at(-1).params.messages[0].content);
    }
    await session.append('first');
    return {
      usual: [
        await settingsOf({}),
        [
          ['balanced', defaultTopK, defaultTemperature, 'none'],
          [defaultTopK, defaultTemperature, 'none'],
        ],
      ],
      raw: [
        await settingsOf({ topK: 2.5, temperature: Infinity, thinkingEffort: 'low' }, { thinkingEffort: 'none' }),
        [
          [null, 2, maxTemperature, 'low'],
          [2, maxTemperature, 'none'],
        ],
      ],
      topK: [(await Model.create({ topK: Infinity })).topK, maxTopK],
      range: [
        await creating({ topK: 0 }, { temperature: -1 }, { temperature: NaN }, expecting('text', ['en-abc-invalid'])),
        Array(4).fill('RangeError'),
      ],
      type: [
        await creating(
          { samplingMode: 'creative', topK: 2 },
          { samplingMode: 'wild' },
          { thinkingEffort: null },
          { initialPrompts: [user('a'), system('b')] },
          expecting('soup'),
        ),
        Array(5).fill('TypeError'),
      ],
      availability: [await Promise.all(unavailable.map(Model.availability)), Array(3).fill('unavailable')],
      unsupported: [await creating(...unavailable), Array(3).fill('NotSupportedError')],
      coerced: [coerced, ['null', 'undefined', '[object Object]', '', '']],
      badInput: [
        await prompting(
          [system('late')],
          [{ role: 'user' }],
          [{ role: 'tool', content: '' }],
          [user([{ type: 'text', value: {} }])],
        ),
        Array(4).fill('TypeError'),
      ],
      badPrefix: [
        await prompting([{ ...user('a'), prefix: true }], [{ ...assistant('a'), prefix: true }, user('b')]),
        Array(2).fill('SyntaxError'),
      ],
      unexpected: [
        await prompting(...['image', 'audio'].map((type) => [user([{ type, value: new Blob() }])])),
        Array(2).fill('NotSupportedError'),
      ],
      encoder: [
        [await kit.use('bert').availability(), await LanguageModel.params()],
        ['unavailable', null],
      ],
    };
  }));

test('a template that wants a user, and roles that alternate, still takes appended messages', () =>
  check(async () => {
    const chatTemplate = `
      {%- if messages[-1].role == 'system' %}{{ raise_exception('no user') }}{% endif %}
      {%- for message in messages %}
        {%- if not loop.first and message.role == loop.previtem.role %}{{ raise_exception('alternate') }}{% endif %}
        {{- message.role + ': ' + message.content }}
      {%- endfor %}`;
    const [Model, seen] = kit.watch('llama', { chatTemplate });
    const session = await Model.create({ initialPrompts: [kit.system('S')] });
    await session.append('one');
    await session.prompt('two', kit.short);
    return { sent: [seen.requests.at(-1).params.messages, [kit.system('S'), kit.user('one\n\ntwo')]] };
  }));

test('pictures of every kind give the recorded answer, and are copied when they are given', () =>
  check(
    async ([content, recorded]) => {
      const { nameOf, user } = kit;
      const session = await kit.use('qwen3vl').create({ ...kit.greedy, expectedInputs: [{ type: 'image' }] });
      const blobOf = async (name) => (await fetch(`/models/vision/${name}`)).blob();
      const drawn = async (name, canvas) => {
        const bitmap = await createImageBitmap(await blobOf(name));
        Object.assign(canvas, { width: bitmap.width, height: bitmap.height }).getContext('2d').drawImage(bitmap, 0, 0);
        return canvas;
      };
      const kinds = {
        blob: blobOf,
        buffer: async (name) => (await blobOf(name)).arrayBuffer(),
        view: async (name) => new DataView(await new Blob(['pad', await blobOf(name)]).arrayBuffer(), 3),
        bitmap: async (name) => createImageBitmap(await blobOf(name)),
        element: (name) => Object.assign(new Image(), { src: `/models/vision/${name}` }),
        canvas: (name) => drawn(name, document.createElement('canvas')),
        frame: async (name) => new VideoFrame(await drawn(name, new OffscreenCanvas(1, 1)), { timestamp: 0 }),
        async data(name) {
          const canvas = await drawn(name, new OffscreenCanvas(1, 1));
          return canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        },
      };
      const results = {};
      for (const [kind, make] of Object.entries(kinds)) {
        const part = async (given) =>
          given.image ? { type: 'image', value: await make(given.image) } : { type: 'text', value: given };
        const [parts, clone] = [await Promise.all(content.map(part)), await session.clone()];
        const stream = clone.promptStreaming([user(parts)]);
        for (const { value } of parts) {
          value.close?.();
          value.data?.fill(0);
          value.getContext?.('2d').reset();
          if (kind === 'buffer' && value.byteLength) new Uint8Array(value).fill(0);
        }
        let text = '';
        for await (const chunk of stream) if ((text += chunk).length >= recorded.length) break;
        results[kind] = [text.slice(0, recorded.length), recorded];
      }
      const giving = (value, role = 'user') => nameOf(session.append([{ role, content: [{ type: 'image', value }] }]));
      const foreign = new Image();
      foreign.src = `http://${location.hostname === 'localhost' ? '127.0.0.1' : 'localhost'}:${location.port}/models/vision/wide.png`;
      return {
        ...results,
        refused: [
          await Promise.all([
            giving(new Blob(['text'])),
            giving('/a.png'),
            giving(new Blob(), 'assistant'),
            giving(foreign),
          ]),
          ['EncodingError', 'TypeError', 'NotSupportedError', 'SecurityError'],
        ],
      };
    },
    [vision.recorded.content, vision.answer],
  ));

test('an abort or a cancelled stream leaves no trace, and destroy ends every call', () =>
  check(async () => {
    const { chunksOf, direct, errorOf, greedy, nameOf, short, thrownBy, user } = kit;
    const Model = kit.use('rwkv7/model.gguf', { ctx: 100_000 });
    const [session, reason] = [await Model.create(greedy), new Error('own')];
    const endless = kit.only(/[a-z]{90000}/);
    const calls = (session, options) => [
      session.prompt('a', options),
      session.append('a', options),
      session.measureContextUsage('a', options),
      session.clone(options),
    ];
    const haveReason = async (all) => (await Promise.all(all.map(errorOf))).map((error) => error === reason);

    const [running, queued] = [new AbortController(), new AbortController()];
    const reader = session.promptStreaming('b', { ...endless, signal: running.signal }).getReader();
    await reader.read();
    const waiting = [...calls(session, queued), chunksOf(session.promptStreaming('a', queued))];
    queued.abort(reason);
    const whileQueued = await haveReason([...waiting, ...calls(session, queued)]);
    const cancelled = session.promptStreaming('c', endless).getReader();
    running.abort();
    const whileRunning = await nameOf(reader.closed);
    await cancelled.read();
    await cancelled.cancel();
    const next = await session.prompt('d', short);

    const pending = calls(session);
    session.destroy();
    const destroyed = await Promise.all([...pending, ...calls(session)].map(nameOf));
    const owner = new AbortController();
    const owned = await Model.create({ signal: owner.signal });
    const ownedCalls = calls(owned);
    owner.abort(reason);
    return {
      whileQueued: [whileQueued, Array(9).fill(true)],
      whileRunning: [whileRunning, 'AbortError'],
      destroyed: [destroyed, Array(8).fill('InvalidStateError')],
      byCreateSignal: [await haveReason([...ownedCalls, Model.create(owner)]), Array(5).fill(true)],
      streamThrows: [thrownBy(() => owned.promptStreaming('a')) === reason, true],
      next: [next, await direct('rwkv7/model.gguf', [user('d')])],
    };
  }));

test('a download is reported to each monitor, and outlives a failure and all but the last abort', async (t) => {
  const [server, own] = [await mockServer({ '/m.gguf': largeGguf() }), await ownPage(t)];
  t.after(server.close);
  await own.exposeFunction('setFaults', (faults) => void (server.faults = faults));
  await check(
    async ([url, sizing]) => {
      const { errorOf, nameOf } = kit;
      kit.install(url, { ...kit.cpu, cache: 'default', force: true });
      const states = [await LanguageModel.availability()];
      const watching = (listener, signal) =>
        LanguageModel.create({ signal, monitor: (monitor) => (monitor.ondownloadprogress = listener) });

      await globalThis.setFaults([sizing, 404, 404]);
      const failed = await errorOf(LanguageModel.create());
      await globalThis.setFaults([sizing, { stallAt: 10_000_000 }]);
      const lone = new AbortController();
      const abortMidway = async ({ loaded }) => {
        if (loaded === 0 || states.length > 1) return;
        states.push(LanguageModel.availability());
        await states[1];
        lone.abort();
      };
      const aborted = await nameOf(watching(abortMidway, lone.signal));
      states.push(await LanguageModel.availability());

      await globalThis.setFaults([]);
      const [events, early, late, leftEvents] = [[], new AbortController(), new AbortController(), []];
      const outcomes = await Promise.all(
        [
          watching((event) => events.push(event)),
          watching(({ loaded }) => leftEvents.push(loaded) > 1 && early.abort(), early.signal),
          watching(({ loaded }) => loaded === 1 && queueMicrotask(() => late.abort()), late.signal),
        ].map(nameOf),
      );
      states.push(await LanguageModel.availability());
      const again = [];
      await watching(({ loaded }) => again.push(loaded));
      const fractions = events.map(({ loaded }) => loaded);
      const isWellFormed = (event, at) =>
        event instanceof ProgressEvent &&
        event.lengthComputable &&
        event.total === 1 &&
        Number.isInteger(event.loaded * 0x10000) &&
        event.loaded > (fractions[at - 1] ?? -1);
      const thrown = new Error('monitor');
      const monitor = () => {
        throw thrown;
      };
      return {
        failed: [
          [failed.name, failed.cause?.code],
          ['NetworkError', 'io'],
        ],
        aborted: [aborted, 'AbortError'],
        states: [await Promise.all(states), ['downloadable', 'downloading', 'downloadable', 'available']],
        outcomes: [outcomes, ['no error', 'AbortError', 'AbortError']],
        events: [
          [fractions[0], fractions.at(-1), fractions.length > 2, events.every(isWellFormed)],
          [0, 1, true, true],
        ],
        afterAbort: [leftEvents.length, 2],
        again: [again, [0, 1]],
        thrown: [(await errorOf(LanguageModel.create({ monitor }))) === thrown, true],
      };
    },
    [`${server.url}/m.gguf`, SIZING],
    own,
  );
});

test('a session goes on after a crash, and the model is freed a while after the last session', async (t) => {
  const own = await ownPage(t);
  await own.clock.install();
  const workers = [];
  own.on('worker', (worker) => workers.push(worker));
  await own.evaluate(async () => {
    globalThis.session = await kit.use('llama').create({ ...kit.greedy, initialPrompts: [kit.system('S')] });
  });
  await workers.at(-1).evaluate(() => void setTimeout(() => [].fail()));
  await workers.at(-1).waitForEvent('close');
  unhandled.length = 0;
  const [error, text] = await own.evaluate(async () => {
    const { name, cause } = await kit.errorOf(globalThis.session.prompt('a', kit.short));
    return [[name, cause.code], await globalThis.session.prompt('a', kit.short)];
  });
  assert.deepEqual(error, ['UnknownError', 'crashed']);
  assert.equal(text, await page.evaluate(() => kit.direct('llama', [kit.system('S'), kit.user('a')])));

  const started = workers.length;
  await own.evaluate(async () => {
    globalThis.session.destroy();
    globalThis.session = await LanguageModel.create();
  });
  await own.clock.fastForward('10:00');
  await own.evaluate(() => globalThis.session.prompt('a', kit.short).then(() => globalThis.session.destroy()));
  assert.equal(workers.length, started);
  await Promise.all([workers.at(-1).waitForEvent('close'), own.clock.fastForward('01:01')]);
});

test('no rejection went unhandled', () => assert.deepEqual(unhandled, []));
