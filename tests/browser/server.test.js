// `weft serve` under the official client and Vercel's, and beside the package.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { after, test } from 'node:test';
import { createOpenAI } from '@ai-sdk/openai';
import { Output, embed, generateText, stepCountIs, streamText, tool } from 'ai';
import OpenAI from 'openai';
import { zodResponseFormat, zodTextFormat } from 'openai/helpers/zod';
import { load } from 'weft-llm';
import { z } from 'zod';
import { agentModel, asSchema, person, saying, tools, user } from './agent.js';
import { answer, fixtures, question, temporaryFolder, weftCommand } from './fixtures.js';
import * as vision from './vision.js';

const sources = {
  agent: agentModel('llama', `${temporaryFolder()}/agent`),
  ...Object.fromEntries(['llama', 'bert', 'qwen3vl'].map((name) => [name, `${fixtures}/${name}`])),
};
const flags = ['--port=0', '--backend=cpu', '--kv=f32', '--api-key=key'];
const server = spawn(weftCommand, ['serve', ...Object.values(sources), ...flags]);
after(() => server.kill());
const baseURL = await new Promise((resolve, reject) => {
  createInterface(server.stderr).on('line', (line) => line.startsWith('listening') && resolve(line.split(' ').at(-1)));
  server.on('exit', reject);
});
const client = new OpenAI({ baseURL, apiKey: 'key', maxRetries: 0 });
const open = (name) => load(sources[name], { backend: 'cpu', kv: 'f32', sampling: 'model', onNotice() {} });
const agent = await open('agent');
after(() => agent.dispose());

const sides = z.object({ sides: z.number().int().min(2).max(20) });
const roll = { name: 'roll', parameters: z.toJSONSchema(sides) };
const thinking = await saying(agent, 'H', 'm', '</think>', 'O', 'k');

async function all(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

/** Without what differs from one run to the next, and with numbers as near as two builds agree. */
function comparable(value) {
  const replace = (key, item) => {
    if (['id', 'created', 'timings', 'prompt_tokens_details'].includes(key)) return undefined;
    return typeof item === 'number' && !Number.isInteger(item) ? numbers.push(item) : item;
  };
  const numbers = [];
  return [JSON.stringify(value, replace), numbers];
}

const REQUESTS = [
  ['llama', 'chat', question],
  ['llama', 'chat', { ...question, stream: true, stream_options: { include_usage: true } }],
  ['llama', 'chat', { ...question, temperature: 1, top_k: 20, seed: 3, n: 2, logprobs: true, top_logprobs: 2 }],
  ['llama', 'chat', { ...question, messages: Array(40).fill(user('Hi')), truncation: 'auto', stop: 'a' }],
  ['llama', 'completions', { prompt: ['The weft', 'A warp'], temperature: 0, max_tokens: 9 }],
  ['agent', 'chat', { messages: [user('Who?')], seed: 1, response_format: asSchema(person), reasoning_effort: 'none' }],
  ['agent', 'chat', { messages: [user('Go')], seed: 2, max_tokens: 200, tools, tool_choice: 'required', stream: true }],
  ['agent', 'chat', { messages: [user('Well?')], ...thinking, reasoning_effort: 'low' }],
  ['qwen3vl', 'chat', vision.questionWith()],
  ['bert', 'embeddings', { input: ['a weft', 'a warp'], encoding_format: 'float', dimensions: 8 }],
];

test('the same requests give the same answers through the package and through the server', async () => {
  for (const [model, route, request] of REQUESTS) {
    const llm = await open(model);
    const ask = async (api) => {
      const result = await (route === 'chat' ? api.chat.completions : api[route]).create({ model, ...request });
      return comparable(request.stream ? await all(result) : result);
    };
    const [[served, actual], [own, wanted]] = [await ask(client), await ask(llm).finally(llm.dispose)];
    assert.equal(served, own);
    assert.ok(actual.every((number, at) => Math.abs(number - wanted[at]) < 1e-3));
  }
});

test("OpenAI's client chats, runs a tool, parses a schema and gets typed errors", async () => {
  const stream = client.chat.completions.stream({ model: 'llama', ...question });
  assert.equal(await stream.finalContent(), answer('llama'));
  const asked = { model: 'agent', messages: [user('Roll')], seed: 1, reasoning_effort: 'none' };
  const parsed = await client.chat.completions.parse({ ...asked, response_format: zodResponseFormat(sides, 'die') });
  sides.parse(parsed.choices[0].message.parsed);

  const runner = client.chat.completions.runTools({
    ...asked,
    stream: true,
    tools: [{ type: 'function', function: { ...roll, parse: JSON.parse, function: (input) => sides.parse(input) } }],
    tool_choice: { type: 'function', function: { name: 'roll' } },
  });
  assert.match(await runner.finalFunctionToolCallResult(), /^\{"sides":\d+\}$/);
  await client.chat.completions.create({ ...asked, messages: runner.messages, max_tokens: 1 });

  assert.equal((await client.embeddings.create({ model: 'bert', input: 'a' })).data[0].embedding.length, 48);
  assert.equal((await all(client.models.list())).length, 4);
  await assert.rejects(client.models.retrieve('other'), OpenAI.NotFoundError);
  await assert.rejects(client.withOptions({ apiKey: 'other' }).models.list(), OpenAI.AuthenticationError);
});

test("OpenAI's client gets responses, whole or as events", async () => {
  const plain = { model: 'llama', input: question.messages[0].content, temperature: 0, max_output_tokens: 24 };
  for (const response of [await client.responses.create(plain), await client.responses.stream(plain).finalResponse()]) {
    assert.deepEqual(
      [response.output[0].content[0].text, response.status, response.usage.output_tokens],
      [answer('llama'), 'incomplete', 24],
    );
  }
  const content = vision
    .questionWith()
    .messages[0].content.map(({ text, image_url: image }) =>
      image ? { type: 'input_image', image_url: image.url, detail: 'auto' } : { type: 'input_text', text },
    );
  const seeing = { ...plain, model: 'qwen3vl', max_output_tokens: vision.questionWith().max_tokens };
  assert.equal(
    (await client.responses.create({ ...seeing, input: [{ role: 'user', content }] })).output_text,
    vision.answer,
  );

  const asked = { model: 'agent', input: [user('Roll')], instructions: 'Be brief.', seed: 1 };
  const text = { format: zodTextFormat(sides, 'die') };
  sides.parse((await client.responses.parse({ ...asked, reasoning: { effort: 'none' }, text })).output_parsed);

  const reasoned = client.responses.stream({ ...asked, ...thinking, reasoning: { effort: 'low' } });
  const events = await all(reasoned);
  const { output } = await reasoned.finalResponse();
  assert.deepEqual(
    output.map((item) => [item.type, item.content[0].text]),
    [
      ['reasoning', 'Hm'],
      ['message', 'Ok'],
    ],
  );
  assert.ok(events.every((event, at) => event.sequence_number === at) && events.at(-1).type === 'response.completed');

  const offered = { ...asked, tools: [{ type: 'function', ...roll }], reasoning: { effort: 'none' } };
  const calling = client.responses.stream({ ...offered, tool_choice: { type: 'function', name: 'roll' } });
  const [call] = (await calling.finalResponse()).output;
  sides.parse(JSON.parse(call.arguments));
  const result = { type: 'function_call_output', call_id: call.call_id, output: '4' };
  const input = [...asked.input, ...output, call, result];
  const { usage } = await client.responses.create({ ...offered, input, max_output_tokens: 1 });
  const tool_calls = [{ id: 'a', type: 'function', function: { name: 'roll', arguments: call.arguments } }];
  const messages = [
    { role: 'system', content: asked.instructions },
    user('Roll'),
    { role: 'assistant', reasoning_content: 'Hm', content: 'Ok', tool_calls },
    { role: 'tool', tool_call_id: 'a', content: '4' },
  ];
  const same = { messages, tools: [{ type: 'function', function: roll }], reasoning_effort: 'none' };
  assert.equal(usage.input_tokens, await agent.countTokens(same));
});

const provider = createOpenAI({ baseURL, apiKey: 'key' });

for (const api of ['chat', 'responses']) {
  test(`the AI SDK's ${api} provider chats, streams, calls a tool and parses a schema`, async () => {
    const settings = { temperature: 0, maxOutputTokens: 24, maxRetries: 0 };
    const plain = { ...settings, model: provider[api]('llama') };
    const first = streamText({ ...plain, messages: question.messages });
    assert.equal(await first.text, answer('llama'));
    const again = (said) => generateText({ ...plain, messages: [...question.messages, ...said, user('Go on')] });
    assert.equal(
      (await again((await first.response).messages)).text,
      (await again([{ role: 'assistant', content: answer('llama') }])).text,
    );

    const providerOptions = { openai: { forceReasoning: true, reasoningEffort: 'none' } };
    const asked = { model: provider[api]('agent'), prompt: 'Roll', maxOutputTokens: 80, providerOptions };
    sides.parse((await generateText({ ...asked, output: Output.object({ schema: sides }) })).output);
    const { steps } = streamText({
      ...asked,
      tools: { roll: tool({ inputSchema: sides, execute: () => 4 }) },
      prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber ? 'none' : { type: 'tool', toolName: 'roll' } }),
      stopWhen: stepCountIs(2),
    });
    const [calling, last] = await steps;
    assert.deepEqual([calling.toolResults[0].output, last.usage.outputTokens > 0], [4, true]);
    assert.equal((await embed({ model: provider.embedding('bert'), value: 'a' })).embedding.length, 48);
  });
}
