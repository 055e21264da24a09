//! Cases for attention, with the norms, RoPE and cache writes that fuse into it.

use super::builder::TestBuilder;
use super::rowwise::ROPE_TOLERANCE;
use super::{Case, GraphTest};
use crate::error::Result;
use crate::graph::{Attention, Expr, Growth, KvType, LongRope, NormKind, Pairing, Reach, RelativeBias, Rope};

#[derive(Clone, Copy)]
struct Setup {
    /// Query heads, key heads and their size.
    heads: [u32; 3],
    kv: KvType,
    rope: Option<Pairing>,
    norms: bool,
    reach: Reach,
    cap: Option<f32>,
    /// Scores have a bias for each distance up to this.
    bias_distance: Option<u32>,
    /// Every other sequence is a long one of LongRoPE.
    has_long_rope: bool,
    /// Rows 5 to 39, and 40 to 99, are pictures.
    has_pictures: bool,
    /// Of the queries.
    growth: Option<Growth>,
    /// A second layer reads the cache, for some of the rows.
    shared: bool,
    query_deviation: f32,
    value_deviation: f32,
    steps: &'static [&'static [u32]],
    binding_bytes: u64,
}

const PLAIN: Setup = Setup {
    heads: [9, 3, 64],
    kv: KvType::F32,
    rope: None,
    norms: false,
    reach: Reach::Causal,
    cap: None,
    bias_distance: None,
    has_long_rope: false,
    has_pictures: false,
    growth: None,
    shared: false,
    query_deviation: 2.0,
    value_deviation: 1.0,
    steps: &[&[1], &[3], &[59], &[1], &[1], &[70], &[1]],
    binding_bytes: u64::MAX,
};

pub fn cases() -> Vec<Case> {
    let half = Setup { kv: KvType::F16, ..PLAIN };
    let normed = Setup { rope: Some(Pairing::Halves), norms: true, ..half };
    let short: &[&[u32]] = &[&[1], &[69], &[2]];
    let whole: &[&[u32]] = &[&[200, 1, 17, 64, 0], &[0, 0, 0, 0, 3]];
    let growth = Some(Growth { rate: 0.4, period: 9 });
    let pictures = Setup { has_pictures: true, steps: &[&[103, 3], &[1, 37], &[1, 0]], ..PLAIN };
    let setups = [
        ("both ways within pictures", pictures),
        ("both ways within pictures in a short window", Setup { reach: Reach::Window(7), shared: true, ..pictures }),
        ("a soft cap", Setup { cap: Some(1.5), steps: short, ..PLAIN }),
        ("a soft cap on huge scores", Setup { cap: Some(1.5), query_deviation: 600.0, steps: short, ..PLAIN }),
        ("queries that grow with position", Setup { rope: Some(Pairing::Adjacent), growth, steps: short, ..PLAIN }),
        (
            "LongRoPE for a short sequence and a long one",
            Setup { rope: Some(Pairing::Halves), has_long_rope: true, steps: &[&[9, 70], &[1, 1]], ..PLAIN },
        ),
        ("a short window on both sides", Setup { reach: Reach::Around(3), steps: whole, ..PLAIN }),
        ("a window on both sides over pages", Setup { reach: Reach::Around(70), steps: whole, ..PLAIN }),
        (
            "biases by distance",
            Setup { heads: [3, 3, 64], reach: Reach::Bidirectional, bias_distance: Some(20), steps: whole, ..PLAIN },
        ),
        ("f32 cache across a page's edge", PLAIN),
        ("f16 cache with RoPE", Setup { rope: Some(Pairing::Adjacent), ..half }),
        ("head norms and heads of 128", Setup { heads: [4, 2, 128], rope: Some(Pairing::Halves), norms: true, ..half }),
        (
            "heads of 22 and a group of 7",
            Setup { heads: [7, 1, 22], rope: Some(Pairing::Halves), norms: true, ..PLAIN },
        ),
        ("heads of 80 and a group of 20", Setup { heads: [20, 1, 80], steps: short, ..PLAIN }),
        ("heads of 256", Setup { heads: [2, 2, 256], steps: short, ..half }),
        ("heads of 512", Setup { heads: [2, 1, 512], steps: short, ..PLAIN }),
        ("normed heads of 256 and a group of 8", Setup { heads: [8, 1, 256], steps: short, ..normed }),
        ("normed heads of 128 and a group of 16", Setup { heads: [16, 1, 128], steps: short, ..normed }),
        ("normed heads of 512 and a group of 4", Setup { heads: [4, 1, 512], steps: short, ..normed }),
        ("normed heads of 300 and a group of 3", Setup { heads: [3, 1, 300], steps: short, ..normed }),
        ("six sequences of one row each", Setup { steps: &[&[70, 1, 17, 0, 3, 64], &[1; 6], &[1; 6]], ..half }),
        ("four sequences in a batch", Setup { steps: &[&[130, 1, 17, 0], &[1, 1, 1, 1], &[2, 66, 0, 1]], ..PLAIN }),
        (
            "a pool in shards",
            Setup {
                heads: [3, 3, 64],
                steps: &[&[30, 2], &[32, 0], &[9, 20], &[1, 1]],
                binding_bytes: 200 << 10,
                ..PLAIN
            },
        ),
        (
            "more pages than splits",
            Setup { heads: [16, 16, 4], steps: &[&[512], &[512], &[512], &[512], &[200], &[1]], ..PLAIN },
        ),
        (
            "rows apart that store normed keys in shards",
            Setup {
                heads: [10, 2, 64],
                rope: Some(Pairing::Halves),
                norms: true,
                steps: &[&[14, 2], &[16, 0], &[16, 0], &[16, 0], &[1, 1], &[1, 1], &[1, 1], &[1, 0]],
                binding_bytes: 96 << 10,
                ..half
            },
        ),
        (
            "one row at a time in a window",
            Setup { reach: Reach::Window(70), steps: &[&[190], &[1], &[1], &[1]], ..half },
        ),
        ("a window shorter than a tile", Setup { reach: Reach::Window(5), ..PLAIN }),
        (
            "a window over pages for two sequences",
            Setup { reach: Reach::Window(100), steps: &[&[250, 3], &[1, 1], &[70, 130], &[2, 1]], ..PLAIN },
        ),
        ("a window of one row", Setup { reach: Reach::Window(1), steps: short, ..PLAIN }),
        ("whole sequences", Setup { reach: Reach::Bidirectional, steps: &[&[131, 1, 17, 64]], ..PLAIN }),
        ("a whole sequence of few rows", Setup { reach: Reach::Bidirectional, steps: &[&[3]], ..PLAIN }),
        (
            "a whole sequence longer than a step",
            Setup { heads: [1, 1, 8], reach: Reach::Bidirectional, steps: &[&[700]], ..PLAIN },
        ),
        (
            "a shared window on output rows with normed values",
            Setup {
                heads: [4, 2, 128],
                rope: Some(Pairing::Halves),
                norms: true,
                reach: Reach::Window(24),
                shared: true,
                ..half
            },
        ),
        (
            "a shared pool in shards",
            Setup {
                heads: [3, 3, 64],
                shared: true,
                steps: &[&[30, 2], &[32, 0], &[9, 20], &[1, 1]],
                binding_bytes: 200 << 10,
                ..PLAIN
            },
        ),
        (
            "huge scores and values of 70000",
            Setup { query_deviation: 60.0, value_deviation: 70_000.0, steps: short, ..PLAIN },
        ),
        (
            "a Q8_0 cache with norms and RoPE",
            Setup { kv: KvType::Q8_0, rope: Some(Pairing::Halves), norms: true, ..PLAIN },
        ),
        (
            "a Q8_0 cache with subnormal scales",
            Setup { kv: KvType::Q8_0, value_deviation: 2e-3, steps: short, ..PLAIN },
        ),
        ("a Q8_0 cache saturates", Setup { kv: KvType::Q8_0, value_deviation: 70_000.0, steps: short, ..PLAIN }),
        ("an f16 cache saturates", Setup { value_deviation: 70_000.0, steps: short, ..half }),
    ];
    setups.into_iter().map(|(name, setup)| Case::new("attention", name, move || build(setup))).collect()
}

fn build(setup: Setup) -> Result<GraphTest> {
    let [heads, kv_heads, head_size] = setup.heads;
    let mut builder = TestBuilder::new();
    let mut q = builder.input(heads * head_size, 0.0, setup.query_deviation)?;
    let mut k = builder.input(kv_heads * head_size, 0.0, 1.0)?;
    let mut v = builder.input(kv_heads * head_size, 0.0, setup.value_deviation)?;
    if setup.norms {
        q = builder.norm(q, NormKind::Rms, head_size)?;
        k = builder.norm(k, NormKind::Rms, head_size)?;
    }
    if setup.norms && setup.shared {
        v = builder.norm(v, NormKind::Rms, head_size)?;
    }
    let divisors = setup.has_long_rope.then(|| builder.vector(head_size / 2, 4.0)).transpose()?;
    let long = divisors.map(|divisors| LongRope { short_length: 1, divisors });
    let rope = setup.rope.map(|pairing| Rope { long, ..Rope::new(head_size, head_size, 10_000.0, pairing) });
    let scale = (head_size as f32).powf(-0.5);
    let rotated = |builder: &mut TestBuilder, x| rope.as_ref().map_or(Ok(x), |rope| builder.graph.rope(x, rope));
    let mut attention =
        Attention { cap: setup.cap, sees_whole_pictures: setup.has_pictures, ..Attention::scaled(scale) };
    if let Some(max_distance) = setup.bias_distance {
        attention.bias =
            Some(RelativeBias { table: builder.vector(heads * (2 * max_distance + 1), 0.0)?, max_distance });
    }
    if let Some(rope) = &rope {
        q = builder.graph.rope(q, &Rope { growth: setup.growth, ..rope.clone() })?;
    }
    let heads = [q, rotated(&mut builder, k)?, v];
    let mut y = builder.graph.attention_with(heads, head_size, setup.reach, attention)?;
    if setup.shared {
        y = builder.graph.select_rows(y);
        y = rotated(&mut builder, y)?;
        y = builder.graph.shared_attention(y, head_size, setup.reach, attention)?;
    }
    // The comparison is an absolute one for small results.
    if setup.value_deviation < 1.0 {
        y = builder.graph.map(Expr::from(y) * setup.value_deviation.recip())?;
    }
    let mut test = builder.build_batched(y, setup.steps);
    if setup.shared {
        for (batch, _) in &mut test.steps {
            batch.outputs.retain(|row| row % 3 != 1);
        }
    }
    for row in test.steps.iter_mut().flat_map(|(batch, _)| &mut batch.rows) {
        row.is_long = row.sequence % 2 == 1;
        row.picture_end = match row.index {
            5..40 if setup.has_pictures => 40,
            40..100 if setup.has_pictures => 100,
            _ => 0,
        };
    }
    test.config.kv = setup.kv;
    test.binding_bytes = setup.binding_bytes;
    test.tolerance = tolerance(setup.kv, if setup.rope.is_some() { ROPE_TOLERANCE } else { 1e-8 });
    Ok(test)
}

/// A GPU may round into the cache in either direction.
pub fn tolerance(kv: KvType, in_f32: f64) -> f64 {
    match kv {
        KvType::F32 => in_f32,
        KvType::F16 => 1e-5,
        KvType::Q8_0 => 2e-5,
    }
}
