//! What a decoded token dispatches and reads, counted from plans.

use crate::rows::layout_of;
use weft_llm::internals::gpu::layout::Layout;
use weft_llm::internals::gpu::needs::{bytes_needed, bytes_read, multiply_adds};
use weft_llm::internals::models::{self, synth};

fn layout(preset: &str, context: u32) -> Layout {
    layout_of(models::build(&synth::preset(preset).unwrap().container(None, None).unwrap()).unwrap().graph, context)
}

/// SmolLM2's 30 layers and its output matrix.
const LAYER_WEIGHTS: u64 = 576 * (2 * 576 + 2 * 192 + 3 * 1536);
const OUTPUT_WEIGHTS: u64 = 576 * 49_152;

#[test]
fn the_needs_are_those_worked_out_from_the_shapes() {
    let smol = layout("smollm2-135m", 4096);
    assert_eq!(bytes_needed(&smol, 512), (30 * LAYER_WEIGHTS + OUTPUT_WEIGHTS) / 32 * 34 + 30 * 512 * 2 * 192 * 2);
    // The last feed-forward block takes only the last row. Two rows attend to one and two keys.
    let two_rows = 60 * LAYER_WEIGHTS - 3 * 576 * 1536 + OUTPUT_WEIGHTS + 30 * 3 * 2 * 576;
    assert_eq!(multiply_adds(&smol, 2, 0), two_rows as f64);
}

#[test]
fn a_token_reads_within_a_tenth_of_what_it_needs() {
    for preset in ["smollm2-135m", "qwen3.5-0.8b", "qwen3-0.6b", "llama-3.2-1b", "qwen3-30b-a3b"] {
        for (context, depth) in [(4096, 512), (16_400, 16_384)] {
            let layout = layout(preset, context);
            let ratio = bytes_read(&layout, depth) as f64 / bytes_needed(&layout, depth) as f64;
            assert!((1.0..1.1).contains(&ratio), "{preset} at {depth}: {ratio}");
        }
    }
}
