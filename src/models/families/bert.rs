//! BERT, RoBERTa and XLM-RoBERTa: encoders with learned positions, and a layer norm after each block.
//!
//! Reference: transformers' `bert` and `xlm-roberta` models. llama.cpp calls the architecture `bert`.

use super::Family;
use crate::error::Result;
use crate::graph::{Unary, ValueId};
use crate::models::blocks::encoder::{self, BIDIRECTIONAL};
use crate::models::blocks::mlp::plain_mlp;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::encoder("bert", &["bert", "camembert", "roberta", "xlm-roberta"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    net.expect_activation(&["gelu"])?;
    let x = encoder::inputs(net, true)?;
    encoder::post_norm_layers(net, x, BIDIRECTIONAL, &|net, layer, x| plain_mlp(net, layer, x, Unary::ExactGelu))
}

fn import(checkpoint: &mut Import) -> Result<()> {
    // RoBERTa's positions start after that of padding.
    let is_bert = checkpoint.config["model_type"] == "bert";
    let first_position = if is_bert { 0 } else { checkpoint.number("pad_token_id", 1.0)? as u32 + 1 };
    let attention = [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "attention.output.LayerNorm",
    ];
    checkpoint.bert_like(first_position, attention)
}
