//! Cases for the two halves of an encoder-decoder: one step stores keys and values, and later ones attend over them.

use super::builder::TestBuilder;
use super::{Case, GraphTest, attention};
use crate::error::Result;
use crate::graph::{Batch, Heads, Input, KvType, Output, PAGE_ROWS, SequenceView};

/// Over two pages.
const ENCODER_ROWS: u32 = 150;
const HEAD_SIZE: u32 = 64;
const WIDTH: u32 = 3 * HEAD_SIZE;

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("attention", "cross-attention with an f32 cache", || build(KvType::F32)),
        Case::new("attention", "cross-attention with an f16 cache", || build(KvType::F16)),
    ]
}

fn build(kv: KvType) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let stored = [builder.input(WIDTH, 0.0, 1.0)?, builder.input(WIDTH, 0.0, 1.0)?];
    let cache = builder.graph.store(stored, HEAD_SIZE, ENCODER_ROWS)?;
    let keys = builder.graph.select_rows(stored[0]);
    builder.graph.outputs.push((Output::AlignmentKeys, keys));
    builder.graph.start_decoder();
    let q = builder.input(WIDTH, 0.0, 2.0)?;
    let y = builder.graph.attend(vec![Heads::new(Some(q), None, cache, HEAD_SIZE)], 0.125, None, None)?;

    // The last steps are deeper than the encoder is long.
    let mut test = builder.build_batched(y, &[&[3, 20], &[1, 1], &[0, 1], &[ENCODER_ROWS + PAGE_ROWS, 1], &[1, 0]]);
    let encode = |view: &SequenceView| {
        let mut batch = Batch { outputs: vec![0], output: Some(Output::AlignmentKeys), ..Batch::default() };
        batch.push_text(view.clone(), 0, (0..ENCODER_ROWS).map(|row| Input::Token(row * (view.slot + 2) % 61)));
        (batch, Vec::new())
    };
    let encodings = Vec::from_iter(test.steps[0].0.sequences.iter().map(encode));
    test.steps.iter_mut().for_each(|(batch, _)| batch.output = Some(Output::Logits));
    test.steps.splice(0..0, encodings);
    test.config.kv = kv;
    test.tolerance = attention::tolerance(kv, 1e-8);
    Ok(test)
}
