// The newest clients for Node each chat, stream, call a tool and parse a schema. It runs where they are installed.

import assert from 'node:assert/strict';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { ChatOpenAI } from '@langchain/openai';
import { Output, generateText, stepCountIs, streamText, tool } from 'ai';
import OpenAI from 'openai';
import { zodFunction, zodResponseFormat } from 'openai/helpers/zod';
import { z } from 'zod';

const connection = { baseURL: process.argv[2], apiKey: 'none' };
const messages = [{ role: 'user', content: 'What is the capital of France?' }];
const capital = z.object({ city: z.enum(['Paris', 'Oslo']) });

const { completions } = new OpenAI(connection).chat;
const asked = { model: 'any', messages, temperature: 0, max_tokens: 40 };
const text = (await completions.create(asked)).choices[0].message.content;
assert.match(text, /Paris/);
assert.equal(await completions.stream(asked).finalContent(), text);
const parsed = await completions.parse({ ...asked, response_format: zodResponseFormat(capital, 'capital') });
assert.equal(parsed.choices[0].message.parsed.city, 'Paris');
const tools = [zodFunction({ name: 'note', parameters: capital })];
const called = await completions.parse({ ...asked, tools, tool_choice: 'required', parallel_tool_calls: false });
capital.parse(called.choices[0].message.tool_calls[0].function.parsed_arguments);
console.log('openai for Node passed');

for (const useResponsesApi of [false, true]) {
  const settings = { model: 'any', temperature: 0, maxTokens: 40, useResponsesApi };
  const model = new ChatOpenAI({ ...settings, apiKey: 'none', configuration: connection });
  const answer = await model.invoke(messages);
  let streamed = '';
  for await (const chunk of await model.stream(messages)) streamed += chunk.text;
  assert.deepEqual([answer.text, streamed], [text, text]);
  assert.equal((await model.withStructuredOutput(capital).invoke(messages)).city, 'Paris');
  const calling = await model.bindTools([{ name: 'note', schema: capital }], { tool_choice: 'note' }).invoke(messages);
  const [{ id, args }] = calling.tool_calls;
  capital.parse(args);
  await model.invoke([...messages, answer, ...messages, calling, { role: 'tool', tool_call_id: id, content: 'Noted.' }]);
}
console.log('LangChain for Node passed');

const official = createOpenAI(connection);
const compatible = createOpenAICompatible({ ...connection, name: 'weft', supportsStructuredOutputs: true });
for (const model of [official('any'), official.chat('any'), compatible('any')]) {
  const settings = { model, messages, temperature: 0, maxOutputTokens: 40, maxRetries: 0 };
  const first = await generateText(settings);
  assert.deepEqual([first.text, await streamText(settings).text], [text, text]);
  assert.equal((await generateText({ ...settings, output: Output.object({ schema: capital }) })).output.city, 'Paris');
  const steps = await streamText({
    ...settings,
    messages: [...messages, ...first.response.messages, ...messages],
    tools: { note: tool({ inputSchema: capital, execute: () => 'Noted.' }) },
    prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber ? 'none' : { type: 'tool', toolName: 'note' } }),
    stopWhen: stepCountIs(2),
  }).steps;
  assert.ok(steps[0].toolResults[0].output === 'Noted.' && steps[1].usage.outputTokens > 0);
}
console.log('the AI SDK passed');
