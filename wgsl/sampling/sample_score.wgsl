// Applies penalties, bias and the mask, and summarises each partition of the vocabulary. A thread takes one.
#include "sampling/lib/sampling.wgsl"

struct Record {
    bias: f32,
    history: u32, // twice the times drawn, plus one if in the prompt
}

@group(0) @binding(2) var<storage, read> logits: array<f32>; // [outputs, vocabulary]
@group(0) @binding(3) var<storage, read> records: array<Record>; // [slots, vocabulary]
@group(0) @binding(4) var<storage, read> masks: array<u32>; // [slots, a bit for each token]
@group(0) @binding(5) var<storage, read_write> scores: array<f32>; // [outputs, vocabulary]
@group(0) @binding(6) var<storage, read_write> summaries: array<Summary>; // [outputs, partitions]

// What a token's score is made of.
struct Loaded {
    logit: f32,
    record: Record,
    mask: u32,
}

// A draw that uses no record or mask reads the first, which stays in the cache. A branch would part the loads.
fn load(output: u32, wanted: u32, draw: Draw) -> Loaded {
    let token = min(wanted, params.vocabulary - 1u);
    let record = records[select(0u, draw.slot * params.vocabulary + token, draw.uses_records)];
    let mask = masks[select(0u, draw.slot * params.partitions + token / 32u, draw.uses_mask)];
    return Loaded(logits[cell(params.logits, output, token)], record, mask);
}

// It has no branch either, or compilers would move each load down into one.
fn adjusted(loaded: Loaded, token: u32, draw: Draw) -> f32 {
    let logit = loaded.logit;
    let drawn = loaded.record.history / 2u;
    let repeated = select(logit * draw.repetition_penalty, logit / draw.repetition_penalty, logit > 0.0);
    var score = select(logit, repeated, loaded.record.history > 0u);
    score -= select(0.0, draw.presence_penalty + draw.frequency_penalty * f32(drawn), drawn > 0u);
    score = select(logit, max(score + loaded.record.bias, LOWEST), draw.uses_records);
    return select(score, 4.0 * LOWEST, draw.uses_mask & (extractBits(loaded.mask, token % 32u, 1u) == 0u));
}

fn with_token(before: Summary, score: f32, token: u32, output: u32, draw: Draw) -> Summary {
    var summary = before;
    var noisy = score;
    if (draw.truncates) {
        scores[output * params.vocabulary + token] = score;
        summary.mass += exp(score - summary.highest);
    } else if (draw.temperature > 0.0) {
        noisy = with_gumbel_noise(draw, token, score);
    }
    if (token < params.partitions || noisy > summary.best) {
        summary.best = noisy;
        summary.winner = token;
    }
    return summary;
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let part = group_index(id) * 64u + thread;
    if (part >= params.partitions) { return; }
    let draw = draw_of(id.y);

    var summary = Summary();
    var failed = false;
    for (var first = part; first < params.vocabulary; first += BATCH * params.partitions) {
#for u in range(8)
        let token{{ u }} = first + {{ u }}u * params.partitions;
        let loaded{{ u }} = load(id.y, token{{ u }}, draw);
#endfor
#for u in range(8)
        failed |= !is_finite(loaded{{ u }}.logit);
        let score{{ u }} = adjusted(loaded{{ u }}, token{{ u }}, draw);
#endfor
        let earlier = select(summary.highest, score0, first == part);
        summary.highest = earlier;
#for u in range(8)
        summary.highest = select(summary.highest, max(summary.highest, score{{ u }}), token{{ u }} < params.vocabulary);
#endfor
        summary.mass *= exp(earlier - summary.highest);
#for u in range(8)
        if (token{{ u }} < params.vocabulary) { summary = with_token(summary, score{{ u }}, token{{ u }}, id.y, draw); }
#endfor
    }
    if (failed) { summary.winner = NONE; }
    summaries[id.y * params.partitions + part] = summary;
}
