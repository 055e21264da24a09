// What the Prompt API's tests use in the page.

import { load, probe } from '/weft/dist/index.js';
import { install } from '/weft/dist/prompt-api/index.js';
import { installWith } from '/weft/dist/prompt-api/install.js';

export { install };
export const cpu = { backend: 'cpu', kv: 'f32', cache: 'none', onNotice() {} };
export const greedy = { samplingMode: 'most-predictable' };
export const [system, user, assistant] = ['system', 'user', 'assistant'].map((role) => (content) => ({
  role,
  content,
}));

/** Random weights seldom end an answer, so a constraint does. */
export const only = (responseConstraint) => ({ responseConstraint, omitResponseConstraintInput: true });
export const short = only(/[a-z]{12}/);
export const shortFormat = { response_format: { type: 'regex', regex: '[a-z]{12}' } };

const urlOf = (model) => `/models/${model}${model.endsWith('.gguf') ? '' : '/'}`;

export function use(model, options) {
  install(urlOf(model), { ...cpu, ...options, force: true });
  return globalThis.LanguageModel;
}

async function* notingUsage(stream, request) {
  for await (const chunk of stream) {
    request.usage = chunk.usage;
    yield chunk;
  }
}

/** As `use`, with a record of the loads and the requests that reach the package. */
export function watch(model, options) {
  const seen = { loads: 0, disposals: 0, requests: [] };
  const watchedLoad = async (...given) => {
    seen.loads++;
    const llm = await load(...given);
    const create = async (params, options) => {
      const request = { params };
      seen.requests.push(request);
      const answer = await llm.chat.completions.create(params, options);
      return params.stream ? notingUsage(answer, request) : answer;
    };
    return { ...llm, chat: { completions: { create } }, dispose: () => (seen.disposals++, llm.dispose()) };
  };
  installWith({ load: watchedLoad, probe, idleMs: 0 }, urlOf(model), { ...cpu, ...options, force: true });
  return [globalThis.LanguageModel, seen];
}

const references = {};
/** A model of its own, through the package's usual interface. */
export const reference = (model) => (references[model] ??= load(urlOf(model), cpu));

export async function direct(model, messages, params = shortFormat) {
  const { choices } = await (await reference(model)).chat.completions.create({ messages, temperature: 0, ...params });
  return choices[0].message.content;
}

export async function chunksOf(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}

export const errorOf = (promise) => promise.then(() => ({ name: 'no error' })).catch((error) => error);
export const nameOf = async (promise) => (await errorOf(promise)).name;

export function thrownBy(work) {
  try {
    work();
  } catch (error) {
    return error;
  }
}
