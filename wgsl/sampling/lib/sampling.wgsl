// What the two sampling kernels share.
//
// The vocabulary is cut into `params.partitions` strided partitions of up to 32 tokens: partition p holds p,
// p + partitions, and so on, so that reads are coalesced when each thread takes one. A summary of each partition lets
// the second kernel skip most of them.
#include "lib/batch.wgsl"
#include "lib/math.wgsl"

// Loads that a thread issues before it waits for any.
const BATCH = 8u;

struct Params {
    logits: vec2u,
    vocabulary: u32,
    partitions: u32,
    results_at: u32,
}

struct Summary {
    highest: f32,
    mass: f32, // the sum of exp(score - highest)
    best: f32, // the highest score with noise
    winner: u32, // its token, or NONE if a logit is not finite
}

struct Draw {
    slot: u32,
    noise_key: vec2u,
    uses_records: bool,
    uses_mask: bool,
    truncates: bool,
    top_k: u32, // 0 is off
    top_p: f32,
    log_min_p: f32,
    temperature: f32,
    repetition_penalty: f32,
    presence_penalty: f32,
    frequency_penalty: f32,
}

fn draw_word(output: u32, word: u32) -> u32 { return batch.words[batch.draws_at + 12u * output + word]; }

fn draw_of(output: u32) -> Draw {
    return Draw(
        draw_word(output, 0u),
        vec2(draw_word(output, 1u), draw_word(output, 2u)),
        (draw_word(output, 3u) & 1u) != 0u,
        (draw_word(output, 3u) & 2u) != 0u,
        draw_word(output, 4u) != 0u,
        draw_word(output, 5u),
#for word in range(6, 12)
        bitcast<f32>(draw_word(output, {{ word }}u)),
#endfor
    );
}

fn hash_word(input: u32) -> u32 {
    var x = (input ^ (input >> 16u)) * 0x85ebca6bu;
    x = (x ^ (x >> 13u)) * 0xc2b2ae35u;
    return x ^ (x >> 16u);
}

// The token with the highest score plus Gumbel noise is an exact draw from the softmax.
fn with_gumbel_noise(draw: Draw, token: u32, score: f32) -> f32 {
    let bits = hash_word(hash_word(token ^ draw.noise_key.x) + draw.noise_key.y);
    let u = min((f32(bits) + 0.5) / 4294967296.0, 0.99999994);
    // -log(1 - u). A GPU's log is only absolutely accurate near 1, and the small values decide the draw.
    let series = u * (1.0 + u * (0.5 + u * (1.0 / 3.0 + u * (0.25 + u * 0.2))));
    return score - draw.temperature * log(select(-log(1.0 - u), series, u < 0.0625));
}
