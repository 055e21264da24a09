//! Cases for the sampler. The tokens drawn must equal the CPU's.

use super::builder::TestBuilder;
use super::{Case, GraphTest};
use crate::error::Result;
use crate::graph::{BANNED, Draw, Input, SamplingRule, TokenMask, TokenRecord};

const GREEDY: SamplingRule = SamplingRule::GREEDY;
/// So hot that every token that survives the cut-offs is about as likely, which exposes a wrong cut-off.
const HOT: SamplingRule = SamplingRule { temperature: 50.0, seed: 5, ..GREEDY };
const LOGIT_ROWS: u32 = 8;

/// Makes a logit from a standard normal value.
type Logit = fn(f32) -> f32;

pub fn cases() -> Vec<Case> {
    let spread: Logit = |x| 3.0 * x;
    let tied: Logit = f32::round;
    let flat: Logit = |x| x * 0.0;
    let table = [
        ("greedy", 49_152, spread, GREEDY),
        ("greedy among ties", 9001, tied, GREEDY),
        ("temperature", 9001, spread, SamplingRule { temperature: 0.8, seed: u64::MAX, ..GREEDY }),
        ("top-k of 3", 9001, spread, SamplingRule { top_k: 3, ..HOT }),
        ("top-k of 150 and top-p", 9001, spread, SamplingRule { top_k: 150, top_p: 0.99, ..HOT }),
        ("top-k of 256", 9001, spread, SamplingRule { top_k: 256, ..HOT }),
        ("top-p beyond what min-p keeps", 9001, spread, SamplingRule { top_p: 0.99, min_p: 0.05, ..HOT }),
        ("top-k of 5000", 9001, spread, SamplingRule { top_k: 5000, ..HOT }),
        ("top-k past the vocabulary", 7, spread, SamplingRule { top_k: 40, ..HOT }),
        ("top-k among ties", 9001, tied, SamplingRule { top_k: 20, ..HOT }),
        ("top-k among signed zeros", 9001, flat, SamplingRule { top_k: 5, ..HOT }),
        ("top-p", 9001, spread, SamplingRule { top_p: 0.4, ..HOT }),
        ("top-p of 0", 301, spread, SamplingRule { top_p: 0.0, ..HOT }),
        ("top-p among ties", 301, tied, SamplingRule { top_p: 0.3, ..HOT }),
        ("top-p over thousands of tokens", 9001, |x| 0.3 * x, SamplingRule { top_p: 0.9, ..HOT }),
        ("min-p", 9001, spread, SamplingRule { min_p: 0.3, ..HOT }),
        ("every cut-off on 262144 tokens", 262_144, spread, SamplingRule { top_k: 40, top_p: 0.8, min_p: 0.05, ..HOT }),
        ("logits of 70000", 301, |x| 70_000.0 + 2.0 * x, SamplingRule { top_p: 0.9, temperature: 1.0, ..GREEDY }),
        ("a NaN gives no token", 301, |x| if x > 2.7 { f32::NAN } else { x }, SamplingRule { top_k: 9, ..HOT }),
        ("an infinity gives no token", 301, |x| if x > 2.7 { f32::NEG_INFINITY } else { x }, GREEDY),
    ];
    let mut cases: Vec<_> = table
        .map(|(name, vocabulary, logit, rule)| Case::new("sample", name, move || draws(vocabulary, logit, rule)))
        .into();
    let penalized = SamplingRule { uses_records: true, ..GREEDY };
    for (name, rule) in [
        ("feedback with bias", SamplingRule { temperature: 1.0, top_k: 30, ..penalized }),
        ("feedback with a repetition penalty", SamplingRule { repetition_penalty: 1.7, ..penalized }),
        ("feedback with a presence penalty", SamplingRule { presence_penalty: 1.5, ..penalized }),
        ("feedback with a frequency penalty", SamplingRule { frequency_penalty: 0.4, ..penalized }),
    ] {
        cases.push(Case::new("sample", name, move || feedback(rule)));
    }
    for (name, rule) in [
        ("a mask on a greedy draw", GREEDY),
        ("a mask at a high temperature", HOT),
        ("a mask and every cut-off", SamplingRule { top_k: 40, top_p: 0.8, min_p: 0.001, ..HOT }),
        ("a mask that allows only banned tokens", SamplingRule { top_p: 0.9, uses_records: true, ..HOT }),
    ] {
        cases.push(Case::new("sample", name, move || masked(rule)));
    }
    cases
}

/// The four sequences may draw one token, a few, a tenth and all but a few.
fn masked(rule: SamplingRule) -> Result<GraphTest> {
    const VOCABULARY: u32 = 9001;
    let allows: [fn(u32) -> bool; 4] = [|id| id == 9000, |id| id % 1500 == 31, |id| id % 10 == 0, |id| id % 999 > 0];
    let mask = |(slot, allows): (u32, fn(u32) -> bool)| {
        let word = |word: u32| (0..32).map(|bit| u32::from(allows(32 * word + bit)) << bit).sum();
        TokenMask { slot, words: (0..VOCABULARY.div_ceil(32)).map(word).collect() }
    };
    let record = |id| TokenRecord { bias: if id == 9000 { BANNED } else { 0.0 }, history: 0 };
    let test = draws(VOCABULARY, |x| 3.0 * x, SamplingRule { uses_mask: true, ..rule })?;
    let masks = (0..).zip(allows).map(mask).collect();
    let records = vec![(0..VOCABULARY).map(record).collect(); 4];
    Ok(GraphTest { masks, records, ..test })
}

fn with_draws(mut test: GraphTest, rule: SamplingRule) -> GraphTest {
    for (batch, draws) in &mut test.steps {
        let draw = |row| Draw { slot: batch.sequence_of(row).slot, position: row.index, rule };
        *draws = batch.rows.iter().map(draw).collect();
    }
    GraphTest { tolerance: 0.0, ..test }
}

fn draws(vocabulary: u32, logit: Logit, rule: SamplingRule) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let logits: Vec<_> = (0..vocabulary * LOGIT_ROWS).map(|_| logit(builder.random.normal())).collect();
    let table = builder.values(vocabulary, &logits)?;
    let x = builder.rows_of(table);
    let steps = if vocabulary > 10_000 { 3 } else { 24 };
    Ok(with_draws(builder.build_batched(x, &vec![&[1, 1, 1, 1][..]; steps]), rule))
}

/// Two sequences, each fed its own last token.
fn feedback(rule: SamplingRule) -> Result<GraphTest> {
    const VOCABULARY: u32 = 67;
    let mut builder = TestBuilder::new();
    let x = builder.input(VOCABULARY, -1.0, 1.0)?;
    let mut record = |token: u32| TokenRecord {
        bias: if token.is_multiple_of(5) { BANNED } else { 0.5 * builder.random.normal() },
        history: builder.random.below(2),
    };
    let records = (0..2).map(|_| (0..VOCABULARY).map(&mut record).collect()).collect();
    let mut test = builder.build_batched(x, &[&[1, 1][..]; 60]);
    for (batch, _) in &mut test.steps[1..] {
        for row in &mut batch.rows {
            row.input = Input::Sampled;
        }
    }
    Ok(with_draws(GraphTest { records, ..test }, rule))
}
