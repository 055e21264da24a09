//! The probes of a recurrence and of a convolution: the model's rule, head size and feeds, on few heads.

use super::builder::{Fill, ProbeBuilder};
use super::probe::WIDTH;
use crate::check::GraphTest;
use crate::error::Result;
use crate::gpu::choice::CHUNKED_FROM;
use crate::graph::fuse::Feed;
use crate::graph::{Recurrence, Rule, Streams, ValueId};

/// These keep the state bounded, whether the model's expression is a bare value or makes the value from its operands.
const LOG_DECAY: Fill = Fill::Normal(-0.5, 0.1);
const RATE: Fill = Fill::Normal(0.5, 0.1);

pub fn recur(
    mut probe: ProbeBuilder,
    feeds: &Streams<Feed>,
    recurrence: &Recurrence,
    step_rows: u32,
) -> Result<GraphTest> {
    let shared = recurrence.shared_heads([&feeds.q, &feeds.k, &feeds.v].map(|feed| feed.width));
    let divides_all = |divisor: &u32| shared.iter().all(|heads| heads.is_multiple_of(*divisor));
    let divisor = (1..=recurrence.heads).rev().find(divides_all).unwrap_or(1);
    let width = recurrence.width() / divisor;
    probe.max_input_width = width.max(feeds.q.width.max(feeds.k.width) / divisor);

    let mut input_of = |feed: &Feed, fill| value_of(&mut probe, feed, feed.width / divisor, fill);
    let [q, k, v] = [&feeds.q, &feeds.k, &feeds.v].map(|feed| input_of(feed, Fill::STANDARD));
    let log_decay = input_of(&feeds.log_decay, LOG_DECAY)?;
    let optional = [(&feeds.rate, RATE), (&feeds.erase, Fill::STANDARD), (&feeds.gate, Fill::STANDARD)];
    let [rate, erase, gate] = optional.map(|(feed, fill)| feed.as_ref().map(|feed| input_of(feed, fill)).transpose());
    let streams = Streams { q: q?, k: k?, v: v?, log_decay, rate: rate?, erase: erase?, gate: gate? };

    let rule = match recurrence.rule {
        Rule::Rwkv7 { bonus: Some(_) } => Rule::Rwkv7 { bonus: Some(probe.builder.vector(width, 0.0)?) },
        Rule::Mamba2 { key_size, .. } => {
            Rule::Mamba2 { key_size, skip: probe.builder.vector(recurrence.heads / divisor, 0.0)? }
        }
        rule => rule,
    };
    let norm = recurrence.norm.map(|norm| probe.norm(norm, 1.0)).transpose()?;
    let own = Recurrence { rule, norm, heads: recurrence.heads / divisor, ..*recurrence };
    let output = probe.builder.graph.recur(streams, own)?;
    let prompt = if step_rows >= CHUNKED_FROM { CHUNKED_FROM + 3 } else { 5 };
    Ok(probe.build(output, &[prompt, 1]))
}

pub fn convolve(mut probe: ProbeBuilder, feed: &Feed) -> Result<GraphTest> {
    let channels = feed.convolved.as_ref().map_or(feed.width, |(_, convolution)| convolution.channels);
    let width = WIDTH * (feed.width / channels);
    probe.max_input_width = width;
    let output = value_of(&mut probe, feed, width, Fill::STANDARD)?;
    Ok(probe.build(output, &[5, 1]))
}

fn value_of(probe: &mut ProbeBuilder, feed: &Feed, width: u32, fill: Fill) -> Result<ValueId> {
    let Some((input, convolution)) = &feed.convolved else { return probe.evaluate(&feed.expr, &[], width, fill) };
    let x = probe.evaluate(input, &[], width / (feed.width / convolution.channels), fill)?;
    let factors = probe.builder.vector(convolution.taps * width, 0.4)?;
    let convolved = probe.builder.graph.convolve(x, factors, convolution.taps)?;
    probe.evaluate(&feed.expr, &[convolved], width, fill)
}
