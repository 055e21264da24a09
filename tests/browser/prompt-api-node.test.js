// The Prompt API under Node, and its tools.

/* global LanguageModelToolCall, LanguageModelToolError, LanguageModelToolSuccess */

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load, probe } from 'weft-llm';
import { install } from 'weft-llm/prompt-api';
import { installWith } from '../../www/dist/prompt-api/install.js';
import { agentModel, tools as functions, user } from './agent.js';
import { answer, fixtures, question } from './fixtures.js';

const cpu = { backend: 'cpu', kv: 'f32', onNotice() {} };
const greedy = { samplingMode: 'most-predictable' };

test("the browsers' entry can be imported during server rendering", async () => {
  await import('../../www/dist/prompt-api/index.js');
  assert.equal(globalThis.LanguageModel, undefined);
});

test('a session gives the recorded answer under Node', async () => {
  assert.equal(install(`${fixtures}/qwen35`, cpu), true);
  assert.equal(await LanguageModel.availability(), 'available');
  const fractions = [];
  const monitor = (target) => target.addEventListener('downloadprogress', ({ loaded }) => fractions.push(loaded));
  const session = await LanguageModel.create({ ...greedy, monitor });
  assert.deepEqual([fractions[0], fractions.at(-1)], [0, 1]);
  const text = await session.prompt(question.messages);
  assert.equal(text.slice(0, answer('qwen35').length), answer('qwen35'));
  await assert.rejects(session.append('x'.repeat(600)), { name: 'QuotaExceededError', quota: 512 });
  session.destroy();
});

test('tool calls come as parts of the answer, and their results go back to the model', async () => {
  const [requests, seen] = [[], { disposals: 0 }];
  // Random weights call a tool only if they must.
  const forced = { tool_choice: 'required', parallel_tool_calls: false };
  const steered = async (...given) => {
    const llm = (seen.llm = await load(...given));
    const create = (params, options) => {
      requests.push(params);
      return llm.chat.completions.create(
        params.response_format ? { ...params, tool_choice: 'none' } : { ...params, ...forced },
        options,
      );
    };
    return { ...llm, chat: { completions: { create } }, dispose: () => (seen.disposals++, llm.dispose()) };
  };
  installWith({ load: steered, probe, idleMs: 0 }, agentModel('llama'), { ...cpu, force: true });
  const { name, description, parameters } = functions[0].function;
  const tool = { name, description, inputSchema: parameters };
  const expectedOutputs = [{ type: 'tool-call' }];
  const expectedInputs = [{ type: 'tool-call' }, { type: 'tool-response' }];
  const session = await LanguageModel.create({ ...greedy, tools: [tool], expectedInputs, expectedOutputs });
  const clone = await session.clone();

  const [{ type, value: call }, ...rest] = await session.prompt('Rain?');
  const direct = await seen.llm.chat.completions.create({ ...requests.at(-1), ...forced, stream: false });
  const expected = JSON.parse(direct.choices[0].message.tool_calls[0].function.arguments);
  assert.ok(call instanceof LanguageModelToolCall);
  assert.deepEqual([type, call.name, call.arguments, rest], ['tool-call', name, expected, []]);
  assert.deepEqual(requests.at(-1).tools[0].function.parameters, parameters);
  const { value: chunk } = await clone.promptStreaming('Rain?').getReader().read();
  assert.deepEqual(chunk.value.arguments, expected);

  const { callId } = call;
  const responding = (value) => [user([{ type: 'tool-response', value }])];
  const success = (...result) => responding(new LanguageModelToolSuccess({ callId, name, result }));
  const ok = { responseConstraint: /ok/, omitResponseConstraintInput: true };
  const result = success({ type: 'text', value: 'dry' }, { type: 'object', value: { mm: 0 } });
  assert.deepEqual(await session.prompt(result, ok), [{ type: 'text', value: 'ok' }]);
  const [, calling, response] = requests.at(-1).messages;
  assert.equal(calling.tool_calls[0].id, callId);
  assert.deepEqual(response, { role: 'tool', tool_call_id: callId, name, content: 'dry\n{"mm":0}' });

  const own = new LanguageModelToolCall({ callId: 'own', name });
  await session.append([{ role: 'assistant', content: [{ type: 'tool-call', value: own }] }]);
  await session.append(responding(new LanguageModelToolError({ callId: 'own', name, errorMessage: 'down' })));
  assert.equal(requests.at(-1).messages.at(-1).content, '{"error":"down"}');
  // An overflow must not leave a result without its call.
  await session.append('x'.repeat(session.contextWindow - session.contextUsage + 20));
  assert.equal(requests.at(-1).messages.filter(({ role }) => role === 'tool').length, 0);

  for (const value of [1n, () => {}, new Map()]) {
    await assert.rejects(session.prompt(success({ type: 'object', value })), { name: 'DataError' });
  }
  await assert.rejects(session.prompt(result), { name: 'NotSupportedError', message: /tool_call_id/ });
  for (const tools of [[tool, tool], [{ ...tool, inputSchema: {} }], [{ ...tool, description: '' }]]) {
    await assert.rejects(LanguageModel.create({ tools, expectedOutputs }), TypeError);
  }
  await assert.rejects(LanguageModel.create({ tools: [tool] }), /expectedOutputs/);
  const executed = { tools: [{ ...tool, execute() {} }], expectedOutputs };
  await assert.rejects(LanguageModel.create(executed), { name: 'NotSupportedError', message: /execute/ });

  session.destroy();
  await seen.llm.tokenize('the clone still holds the model');
  clone.destroy();
  await new Promise(setImmediate);
  assert.equal(seen.disposals, 1);
});
