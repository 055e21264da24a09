// The provider under the real `ai` package, with the tiny models on the CPU.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Output, embed, embedMany, generateText, rerank, stepCountIs, streamText, tool } from 'ai';
import { load } from 'weft-llm';
import { embeddingModel, languageModel, rerankingModel } from 'weft-llm/ai-sdk';
import { z } from 'zod';
import { END, agentModel, saying } from './agent.js';
import { answer, assertClose, expected, fixtures, question } from './fixtures.js';
import * as vision from './vision.js';

const loaded = [];
after(() => Promise.all(loaded.map((llm) => llm.dispose())));

async function open(source, options) {
  loaded.push(await load(source, { backend: 'cpu', kv: 'f32', onNotice() {}, ...options }));
  return loaded.at(-1);
}

const [plain, agent] = [await open(`${fixtures}/llama`), await open(agentModel('llama'))];
const asked = { prompt: question.messages[0].content, temperature: 0, maxOutputTokens: 24 };

async function all(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

/** `streamText`, awaited so that it reads like `generateText`. */
async function streamedText(options) {
  const result = streamText({ ...options, onError() {} });
  const parts = await all(result.fullStream);
  for (const { type, error } of parts) if (type === 'error') throw error;
  const names = ['text', 'reasoningText', 'finishReason', 'usage', 'steps', ...(options.output ? ['output'] : [])];
  return { parts, ...Object.fromEntries(await Promise.all(names.map(async (name) => [name, await result[name]]))) };
}

/** The model, and the requests that reach the package through it. */
function watched(llm) {
  const requests = [];
  const create = (params, options) => (requests.push(params), llm.chat.completions.create(params, options));
  return [languageModel({ ...llm, chat: { completions: { create } } }), requests];
}

const sides = z.object({ sides: z.number().int().min(2).max(20) });

for (const [name, run] of Object.entries({ generateText, streamText: streamedText })) {
  test(`${name} gives the model's answer, its usage and its settings`, async () => {
    const model = languageModel(plain);
    await run({ model, ...asked });
    const { text, finishReason, usage } = await run({ model, ...asked });
    const { prompt_tokens: prompt } = expected('llama');
    assert.deepEqual(
      [text, finishReason, usage.inputTokens, usage.outputTokens],
      [answer('llama'), 'length', prompt, 24],
    );
    assert.deepEqual([usage.inputTokenDetails.cacheReadTokens, usage.inputTokenDetails.noCacheTokens], [prompt - 1, 1]);

    const penalized = await run({ model, ...asked, providerOptions: { weft: { repetition_penalty: 1.8 } } });
    assert.equal(penalized.text, expected('llama').answers.penalized.text);
    const stop = [...text].slice(4, 7).join('');
    const stopped = await run({ model, ...asked, stopSequences: [stop] });
    assert.deepEqual([stopped.text, stopped.finishReason], [text.split(stop)[0], 'stop']);

    const common = { temperature: 1.3, seed: 5 };
    const own = { ...common, top_k: 40, top_p: 0.9, presence_penalty: 0.7, frequency_penalty: 1.9 };
    const theirs = { ...common, topK: 40, topP: 0.9, presencePenalty: 0.7, frequencyPenalty: 1.9 };
    const { choices } = await plain.chat.completions.create({ ...question, ...own });
    assert.equal((await run({ model, ...asked, ...theirs })).text, choices[0].message.content);
    await assert.rejects(run({ model, ...asked, providerOptions: { weft: { minP: 1 } } }), { code: 'unsupported' });
  });

  test(`${name} gives structured output`, async () => {
    const settings = { model: languageModel(agent), prompt: 'Who?', temperature: 1, seed: 2 };
    const schema = sides.extend({
      name: z.string().max(5),
      tags: z
        .array(z.enum(['a', 'b']))
        .max(2)
        .nullable(),
    });
    const { output, text } = await run({ ...settings, output: Output.object({ schema }) });
    assert.deepEqual(output, schema.parse(JSON.parse(text)));
    assert.match((await run({ ...settings, output: Output.choice({ options: ['yes', 'no'] }) })).output, /^(yes|no)$/);
  });

  test(`${name} runs a loop of tools, and sends back their results and errors`, async () => {
    const [[model, requests], inputs] = [watched(agent), []];
    const tools = {
      roll: tool({ description: 'A die', inputSchema: sides, execute: (input) => (inputs.push(input), { rolled: 1 }) }),
      fail: tool({ inputSchema: z.object({}), execute: () => Promise.reject(new Error('It broke')) }),
    };
    const script = { weft: await saying(agent, 'O', 'k') };
    const once = { weft: { parallel_tool_calls: false } };
    const prepareStep = ({ stepNumber }) =>
      stepNumber < 2
        ? { toolChoice: { type: 'tool', toolName: Object.keys(tools)[stepNumber] }, providerOptions: once }
        : { providerOptions: script };
    const { text, steps, parts } = await run({
      model,
      prompt: 'Roll',
      tools,
      prepareStep,
      stopWhen: stepCountIs(5),
      seed: 1,
    });
    assert.deepEqual([text, ...steps.map((step) => step.finishReason)], ['Ok', 'tool-calls', 'tool-calls', 'stop']);
    assert.deepEqual(inputs, [sides.parse(steps[0].toolCalls[0].input)]);

    const [, rolling, rolled, failing, failed] = requests[2].messages;
    assert.deepEqual(rolling.tool_calls[0].function, { name: 'roll', arguments: JSON.stringify(inputs[0]) });
    assert.deepEqual(rolled, { role: 'tool', tool_call_id: rolling.tool_calls[0].id, content: '{"rolled":1}' });
    assert.equal(failed.tool_call_id, failing.tool_calls[0].id);
    assert.match(failed.content, /It broke$/);
    const deltas = parts?.filter(({ type, id }) => type === 'tool-input-delta' && id === rolled.tool_call_id);
    if (deltas) assert.deepEqual(JSON.parse(deltas.map(({ delta }) => delta).join('')), inputs[0]);
  });

  test(`${name} runs no tool whose call was cut short`, async () => {
    const tools = { roll: tool({ inputSchema: sides.partial(), execute: () => 1 }) };
    // Scripted, since forced tokens leave no way to stop a model just before its arguments.
    const tool_calls = ['{"sides":6}', '{"si', ''].map((text, index) => ({
      index,
      id: String(index),
      type: 'function',
      function: { name: 'roll', arguments: text },
    }));
    const choice = { message: { tool_calls }, delta: { tool_calls }, finish_reason: 'length' };
    const cut = { ...(await plain.chat.completions.create({ ...question, max_tokens: 1 })), choices: [choice] };
    const create = async ({ stream }) => (stream ? ReadableStream.from([cut]) : cut);
    const { steps } = await run({
      model: languageModel({ ...plain, chat: { completions: { create } } }),
      prompt: 'Roll',
      tools,
    });
    assert.deepEqual(
      [steps[0].finishReason, ...steps[0].toolCalls.map(({ input }) => input)],
      ['length', { sides: 6 }],
    );
  });

  test(`${name} gives reasoning apart, and sends it back`, async () => {
    const [model, requests] = watched(agent);
    const weft = { ...(await saying(agent, 'H', 'm', '</think>', 'O', 'k')), reasoning_effort: 'low' };
    const { text, reasoningText, steps } = await run({ model, prompt: 'Well?', providerOptions: { weft } });
    assert.deepEqual([reasoningText, text], ['Hm', 'Ok']);
    const asking = { role: 'user', content: 'Well?' };
    await run({
      model,
      system: 'Be brief.',
      messages: [asking, ...steps[0].response.messages, asking],
      maxOutputTokens: 1,
    });
    const [system, , said] = requests[1].messages;
    assert.deepEqual([system.content, said.reasoning_content, said.content], ['Be brief.', 'Hm', 'Ok']);
  });
}

test("the SDK's reasoning option switches reasoning on and off", async () => {
  const [model, requests] = watched(agent);
  const prompt = [{ role: 'user', content: [{ type: 'text', text: 'a' }] }];
  for (const reasoning of ['none', 'high', 'provider-default']) {
    await model.doGenerate({ prompt, reasoning, maxOutputTokens: 1, headers: { 'user-agent': 'ai' } });
  }
  assert.deepEqual(
    requests.map((request) => request.reasoning_effort),
    ['none', 'high', undefined],
  );
});

test('pictures reach the model as bytes or as base64, and other files are refused', async () => {
  const model = languageModel(await open(`${fixtures}/qwen3vl`));
  const { messages, max_tokens: maxOutputTokens } = vision.questionWith();
  const ask = (toPart) => {
    const content = messages[0].content.map((part) =>
      part.image_url ? toPart(part.image_url.url.split(',')[1]) : part,
    );
    return generateText({ model, messages: [{ role: 'user', content }], temperature: 0, maxOutputTokens });
  };
  assert.equal((await ask((image) => ({ type: 'image', image }))).text, vision.answer);
  assert.equal((await ask((data) => ({ type: 'image', image: Buffer.from(data, 'base64') }))).text, vision.answer);
  await assert.rejects(
    ask((data) => ({ type: 'file', data: data.slice(40), mediaType: 'application/pdf' })),
    { code: 'unsupported', message: /application\/pdf/ },
  );
});

test('embeddings are those of transformers', async () => {
  const [model, { texts, models }] = [embeddingModel(await open(`${fixtures}/bert`)), expected('embeddings')];
  const { embeddings, usage } = await embedMany({ model, values: texts });
  assertClose(embeddings, models.bert.mean.flat());
  assert.ok(usage.tokens > texts.length);
  assert.equal((await embed({ model, value: 'a', providerOptions: { weft: { dimensions: 8 } } })).embedding.length, 8);
  assert.deepEqual((await embedMany({ model, values: [] })).embeddings, []);
  await assert.rejects(embed({ model, value: 'a', abortSignal: AbortSignal.abort() }), { name: 'AbortError' });
  assert.throws(() => embeddingModel(Promise.resolve(plain)), { code: 'invalid_input', message: /await load/ });
});

test('a ranking is that of sentence-transformers', async () => {
  const model = rerankingModel(await open(`${fixtures}/retrieval/bert-reranker`));
  const { query, texts, logits } = expected('retrieval');
  const [best] = [...logits['bert-reranker'].entries()].sort((a, b) => b[1] - a[1]);
  const { ranking } = await rerank({ model, query, documents: texts, topN: 2 });
  assert.deepEqual([ranking.length, ranking[0].document], [2, texts[best[0]]]);
  assertClose([[ranking[0].score]], [1 / (1 + Math.exp(-best[1]))]);
  assert.equal((await rerank({ model, query, documents: [{ title: 'a' }] })).ranking.length, 1);
});

test("T7: an abort is the SDK's own kind, and it or a cancelled stream frees the model", async () => {
  // With one place, an answer that went on would hold up the last for good.
  const llm = await open(`${fixtures}/rwkv7/model.gguf`, { ctx: 1e6, concurrency: 1 });
  const [model, providerOptions] = [languageModel(llm), { weft: { logit_bias: { 0: -100, [END]: -100 } } }];
  const endless = { model, prompt: 'a', providerOptions };

  const [streaming, waiting] = [new AbortController(), new AbortController()];
  const types = [];
  for await (const { type } of streamText({ ...endless, abortSignal: streaming.signal }).fullStream) {
    if (type === 'text-delta' && !types.includes(type)) {
      const whole = generateText({ ...endless, abortSignal: waiting.signal });
      setImmediate(() => waiting.abort());
      await assert.rejects(whole, { name: 'AbortError' });
      streaming.abort();
    }
    types.push(type);
  }
  assert.deepEqual([types.at(-1), types.includes('error')], ['abort', false]);

  const prompt = [{ role: 'user', content: [{ type: 'text', text: 'a' }] }];
  await (await model.doStream({ prompt, providerOptions })).stream.cancel();
  assert.equal((await generateText({ model, ...asked })).text, answer('rwkv7'));

  const errors = [];
  const { textStream } = streamText({ ...endless, onError: ({ error }) => errors.push(error.code) });
  for await (const text of textStream) if (text) await llm.dispose();
  assert.deepEqual(errors, ['disposed']);
});
