/** What the page and its worker say to each other. */

export interface ModelChoice {
  model: string;
  backend: string;
  quant: string;
}

export interface Question {
  choice: ModelChoice;
  prompt: string;
  temperature: number;
  maxTokens: number;
}

export type Report =
  | { kind: 'status'; text: string }
  | { kind: 'notice'; text: string }
  | { kind: 'text'; text: string }
  | { kind: 'done' }
  | { kind: 'error'; text: string };
