// A seeded model that has been given tools and reasoning, and ways to steer it.

import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { fixtures, temporaryFolder } from './fixtures.js';

export const [END, OPEN_CALL] = [2, 328];

/** The folder of a copy of that checkpoint, with a longer context. The new markers take ids that it leaves unused. */
export function agentModel(name, folder = temporaryFolder()) {
  cpSync(`${fixtures}/${name}`, folder, { recursive: true });
  cpSync(`${fixtures}/tools/hermes.jinja`, `${folder}/chat_template.jinja`);
  const change = (file, edit) => {
    const json = JSON.parse(readFileSync(`${folder}/${file}`, 'utf8'));
    edit(json);
    writeFileSync(`${folder}/${file}`, JSON.stringify(json));
  };
  change('config.json', (config) => ((config.text_config ?? config).max_position_embeddings = 2048));
  change('tokenizer.json', ({ added_tokens: added }) => {
    for (const content of ['</think>', '<tool_call>', '</tool_call>'])
      added.push({ ...added.at(-1), id: added.at(-1).id + 1, content });
  });
  return folder;
}

/** Settings under which any model draws these tokens, up to six that differ, and then ends. */
export async function saying(llm, ...pieces) {
  const tokens = [...(await Promise.all(pieces.map((piece) => llm.tokenize(piece)))).flat(), END];
  const logit_bias = Object.fromEntries(tokens.map((token, at) => [token, 25 * (tokens.length - at)]));
  return { logit_bias, presence_penalty: 100, frequency_penalty: 100, temperature: 0 };
}

export const objectOf = (properties) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});

/** Each has only short instances, so that random weights finish one. */
export const person = objectOf({
  name: { type: 'string', maxLength: 6 },
  age: { type: 'integer', minimum: 0, maximum: 120 },
  pets: { type: 'array', items: { enum: ['cat', 'dog'] }, maxItems: 2 },
});
export const tools = [
  { name: 'weather', description: 'By city', parameters: objectOf({ city: { enum: ['Oslo', 'Łódź'] } }) },
  { name: 'roll', parameters: objectOf({ sides: { type: 'integer', minimum: 2, maximum: 20 } }) },
].map((described) => ({ type: 'function', function: described }));

export const asSchema = (schema) => ({ type: 'json_schema', json_schema: { name: 'answer', schema, strict: true } });
export const user = (content) => ({ role: 'user', content });

/** The message that a stream's deltas add up to, as a client of OpenAI's would join them. */
export async function joined(stream) {
  const message = { role: 'assistant', content: '', refusal: null };
  let last;
  for await (last of await stream) {
    const { content = '', reasoning_content: reasoning, tool_calls: calls = [] } = last.choices[0].delta;
    message.content += content;
    if (reasoning) message.reasoning_content = (message.reasoning_content ?? '') + reasoning;
    for (const { index, ...call } of calls) {
      if (call.id) (message.tool_calls ??= [])[index] = structuredClone(call);
      else message.tool_calls[index].function.arguments += call.function.arguments;
    }
  }
  return { message, finish_reason: last.choices[0].finish_reason, usage: last.usage };
}
