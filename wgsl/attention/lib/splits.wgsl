// Attention over few rows splits the keys among workgroups, and it may read several shards of pools. Each split of each
// shard leaves a partial result: QUADS of weighted sums, then (highest score, sum of weights).

const VALUE_SIZE = {{ value_size }}u;
const QUADS = (VALUE_SIZE + 3u) / 4u;

fn split_count() -> u32 { return min((max(batch.depth, params.encoder_rows) + 63u) / 64u, params.max_splits); }
fn partial_count() -> u32 { return split_count() * params.shards; }

fn partial_start(row: u32, head: u32, partial: u32) -> u32 {
    return ((row * params.heads + head) * partial_count() + partial) * (QUADS + 1u);
}

fn store_result(row: u32, head: u32, quad: u32, sum: vec4f, total: f32) {
    // The total is at least 1, unless the row has no key.
    let values = sum / max(total, 0.5);
    let start = cell(params.out, row, head * VALUE_SIZE + 4u * quad);
#for i in range(4)
    if (VALUE_SIZE % 4u == 0u || 4u * quad + {{ i }}u < VALUE_SIZE) { out[start + {{ i }}u] = values[{{ i }}]; }
#endfor
}
