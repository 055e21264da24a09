/** Reads the options of a session and of a prompt. */

import type { Tool } from '../openai.js';
import { type Constraint, readConstraint } from './constraint.js';
import { type Dictionary, dictionary, oneOf, sequence, signalOf, text } from './idl.js';
import { MESSAGE_TYPES } from './messages.js';
import { readTools } from './tools.js';
import type {
  LanguageModelMessageType,
  LanguageModelParams,
  LanguageModelSamplingMode,
  LanguageModelThinkingEffort,
} from './types.js';

const MODES = {
  'most-predictable': { temperature: 0, topK: 1 },
  predictable: { temperature: 0.3, topK: 20 },
  'slightly-predictable': { temperature: 0.5, topK: 30 },
  balanced: { temperature: 0.7, topK: 40 },
  'slightly-creative': { temperature: 0.9, topK: 60 },
  creative: { temperature: 1.1, topK: 80 },
  'most-creative': { temperature: 1.3, topK: 100 },
} satisfies Record<LanguageModelSamplingMode, { temperature: number; topK: number }>;

const EFFORTS = ['none', 'low', 'medium', 'high'] as const;

export const PARAMS: LanguageModelParams = {
  defaultTopK: MODES.balanced.topK,
  maxTopK: 128,
  defaultTemperature: MODES.balanced.temperature,
  maxTemperature: 2,
};

export interface Sampling {
  samplingMode: LanguageModelSamplingMode | null;
  topK: number;
  temperature: number;
}

/** What `availability` and `create` both read. */
export interface Needs {
  inputs: ReadonlySet<LanguageModelMessageType>;
  outputs: ReadonlySet<LanguageModelMessageType>;
  tools: readonly Tool[];
  thinkingEffort: LanguageModelThinkingEffort;
}

export type Settings = Needs & Sampling;

export interface PromptOptions {
  constraint: Constraint | undefined;
  /** What tells the model of the constraint. */
  instruction: string | undefined;
  thinkingEffort: LanguageModelThinkingEffort | undefined;
  signal: AbortSignal | undefined;
}

function expectedTypes(name: string, list: unknown): Set<LanguageModelMessageType> {
  const types = sequence(name, list).map((item) => {
    const { type, languages } = dictionary(`an item of ${name}`, item);
    // It throws the `RangeError` for a malformed tag. A model's files do not say which languages it knows.
    Intl.getCanonicalLocales(sequence('languages', languages).map(text));
    return oneOf(`a type in ${name}`, type, MESSAGE_TYPES);
  });
  return new Set(['text', ...types]);
}

function effortOf({ thinkingEffort }: Dictionary): LanguageModelThinkingEffort | undefined {
  return thinkingEffort === undefined ? undefined : oneOf('thinkingEffort', thinkingEffort, EFFORTS);
}

export function modeOf({ samplingMode }: Dictionary): LanguageModelSamplingMode | undefined {
  const modes = Object.keys(MODES) as LanguageModelSamplingMode[];
  return samplingMode === undefined ? undefined : oneOf('samplingMode', samplingMode, modes);
}

export function readNeeds(options: Dictionary): Needs {
  const inputs = expectedTypes('expectedInputs', options['expectedInputs']);
  const outputs = expectedTypes('expectedOutputs', options['expectedOutputs']);
  const tools = readTools(options['tools']);
  if (tools.length > 0 && !outputs.has('tool-call')) {
    throw new TypeError("tools need { type: 'tool-call' } in expectedOutputs");
  }
  return { inputs, outputs, tools, thinkingEffort: effortOf(options) ?? 'none' };
}

function clamped(name: string, value: unknown, least: number, most: number): number {
  const number = Number(value);
  if (!(number >= least)) throw new RangeError(`${name} must be a number of at least ${String(least)}`);
  return Math.min(number, most);
}

export function readSampling(options: Dictionary): Sampling {
  const { topK, temperature } = options;
  const mode = modeOf(options);
  if (topK === undefined && temperature === undefined) {
    const samplingMode = mode ?? 'balanced';
    return { samplingMode, ...MODES[samplingMode] };
  }
  if (mode) throw new TypeError('samplingMode cannot be combined with topK or temperature');
  return {
    samplingMode: null,
    topK: Math.floor(clamped('topK', topK ?? PARAMS.defaultTopK, 1, PARAMS.maxTopK)),
    temperature: clamped('temperature', temperature ?? PARAMS.defaultTemperature, 0, PARAMS.maxTemperature),
  };
}

export function readPromptOptions(given: unknown): PromptOptions {
  const options = dictionary('the options', given);
  const { responseConstraint, omitResponseConstraintInput: isOmitted } = options;
  const constraint = responseConstraint === undefined ? undefined : readConstraint(responseConstraint);
  if (isOmitted && !constraint) throw new TypeError('omitResponseConstraintInput needs a responseConstraint');
  const instruction = isOmitted ? undefined : constraint?.instruction;
  return { constraint, instruction, thinkingEffort: effortOf(options), signal: signalOf(options) };
}
