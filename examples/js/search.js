// Finds documents by their meaning, and reranks the best: node examples/js/search.js [EMBEDDER] [QUERY] [RERANKER]

import { load } from 'weft-llm';

const [
  embedderName = 'sentence-transformers/all-MiniLM-L6-v2',
  query = 'How do I get my money back?',
  rerankerName = 'cross-encoder/ms-marco-MiniLM-L6-v2',
] = process.argv.slice(2);

const documents = [
  'Orders ship within two working days.',
  'To get your money back, ask for a refund. It reaches your card in a week.',
  'Reset your password under Account.',
  'The shop is closed on Sundays.',
];

// Embeddings are cheap to compare, so they pick the candidates from any number of documents.
const embedder = await load(embedderName);
const stored = await embedder.embeddings.create({ input: documents, prompt_name: 'document' });
const asked = await embedder.embeddings.create({ input: query, prompt_name: 'query' });
await embedder.dispose();

// The vectors have unit length, so their dot product is their cosine.
const wanted = asked.data[0]?.embedding ?? [];
const candidates = stored.data
  .map(({ index, embedding }) => ({
    text: documents[index] ?? '',
    cosine: embedding.reduce((sum, value, at) => sum + value * (wanted[at] ?? 0), 0),
  }))
  .sort((a, b) => b.cosine - a.cosine)
  .slice(0, 3);

// A reranker reads the query together with each candidate, which is slower and more exact.
const reranker = await load(rerankerName);
const { results } = await reranker.rerank({ query, documents: candidates });
await reranker.dispose();
for (const { index, relevance_score } of results) console.log(relevance_score.toFixed(2), candidates[index]?.text);
