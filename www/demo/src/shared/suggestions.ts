/** The models that the demo suggests, by job and by what the device can hold. */

import type { ChatParams, DeviceReport, LoadOptions } from 'weft-llm';

export type Job = 'chat' | 'pictures' | 'speech';
export type Quant = LoadOptions['quant'];
type Sampling = Pick<ChatParams, 'temperature' | 'top_p' | 'top_k' | 'presence_penalty'>;

export interface Suggestion {
  name: string;
  source: string;
  jobs: Job[];
  about: string;
  /** Gigabytes to download. The loaded model takes at most half as much again. */
  size: number;
  /** It is too slow to enjoy on a CPU. */
  needsGpu?: true;
  quant?: Quant;
  /** What its makers advise and its files do not say: for a plain answer, and for one that thinks first. */
  sampling?: [Sampling, Sampling?];
}

const QWEN35: Suggestion['sampling'] = [
  { temperature: 0.7, top_p: 0.8, top_k: 20, presence_penalty: 1.5 },
  { temperature: 1, top_p: 0.95, top_k: 20, presence_penalty: 1.5 },
];

/** From the lightest on, within each job. */
const SUGGESTIONS: readonly Suggestion[] = [
  {
    name: 'SmolLM2 135M',
    source: 'HuggingFaceTB/SmolLM2-135M-Instruct',
    jobs: ['chat'],
    about: 'Tiny and quick, though often wrong.',
    size: 0.27,
    quant: 'Q8_0',
    sampling: [{ temperature: 0.2, top_p: 0.9 }],
  },
  {
    name: 'SmolVLM 256M',
    source: 'HuggingFaceTB/SmolVLM-256M-Instruct',
    jobs: ['pictures'],
    about: 'Describes a photo, and reads the words in it.',
    size: 0.52,
    quant: 'Q8_0',
    sampling: [{ temperature: 0 }],
  },
  {
    name: 'Qwen3.5 0.8B',
    source: 'unsloth/Qwen3.5-0.8B-GGUF:Q4_K_M',
    jobs: ['chat', 'pictures'],
    about: 'Many languages. It can think first, and it reads pictures.',
    size: 0.53,
    sampling: QWEN35,
  },
  {
    name: 'Qwen3.5 2B',
    source: 'unsloth/Qwen3.5-2B-GGUF:Q4_K_M',
    jobs: ['chat', 'pictures'],
    about: 'Better answers, from your files too.',
    size: 1.3,
    needsGpu: true,
    sampling: QWEN35,
  },
  { name: 'Whisper tiny', source: 'openai/whisper-tiny', jobs: ['speech'], about: 'Quickest', size: 0.15, quant: 'Q8_0' },
  { name: 'Whisper base', source: 'openai/whisper-base', jobs: ['speech'], about: 'More exact', size: 0.29, quant: 'Q8_0' },
  {
    name: 'Whisper small',
    source: 'openai/whisper-small',
    jobs: ['speech'],
    about: 'Good in many languages',
    size: 0.97,
    needsGpu: true,
    quant: 'Q8_0',
  },
];

/** A browser that does not tell its memory may be on a phone, which ends a tab near 1.5 GiB. */
function memoryLimit(device: DeviceReport | undefined): number {
  if (device?.memoryBytes) return device.memoryBytes / 2;
  return navigator.maxTouchPoints > 0 ? 1.5 * 2 ** 30 : 4 * 2 ** 30;
}

/** The lightest is there on any device. */
export function suggestionsFor(job: Job, device: DeviceReport | undefined): Suggestion[] {
  const fits = ({ size, needsGpu }: Suggestion): boolean =>
    1.5e9 * size <= memoryLimit(device) && (!needsGpu || device?.backend === 'gpu');
  return SUGGESTIONS.filter(({ jobs }) => jobs.includes(job)).filter((suggestion, at) => at === 0 || fits(suggestion));
}

export function suggestionFor(source: unknown): Suggestion | undefined {
  return SUGGESTIONS.find((suggestion) => suggestion.source === source);
}

/** The model for a job that runs beside the chat. */
export function helperFor(job: 'speech' | 'search', device: DeviceReport): string {
  if (job === 'speech') return device.backend === 'gpu' ? 'openai/whisper-base' : 'openai/whisper-tiny';
  const isEnglish = navigator.language.startsWith('en');
  return `sentence-transformers/${isEnglish ? 'all-MiniLM-L6-v2' : 'paraphrase-multilingual-MiniLM-L12-v2'}`;
}
