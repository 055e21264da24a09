/** The provider, as the `ai` package's functions take it. Nothing here runs. */

import { Output, embedMany, generateText } from 'ai';
import type { LLM } from 'weft-llm';
import { embeddingModel, languageModel } from 'weft-llm/ai-sdk';
import { z } from 'zod';

declare const llm: LLM;

const output = Output.object({ schema: z.object({ age: z.number() }) });
export const age: number = (await generateText({ model: languageModel(llm), prompt: '', output })).output.age;
export const vectors: number[][] = (await embedMany({ model: embeddingModel(llm), values: [''] })).embeddings;

// @ts-expect-error: this would pass if the provider's types had decayed to any.
await generateText({ model: embeddingModel(llm), prompt: '' });
