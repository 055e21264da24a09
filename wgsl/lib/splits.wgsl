// Attention over few rows splits the keys among workgroups, and a pool may be several shards. Each split of each
// shard leaves a partial result: QUADS of weighted sums, then (highest score, sum of weights).

fn split_count() -> u32 { return min((batch.depth + 63u) / 64u, params.max_splits); }
fn partial_count() -> u32 { return split_count() * params.shards; }

fn partial_start(row: u32, head: u32, partial: u32) -> u32 {
    return ((row * params.heads + head) * partial_count() + partial) * (QUADS + 1u);
}

fn store_result(row: u32, head: u32, quad: u32, values: vec4f) {
    let start = cell(params.out, row, head * HEAD_SIZE + 4u * quad);
#for i in range(4)
    if (HEAD_SIZE % 4u == 0u || 4u * quad + {{ i }}u < HEAD_SIZE) { out[start + {{ i }}u] = values[{{ i }}]; }
#endfor
}
