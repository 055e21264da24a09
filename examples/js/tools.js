// Lets a model call a function, and answer from its result: node examples/js/tools.js [MODEL] [QUESTION]

import { load } from 'weft-llm';

const [model = 'unsloth/Qwen3.5-0.8B-GGUF:Q4_K_M', question = 'What time is it in Tokyo?'] = process.argv.slice(2);
const MOST_STEPS = 4;

/** @type {import('weft-llm').Tool[]} */
const tools = [
  {
    type: 'function',
    function: {
      name: 'get_time',
      description: 'The time now in a time zone',
      parameters: {
        type: 'object',
        properties: { zone: { type: 'string', enum: ['Asia/Tokyo', 'Europe/Paris', 'America/New_York'] } },
        required: ['zone'],
        additionalProperties: false,
      },
    },
  },
];

/** @param {{ zone: string }} input */
const getTime = ({ zone }) => new Date().toLocaleTimeString('en-GB', { timeZone: zone, timeStyle: 'short' });

const llm = await load(model);
/** @type {import('weft-llm').ChatMessage[]} */
const messages = [{ role: 'user', content: question }];

for (let step = 1; step <= MOST_STEPS; step++) {
  const { choices } = await llm.chat.completions.create({
    messages,
    tools,
    // A small model would rather guess than look, and may never stop looking.
    tool_choice: step === 1 ? 'required' : step === MOST_STEPS ? 'none' : 'auto',
    parallel_tool_calls: false,
    reasoning_effort: 'none',
    temperature: 0,
    max_tokens: 100,
  });
  const [{ message, finish_reason }] = choices;
  if (finish_reason !== 'tool_calls') {
    console.log(message.content);
    break;
  }
  messages.push(message);
  for (const { id, function: called } of message.tool_calls ?? []) {
    const content = getTime(JSON.parse(called.arguments));
    console.log(`${called.name}(${called.arguments}) = ${content}`);
    messages.push({ role: 'tool', tool_call_id: id, content });
  }
}
await llm.dispose();
