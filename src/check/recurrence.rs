//! Cases for the recurrences alone, against f64, and for convolutions and whatever fuses with them.

use super::builder::TestBuilder;
use super::{Case, GraphTest, exact};
use crate::error::Result;
use crate::graph::{Expr, HeadOrder, Norm, NormKind, Recurrence, Rule, Streams, Unary, ValueId, WeightId};
use crate::random::Random;

const DELTA: Rule = Rule::Delta { epsilon: 1e-6 };
const LINEAR: Rule = Rule::Linear { balanced: false };
const RWKV7: Rule = Rule::Rwkv7 { bonus: None };
/// A case gives it its own `skip`.
const fn mamba2(key_size: u32) -> Rule {
    Rule::Mamba2 { key_size, skip: WeightId(0) }
}
/// Different inputs that a case goes through. It is prime, so that chunks differ.
const TOKENS: usize = 251;
const TOLERANCE: f64 = 1e-7;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Sequential,
    Chunked,
    /// As a model's steps choose, so one sequence goes through both.
    Either,
}

#[derive(Clone, Copy, PartialEq)]
enum Data {
    Ordinary,
    Decay(f32),
    /// Rows that erase everything, among rows that hardly decay.
    MixedDecay,
    IdenticalKeys,
    RatesOfZeroAndOne,
    ZeroKeys,
}

#[derive(Clone, Copy)]
pub struct Setup {
    rule: Rule,
    /// Heads of queries, keys and values, and their size.
    heads: [u32; 4],
    order: HeadOrder,
    channel_decay: bool,
    data: Data,
}

type TokenInputs = Streams<Vec<f32>>;
type Steps = &'static [&'static [u32]];

impl Setup {
    fn new(rule: Rule, heads: u32, size: u32) -> Self {
        let channel_decay = !matches!(rule, Rule::Delta { .. } | Rule::Mamba2 { .. });
        Self { rule, heads: [heads, heads, heads, size], order: HeadOrder::Tiled, channel_decay, data: Data::Ordinary }
    }

    /// The rules that have both forms, at the size of Qwen3.5's layers.
    pub fn benchmarked() -> [(&'static str, Self); 2] {
        [("gated_delta", Self::new(DELTA, 16, 128)), ("gated_linear", Self::new(LINEAR, 16, 128))]
    }
}

pub fn cases() -> Vec<Case> {
    let per_channel = Setup { channel_decay: true, ..Setup::new(DELTA, 2, 64) };
    let mut cases = Vec::new();
    for (op, kind, base, form) in [
        ("gated_delta", "step", Setup::new(DELTA, 2, 128), Form::Sequential),
        ("gated_delta", "chunked", Setup::new(DELTA, 2, 128), Form::Chunked),
        ("gated_delta", "per-channel gates", per_channel, Form::Sequential),
        ("gated_linear", "step", Setup::new(LINEAR, 2, 128), Form::Sequential),
        ("gated_linear", "chunked", Setup::new(LINEAR, 2, 128), Form::Chunked),
        ("mamba2", "step", Setup::new(mamba2(128), 2, 64), Form::Sequential),
        ("mamba2", "chunked", Setup::new(mamba2(128), 2, 64), Form::Chunked),
        ("rwkv7", "step", Setup::new(RWKV7, 2, 64), Form::Sequential),
    ] {
        for (name, setup, steps) in variations(base) {
            cases.push(Case::new(op, format!("{kind}: {name}"), move || against_f64(setup, form, steps)));
        }
        if form == Form::Chunked {
            let steps: Steps = &[&[1], &[70], &[3], &[33], &[16], &[64], &[1], &[112]];
            cases.push(Case::new(op, "both forms in one sequence", move || against_f64(base, Form::Either, steps)));
        }
    }
    cases.push(Case::new("gated_delta", "fused with convolutions and gates", || fused(DELTA, NormKind::Rms)));
    cases.push(Case::new("gated_linear", "fused with convolutions and gates", || fused(LINEAR, NormKind::Layer)));
    cases.push(Case::new("mamba2", "fused with convolutions and gates", || fused(mamba2(48), NormKind::Rms)));
    cases.push(Case::new("rwkv7", "fused with its norm and bonus", || fused(RWKV7, NormKind::Layer)));
    cases.push(Case::new("convolve", "4 taps between two gates", || convolution(4, 1)));
    cases.push(Case::new("convolve", "2 taps with six results a channel", || convolution(2, 6)));
    cases
}

fn variations(base: Setup) -> Vec<(String, Setup, Steps)> {
    const LONG: Steps = &[&[512], &[488]];
    const SHORT: Steps = &[&[65], &[2]];
    let with = |data| Setup { data, ..base };
    let mut all: Vec<(String, _, Steps)> = vec![
        ("1 token".into(), base, &[&[1]]),
        ("2 tokens".into(), base, &[&[2]]),
        ("63 tokens".into(), base, &[&[63]]),
        ("64 tokens".into(), base, &[&[64]]),
        ("65 tokens".into(), base, &[&[65]]),
        ("129 tokens".into(), base, &[&[129]]),
        ("1000 tokens".into(), base, LONG),
        ("four sequences".into(), base, &[&[129, 1, 64, 2], &[0, 63, 1, 65], &[1, 1, 1, 1]]),
        ("decay of -100 a step".into(), with(Data::Decay(-100.0)), &[&[129]]),
        ("almost no decay".into(), with(Data::Decay(-1e-6)), LONG),
        ("fast and slow decay mixed".into(), with(Data::MixedDecay), &[&[129]]),
        ("identical keys".into(), with(Data::IdenticalKeys), LONG),
        ("all-zero keys".into(), with(Data::ZeroKeys), SHORT),
    ];
    let size = base.heads[3];
    if base.rule == LINEAR {
        let shared = Setup { heads: [6, 2, 2, size], order: HeadOrder::Grouped, ..base };
        all.push(("shared balanced keys".into(), Setup { rule: Rule::Linear { balanced: true }, ..shared }, SHORT));
    } else {
        all.push(("rates of 0 and 1".into(), with(Data::RatesOfZeroAndOne), &[&[129]]));
    }
    if let Rule::Mamba2 { .. } = base.rule {
        for (key_size, size) in [(128, 32), (16, 64), (20, 12), (128, 8), (100, 80), (32, 128)] {
            let setup = Setup { rule: mamba2(key_size), heads: [2, 2, 6, size], order: HeadOrder::Grouped, ..base };
            all.push((format!("2 groups of {key_size} over 6 heads of {size}"), setup, SHORT));
        }
        return all;
    }
    if base.rule == DELTA {
        for (name, order) in [("tiled", HeadOrder::Tiled), ("grouped", HeadOrder::Grouped)] {
            all.push((format!("2 key heads {name} over 6"), Setup { heads: [2, 2, 6, size], order, ..base }, SHORT));
        }
        all.push(("4 key heads over 2".into(), Setup { heads: [4, 4, 2, size], ..base }, SHORT));
    }
    let sizes: &[u32] = if base.channel_decay { &[20, 64, 128] } else { &[16, 20, 32, 64, 96] };
    for &other in sizes.iter().filter(|&&other| other != size) {
        all.push((format!("heads of {other}"), Setup { heads: [3, 3, 3, other], ..base }, SHORT));
    }
    all
}

fn token_inputs(setup: &Setup, recurrence: &Recurrence, token: usize) -> TokenInputs {
    let mut random = Random::new(token as u64);
    let [q_heads, k_heads, v_heads, size] = setup.heads;
    let key = |random: &mut Random, width: u32| match setup.data {
        Data::IdenticalKeys => Random::new(1 << 20).normals(width as usize, 0.0, 1.0),
        Data::ZeroKeys if token.is_multiple_of(3) => vec![0.0; width as usize],
        _ => random.normals(width as usize, 0.0, 1.0),
    };
    let k = key(&mut random, k_heads * recurrence.key_size());
    let erase = key(&mut random, recurrence.width());
    let q = random.normals((q_heads * recurrence.key_size()) as usize, 0.0, 1.0);
    let v = random.normals((v_heads * size) as usize, 0.0, 1.0);
    let decay_width = if setup.channel_decay { recurrence.width() } else { recurrence.heads };
    let log_decay = (0..decay_width).map(|_| match setup.data {
        Data::Decay(log_decay) => log_decay,
        Data::MixedDecay => [-3000.0, -1e-3, -1e-5, -0.01, 0.0][random.below(5) as usize],
        Data::IdenticalKeys => -1e-6,
        _ => -(1.5 * random.normal() - 3.0).exp(),
    });
    let mut streams = Streams::new(q, k, v, log_decay.collect());
    let rate_width = if setup.rule == RWKV7 { recurrence.width() } else { recurrence.heads };
    let rates = (0..rate_width).map(|_| match setup.data {
        Data::RatesOfZeroAndOne => [0, 1, token % 2, 0][token / 40 % 4] as f32,
        Data::IdenticalKeys => 1.0,
        _ => random.below(1000) as f32 / 1000.0,
    });
    streams.rate = (!matches!(setup.rule, Rule::Linear { .. })).then(|| rates.collect());
    streams.erase = (setup.rule == RWKV7).then_some(erase);
    streams
}

/// The recurrence alone, and its inputs for each token.
pub fn recurrence_only(
    setup: Setup,
    form: Form,
    steps: &[&[u32]],
) -> Result<(GraphTest, Recurrence, Vec<TokenInputs>)> {
    let Setup { rule, order, heads: [q, k, v, head_size], .. } = setup;
    let mut builder = TestBuilder::new();
    let scale = (head_size as f32).powf(-0.5);
    let heads = q.max(k).max(v);
    let rule = with_skip(&mut builder, rule, heads)?;
    let recurrence = Recurrence { rule, heads, head_size, order, scale, norm: None };
    let table: Vec<_> = (0..TOKENS).map(|token| token_inputs(&setup, &recurrence, token)).collect();
    let values: Vec<f32> = table.iter().flat_map(Streams::iter).flatten().copied().collect();
    let weight = builder.values((values.len() / TOKENS) as u32, &values)?;
    let all = builder.rows_of(weight);
    let mut end = 0;
    let streams = table[0].clone().map(|values| {
        end += values.len() as u32;
        builder.graph.slice(all, end - values.len() as u32, values.len() as u32)
    });
    let Streams { q, k, v, log_decay, rate, erase, .. } = streams;
    let streams =
        Streams { rate: rate.transpose()?, erase: erase.transpose()?, ..Streams::new(q?, k?, v?, log_decay?) };
    let y = builder.graph.recur(streams, recurrence)?;
    let mut test = GraphTest { tolerance: TOLERANCE, ..builder.build_batched(y, steps) };
    match form {
        Form::Sequential => test.chunked_from = u32::MAX,
        Form::Chunked => test.chunked_from = 1,
        Form::Either => {}
    }
    Ok((test, recurrence, table))
}

fn with_skip(builder: &mut TestBuilder, rule: Rule, heads: u32) -> Result<Rule> {
    let Rule::Mamba2 { key_size, .. } = rule else { return Ok(rule) };
    let skip = builder.values(heads, &Vec::from_iter((0..heads as usize).map(exact::skip_of)))?;
    Ok(Rule::Mamba2 { key_size, skip })
}

fn against_f64(setup: Setup, form: Form, steps: Steps) -> Result<GraphTest> {
    let (test, recurrence, table) = recurrence_only(setup, form, steps)?;
    let batches: Vec<_> = test.steps.iter().map(|(batch, _)| batch).collect();
    Ok(GraphTest { exact: Some(exact::results(&recurrence, &table, &batches)), ..test })
}

/// Steps shorter than a history, in both forms, of sequences that join late or sit a step out.
const MIXED_STEPS: Steps = &[&[1, 0, 2], &[1, 70, 0], &[40, 1, 2], &[1, 1, 1], &[2, 9, 3]];

fn convolved(builder: &mut TestBuilder, x: ValueId, taps: u32, results: u32) -> Result<ValueId> {
    let factors = builder.random.normals((taps * results * builder.graph.width(x)) as usize, 0.0, 0.6);
    let weight = builder.values(factors.len() as u32, &factors)?;
    builder.graph.convolve(x, weight, taps)
}

/// Every input has a buffer of its own, which is more than a kernel can bind.
fn fused(rule: Rule, kind: NormKind) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let heads = 6;
    let head_size = 32;
    let width = heads * head_size;
    let key_heads = if rule == RWKV7 { heads } else { 2 };
    let rule = with_skip(&mut builder, rule, heads)?;
    let own_key_size = if let Rule::Mamba2 { key_size, .. } = rule { Some(key_size) } else { None };
    let key_width = key_heads * own_key_size.unwrap_or(head_size);
    let mut input = |width, taps, function, factor| {
        let mut x = builder.input(width, 0.0, 1.5)?;
        if taps > 0 {
            x = convolved(&mut builder, x, taps, 1)?;
        }
        builder.graph.map(Expr::from(x).then(function) * Expr::Constant(factor))
    };
    let gates = if rule == DELTA || own_key_size.is_some() { heads } else { width };
    let streams = Streams {
        q: input(key_width, 4, Unary::Silu, 1.0)?,
        k: input(key_width, 3, Unary::Silu, 1.0)?,
        v: input(width, 4, Unary::Silu, 1.0)?,
        log_decay: input(gates, 0, Unary::Softplus, -0.1)?,
        rate: (rule != LINEAR).then(|| input(gates, 0, Unary::Sigmoid, 1.0)).transpose()?,
        erase: (rule == RWKV7).then(|| input(width, 0, Unary::Tanh, 1.0)).transpose()?,
        gate: Some(input(width, 0, Unary::Silu, 1.0)?),
    };
    let length = if kind == NormKind::Layer { width } else { head_size };
    let weight = builder.vector(length, 1.0)?;
    let bias = (kind == NormKind::Layer).then(|| builder.vector(length, 0.0));
    let norm = Some(Norm { kind, size: head_size, epsilon: 1e-4, weight, bias: bias.transpose()? });
    let norm = norm.filter(|_| own_key_size.is_none());
    let rule = if rule == RWKV7 { Rule::Rwkv7 { bonus: Some(builder.vector(width, 0.0)?) } } else { rule };
    let order = if rule == DELTA { HeadOrder::Tiled } else { HeadOrder::Grouped };
    let y = builder.graph.recur(streams, Recurrence { rule, heads, head_size, order, scale: 0.2, norm })?;
    Ok(builder.build_batched(y, MIXED_STEPS))
}

fn convolution(taps: u32, results: u32) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(70, 0.0, 1.0)?;
    let before = builder.input(70, 0.0, 1.0)?;
    let after = builder.input(70 * results, 0.0, 1.0)?;
    let gated = builder.graph.map(Expr::from(x) * before)?;
    let mixed = convolved(&mut builder, gated, taps, results)?;
    let y = builder.graph.map(Expr::from(mixed) * after - after)?;
    Ok(builder.build_batched(y, MIXED_STEPS))
}
