// Turns a sentence into an object that fits a schema: node examples/js/extract.js [MODEL] [TEXT]

import { load } from 'weft-llm';

const [model = 'HuggingFaceTB/SmolLM2-135M-Instruct', text = 'Maria is 34 years old and lives in Lisbon.'] =
  process.argv.slice(2);

const schema = {
  type: 'object',
  properties: {
    name: { type: 'string', maxLength: 30 },
    age: { type: 'integer', minimum: 0, maximum: 120 },
    city: { type: 'string', maxLength: 30 },
  },
  required: ['name', 'age', 'city'],
  additionalProperties: false,
};

const llm = await load(model);
const { choices } = await llm.chat.completions.create({
  // The schema holds the answer to its form. Only the prompt tells the model what to put in it.
  messages: [
    { role: 'system', content: "Give the person's name, age and city as JSON." },
    { role: 'user', content: 'Tom, 51, is from Leeds.' },
    { role: 'assistant', content: '{"name": "Tom", "age": 51, "city": "Leeds"}' },
    { role: 'user', content: text },
  ],
  response_format: { type: 'json_schema', json_schema: { name: 'person', schema } },
  reasoning_effort: 'none',
  temperature: 0,
});
await llm.dispose();

if (choices[0].finish_reason === 'length') throw new Error('the context ran out before the object was whole');
console.log(JSON.stringify(JSON.parse(choices[0].message.content), null, 2));
