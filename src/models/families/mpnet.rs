//! MPNet: BERT with a bias on each score, by the bucket of the distance from query to key.
//!
//! Reference: transformers' `mpnet` model. llama.cpp does not have it, so only `weft convert` writes `mpnet` files.

use super::Family;
use crate::error::Result;
use crate::graph::{RelativeBias, Unary, ValueId};
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::encoder::{self, BIDIRECTIONAL};
use crate::models::blocks::mlp::plain_mlp;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::encoder("mpnet", &["mpnet"], build, import);

const BIASES: &str = "attn_rel_b.weight";
/// transformers uses so many, whatever its configuration says.
const BUCKETS: u32 = 32;
const MAX_DISTANCE: i32 = 128;
/// That of padding is 1.
const FIRST_POSITION: u32 = 2;

fn build(net: &mut Net) -> Result<ValueId> {
    let x = encoder::inputs(net, true)?;
    let style = AttentionStyle { bias: Some(biases_by_distance(net)?), ..BIDIRECTIONAL };
    encoder::post_norm_layers(net, x, style, &|net, layer, x| plain_mlp(net, layer, x, Unary::ExactGelu))
}

fn biases_by_distance(net: &mut Net) -> Result<RelativeBias> {
    let heads = net.size("attention.head_count")?;
    let spread = move |buckets: Vec<f32>| {
        let of_head = |head| (-MAX_DISTANCE..=MAX_DISTANCE).map(move |distance| bucket(distance) * heads + head);
        (0..heads).flat_map(of_head).map(|at| buckets[at as usize]).collect()
    };
    let length = u64::from(heads) * (2 * MAX_DISTANCE as u64 + 1);
    let table = net.graph.tensor(BIASES, heads, None)?.pick_rows(0..BUCKETS)?.to_vector(length, spread)?;
    Ok(RelativeBias { table: net.graph.add_weight(BIASES, table), max_distance: MAX_DISTANCE as u32 })
}

/// Half are for keys after the query. The first 8 distances have one each, and from there each doubling takes two.
fn bucket(distance: i32) -> u32 {
    let length = distance.unsigned_abs();
    let within_half = if length < 8 { length } else { (8 + (length * length / 64).ilog2()).min(BUCKETS / 2 - 1) };
    within_half + if distance > 0 { BUCKETS / 2 } else { 0 }
}

fn import(checkpoint: &mut Import) -> Result<()> {
    let attention =
        ["attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o", "attention.LayerNorm"];
    checkpoint.bert_like(FIRST_POSITION, attention)?;
    checkpoint.modules(&[("encoder.relative_attention_bias.weight", BIASES)])
}
