import { load } from 'weft-llm';

export async function chat(source, options) {
  const llm = await load(source, options);
  const messages = [{ role: 'user', content: 'What is a weft?' }];
  const stream = await llm.chat.completions.create({ messages, stream: true, temperature: 0, max_tokens: 24 });
  let text = '';
  for await (const chunk of stream) text += chunk.choices[0].delta.content ?? '';
  // This needs the second wasm module.
  const response_format = { type: 'regex', regex: 'weft' };
  const held = (await llm.chat.completions.create({ messages, response_format })).choices[0].message.content;
  if (held !== 'weft') throw new Error(`the format gave ${held}`);
  // Only the deferred code can tell that this model does not hear.
  const file = { samples: new Float32Array(9), sampleRate: 16000 };
  const refusal = await llm.audio.transcriptions.create({ file }).catch(String);
  if (!/Whisper/.test(refusal)) throw new Error(`transcribing gave ${refusal}`);
  await llm.dispose();
  return { text, backend: llm.info.backend };
}
