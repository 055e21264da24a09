// Ranks a few documents by their meaning: node examples/js/search.js [MODEL] [QUERY]

import { load } from 'weft-llm';

const [model = 'sentence-transformers/all-MiniLM-L6-v2', query = 'How do I get my money back?'] = process.argv.slice(2);

const documents = [
  'Orders ship within two working days.',
  'Refunds reach your card in a week.',
  'Reset your password under Account.',
  'The shop is closed on Sundays.',
];

const llm = await load(model);
const { data } = await llm.embeddings.create({ input: [query, ...documents] });
await llm.dispose();

// The vectors have unit length, so their dot product is their cosine.
const [wanted = [], ...vectors] = data.map(({ embedding }) => embedding);
const ranked = vectors
  .map((vector, index) => ({ index, score: vector.reduce((sum, value, at) => sum + value * (wanted[at] ?? 0), 0) }))
  .sort((a, b) => b.score - a.score);
for (const { index, score } of ranked) console.log(score.toFixed(2), documents[index]);
