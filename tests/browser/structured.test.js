// Formats, tools and reasoning through the package, under Node on the CPU. Ajv judges the answers.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import Ajv from 'ajv';
import { load } from 'weft-llm';
import { z } from 'zod';
import { END, OPEN_CALL, agentModel, asSchema, joined, objectOf, person, saying, tools, user } from './agent.js';
import { rejects } from './rejects.js';

const llm = await load(agentModel('llama'), { backend: 'cpu', kv: 'f32' });
after(() => llm.dispose());

const ajv = new Ajv();
const create = (more) => llm.chat.completions.create({ messages: [user('Hello')], max_tokens: 300, ...more });
const named = (name) => ({ type: 'function', function: { name } });
const withoutIds = ({ tool_calls: calls, ...rest }) => ({ ...rest, calls: calls?.map((call) => call.function) });

function assertFits(schema, text) {
  assert.ok(ajv.validate(schema, JSON.parse(text)), `${text}: ${ajv.errorsText()}`);
}

/** The choice, once a stream has been seen to give the same. */
async function choiceOf(more) {
  const [whole, streamed] = [(await create(more)).choices[0], await joined(create({ ...more, stream: true }))];
  assert.deepEqual(withoutIds(streamed.message), withoutIds(whole.message));
  assert.equal(streamed.finish_reason, whole.finish_reason);
  return whole;
}

test('random weights give an instance of the schema, and end', async () => {
  const seen = new Set();
  for (let seed = 0; seed < 6; seed++) {
    const { message, finish_reason } = await choiceOf({ response_format: asSchema(person), temperature: 1, seed });
    assert.equal(finish_reason, 'stop');
    assertFits(person, message.content);
    seen.add(message.content);
  }
  assert.ok(seen.size > 3);
  assert.equal((await choiceOf({ response_format: asSchema(person), max_tokens: 3, seed: 1 })).finish_reason, 'length');
});

test('an answer can be held to any object, an expression or a grammar, in a chat or a completion', async () => {
  const [[quote], [brace]] = [await llm.tokenize('"'), await llm.tokenize('}')];
  const closing = { logit_bias: { [quote]: 8, [brace]: 8 }, temperature: 1, seed: 3 };
  const { message } = await choiceOf({ response_format: { type: 'json_object' }, ...closing });
  assertFits({ type: 'object' }, message.content);
  for (const [response_format, pattern] of [
    [{ type: 'regex', regex: '[0-9]{3}-(é|ß)' }, /^\d{3}-[éß]$/],
    [{ type: 'grammar', grammar: 'start: "(" SIDE "," SIDE ")"\nSIDE: "up" | "down"' }, /^\((up|down),(up|down)\)$/],
  ]) {
    assert.match((await choiceOf({ response_format, seed: 1 })).message.content, pattern);
    assert.match((await llm.completions.create({ prompt: 'a', response_format })).choices[0].text, pattern);
  }
  const free = { temperature: 0, max_tokens: 8 };
  assert.deepEqual(await choiceOf({ ...free, response_format: { type: 'text' }, tools: [] }), await choiceOf(free));
});

test('a call names a tool, and its arguments fit that tool', async () => {
  const called = new Set();
  for (let seed = 0; seed < 8; seed++) {
    const tool_choice = seed < 2 ? named(tools[seed].function.name) : 'required';
    const { message, finish_reason } = await choiceOf({ tools, tool_choice, parallel_tool_calls: false, seed });
    const [{ id, type, function: call }, ...others] = message.tool_calls;
    assert.deepEqual([finish_reason, message.content, type, others], ['tool_calls', '', 'function', []]);
    assert.equal(call.name, tool_choice.function?.name ?? call.name);
    assertFits(tools.find((tool) => tool.function.name === call.name).function.parameters, call.arguments);
    called.add(id);
  }
  assert.equal(called.size, 8);
});

test('tool_choice and parallel_tool_calls decide how many calls a model makes', async () => {
  const count = async (more) => {
    const { message } = await choiceOf({ tools, frequency_penalty: 100, temperature: 0, ...more });
    return message.tool_calls?.length ?? 0;
  };
  const [eager, unwilling] = [{ [OPEN_CALL]: 1050, [END]: 1000 }, { [END]: 1000 }];
  assert.equal(await count({ logit_bias: eager }), 1);
  assert.equal(await count({ logit_bias: eager, tool_choice: 'none' }), 0);
  assert.equal(await count({ logit_bias: unwilling }), 0);
  assert.equal(await count({ logit_bias: unwilling, tool_choice: 'required' }), 1);
  // A line break leads to a further call. Each call has two of its own, so it wins over the end only once.
  const [newline] = await llm.tokenize('\n');
  const twice = { logit_bias: { [OPEN_CALL]: 2000, [newline]: 1250, [END]: 1000 } };
  assert.equal(await count(twice), 2);
  assert.equal(await count({ ...twice, parallel_tool_calls: false }), 1);
});

test("a call, its reasoning and its result go back in the template's own words", async () => {
  const first = await create({ tools, tool_choice: named('roll'), parallel_tool_calls: false, seed: 1 });
  const { message } = first.choices[0];
  const [{ id, function: call }] = message.tool_calls;
  const result = { role: 'tool', tool_call_id: id, content: 'Six' };
  const messages = [user('Hello'), { ...message, content: null, reasoning_content: 'Luck' }, result];
  const { usage } = await create({ messages, tools, max_tokens: 1 });
  const added =
    `<think>\nLuck\n</think>\n\n<tool_call>\n{"name": "roll", "arguments": {"sides": ${JSON.parse(call.arguments).sides}}}` +
    '\n</tool_call><|im_end|>\n<|im_start|>tool\nSix<|im_end|>\n<|im_start|>assistant\n';
  assert.equal(usage.prompt_tokens, first.usage.prompt_tokens + (await llm.tokenize(added)).length);
  assert.ok(usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens);
});

test('reasoning comes apart from the answer, and has a switch', async () => {
  const parts = async (more) => {
    const { reasoning_content, content } = (await choiceOf(more)).message;
    return [reasoning_content, content];
  };
  const script = await saying(llm, 'H', 'm', '</think>', 'O', 'k');
  assert.deepEqual(await parts({ ...script, reasoning_effort: 'low' }), ['Hm', 'Ok']);
  assert.deepEqual(await parts({ ...script, chat_template_kwargs: { enable_thinking: true } }), ['Hm', 'Ok']);
  assert.deepEqual(await parts({ ...script, reasoning_effort: 'high', max_tokens: 2 }), ['Hm', '']);
  assert.deepEqual(await parts(await saying(llm, '<think>', 'H', '</think>', 'O')), ['H', 'O']);
  assert.deepEqual(await parts({ ...(await saying(llm, 'O', 'k')), reasoning_effort: 'none' }), [undefined, 'Ok']);
  const response_format = { type: 'regex', regex: '[0-9]' };
  const [reasoning, content] = await parts({ ...script, reasoning_effort: 'low', response_format });
  assert.match(`${reasoning} ${content}`, /^Hm \d$/);
});

test('a format or a tool that cannot be honoured is refused by name', async () => {
  const tool = (described) => ({ tools: [{ type: 'function', function: described }] });
  const call = { id: 'a', type: 'function', function: { name: 'roll', arguments: '{}' } };
  const after = (...messages) => ({ messages: [user('Hello'), ...messages], tools });
  const calling = (more) => after({ role: 'assistant', tool_calls: [{ ...call, ...more }] });
  const cyclic = objectOf({});
  cyclic.properties.self = cyclic;
  for (const [more, code, pattern] of [
    [{ response_format: 'json' }, 'invalid_input', /^response_format must be an object/],
    [{ response_format: {} }, 'invalid_input', /^response_format.type must be .*"json_schema"/],
    [{ response_format: { type: 'xml' } }, 'unsupported', /"xml"/],
    [{ response_format: { type: 'json_object', schema: person } }, 'unsupported', /^schema is not/],
    [
      { response_format: { type: 'json_schema', schema: person } },
      'invalid_input',
      /^response_format.json_schema must/,
    ],
    [{ response_format: asSchema() }, 'invalid_input', /json_schema.schema must/],
    [{ response_format: asSchema(z.object({})) }, 'invalid_input', /plain JSON/],
    [{ response_format: asSchema(objectOf({ a: z.string() })) }, 'invalid_input', /plain JSON/],
    [{ response_format: asSchema({ maximum: NaN }) }, 'invalid_input', /plain JSON/],
    [{ response_format: asSchema(cyclic) }, 'invalid_input', /plain JSON/],
    [{ response_format: asSchema({ type: 'text' }) }, 'invalid_input', /text/],
    [{ response_format: { type: 'regex', regex: /a/ } }, 'invalid_input', /regex must be a string/],
    [{ response_format: { type: 'regex', regex: '(' } }, 'invalid_input', /unclosed/],
    [{ response_format: { type: 'grammar', grammar: 'start: absent' } }, 'invalid_input', /absent/],
    [{ tools: [{ name: 'roll' }] }, 'invalid_input', /^tools\[0\].type/],
    [{ tools: [{ type: 'custom' }] }, 'unsupported', /"custom"/],
    [tool({}), 'invalid_input', /^tools\[0\].function.name/],
    [tool({ name: 'a', input_schema: {} }), 'unsupported', /^input_schema/],
    [{ tools: [tools[0], tools[0]] }, 'invalid_input', /two tools are named weather/],
    [{ tool_choice: 'required' }, 'invalid_input', /no tools/],
    [{ tools, tool_choice: 'any' }, 'invalid_input', /^tool_choice must/],
    [{ tools, tool_choice: named('absent') }, 'invalid_input', /absent/],
    [calling({ id: undefined }), 'invalid_input', /^messages\[1\].tool_calls\[0\].id/],
    [calling({ function: { name: 'roll', arguments: '{"si' } }), 'invalid_input', /roll are not a JSON object/],
    [after({ role: 'tool', content: '', tool_call_id: 'b' }), 'invalid_input', /"b", and no earlier/],
    [after({ role: 'assistant', content: null }), 'invalid_input', /^messages\[1\].content/],
    [after({ ...user(''), tool_calls: [call] }), 'unsupported', /^tool_calls .* role user/],
    [{ reasoning_effort: false }, 'invalid_input', /^reasoning_effort must be "none"/],
    [{ reasoning_effort: 'none', chat_template_kwargs: { enable_thinking: true } }, 'invalid_input', /contradicts/],
  ]) {
    await rejects(create(more), code, pattern);
    await rejects(create({ ...more, stream: true }), code, pattern);
  }
  await choiceOf({ response_format: asSchema(z.toJSONSchema(z.object({ on: z.boolean() }))), seed: 1 });
});

test('what no grammar can enforce is relaxed, and a strict answer is checked against it', async () => {
  const schema = { type: 'array', items: { const: 1 }, minItems: 2, maxItems: 2, uniqueItems: true };
  const format = (strict) => ({ type: 'json_schema', json_schema: { schema, strict } });
  const ask = (strict) => create({ response_format: format(strict), reasoning_effort: 'none' });
  assert.equal((await ask(false)).choices[0].message.content, '[1, 1]');
  await rejects(ask(true), 'invalid_output', /uniqueItems/);
});

test('a trap in the grammar module fails its request, and the next one gets a new instance', async () => {
  // llguidance panics as it shortens this value for its message.
  const trapping = asSchema({ type: 'array', minItems: 'é'.repeat(80) });
  await rejects(create({ response_format: trapping }), 'invalid_input', /the grammar module stopped/);
  const { choices } = await create({ response_format: asSchema(person), reasoning_effort: 'none' });
  assertFits(person, choices[0].message.content);
});

test('the widest object within the limits fits the stack of the grammar module', async () => {
  const wide = objectOf(Object.fromEntries(Array.from({ length: 1000 }, (_, key) => [`k${key}`, { type: 'null' }])));
  const { choices } = await create({ response_format: asSchema(wide), max_tokens: 12, reasoning_effort: 'none' });
  assert.match(choices[0].message.content, /^\{"k0": null/);
});
