// The seconds that each engine takes to embed some texts, in a page or under Node.

const WARM_UP_TEXTS = 8;
const PEER_BATCH = 16;

async function time(embed, texts) {
  await embed(texts.slice(0, WARM_UP_TEXTS));
  const start = performance.now();
  await embed(texts);
  return (performance.now() - start) / 1000;
}

export async function timeWeft({ load }, source, options, texts) {
  const llm = await load(source, { ...options, pacing: 'off', onNotice() {} });
  return time((input) => llm.embeddings.create({ input }), texts).finally(llm.dispose);
}

export async function timePeer({ env, pipeline }, localModelPath, options, texts) {
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath });
  const extract = await pipeline('feature-extraction', 'minilm', options);
  // It pads a batch to its longest text, so it is given them in order of length.
  const embed = async (input) => {
    const sorted = input.toSorted((a, b) => a.length - b.length);
    for (let at = 0; at < sorted.length; at += PEER_BATCH) {
      await extract(sorted.slice(at, at + PEER_BATCH), { pooling: 'mean', normalize: true });
    }
  };
  return time(embed, texts);
}
