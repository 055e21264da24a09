//! The settings and tensors that transformers' decoders name as Llama does.

use super::Import;
use crate::error::{Result, ensure};
use crate::format::Rearrange;
use crate::graph::Pairing;
use crate::models::net::MAX_LAYERS;
use serde_json::json;

/// What a family does where its configuration is silent.
#[derive(Clone, Copy)]
pub struct DecoderDefaults {
    /// Of the family's GGUF files.
    pub pairing: Pairing,
    pub head_size: Option<u32>,
    pub epsilon: f64,
    pub rope_base: f64,
    /// The share of a head that rotates, in a family that may rotate less than all.
    pub rotary_factor: Option<f64>,
    pub is_tied: bool,
}

impl DecoderDefaults {
    pub const LLAMA: Self = Self {
        pairing: Pairing::Adjacent,
        head_size: None,
        epsilon: 1e-6,
        rope_base: 10_000.0,
        rotary_factor: None,
        is_tied: false,
    };
}

impl Import<'_> {
    /// Sets the sliding window, if the configuration has one.
    pub fn window(&mut self) -> Result<()> {
        if !self.config["sliding_window"].is_null() {
            self.set("attention.sliding_window", self.size("sliding_window", None)?);
        }
        Ok(())
    }

    /// Llama and its relatives. transformers always rotates split halves; `pairing` is what the GGUF family does.
    pub fn rms_swiglu_decoder(&mut self, pairing: Pairing) -> Result<()> {
        self.allow_only("use_sliding_window", &[json!(false)])?;
        self.llama_like(DecoderDefaults { pairing, ..DecoderDefaults::LLAMA })
    }

    /// The same with a family's own defaults, and whatever window it has.
    pub fn llama_like(&mut self, defaults: DecoderDefaults) -> Result<()> {
        self.allow_only("hidden_act", &[json!("silu"), json!("swish")])?;
        let head_size = self.decoder_sizes(defaults.head_size)?;
        self.set("feed_forward_length", self.size("intermediate_size", None)?);
        self.set("attention.layer_norm_rms_epsilon", self.number("rms_norm_eps", defaults.epsilon)?);
        self.rope(head_size, defaults.rope_base, defaults.rotary_factor)?;
        self.strip_prefix("model.");
        self.embeddings("embed_tokens", defaults.is_tied)?;
        let rotated = match defaults.pairing {
            Pairing::Adjacent => Rearrange::InterleaveHalves(head_size),
            Pairing::Halves => Rearrange::None,
        };
        self.swiglu_layers(self.size("num_hidden_layers", None)?, "ffn_norm", rotated)
    }

    /// [`Self::decoder_sizes`], for a family with SwiGLU and no sliding window.
    pub fn decoder_settings(&mut self, default_head_size: Option<u32>) -> Result<u32> {
        self.allow_only("hidden_act", &[json!("silu"), json!("swish")])?;
        self.allow_only("use_sliding_window", &[json!(false)])?;
        self.decoder_sizes(default_head_size)
    }

    /// The sizes that transformers' decoders name alike. Returns the size of an attention head.
    pub fn decoder_sizes(&mut self, default_head_size: Option<u32>) -> Result<u32> {
        let width = self.size("hidden_size", None)?;
        let heads = self.size("num_attention_heads", None)?;
        let head_size = self.size("head_dim", default_head_size.or(Some(width / heads)))?;
        ensure!(head_size <= 1 << 16, InvalidModel, "config.json: head_dim {head_size} makes no sense");
        let layers = self.size("num_hidden_layers", None)?;
        ensure!(layers <= MAX_LAYERS, Unsupported, "{layers} layers are over the limit of {MAX_LAYERS}");
        self.set("embedding_length", width);
        self.set("block_count", layers);
        self.set("context_length", self.size("max_position_embeddings", None)?);
        self.set("vocab_size", self.size("vocab_size", None)?);
        self.set("attention.head_count", heads);
        self.set("attention.head_count_kv", self.size("num_key_value_heads", Some(heads))?);
        self.set("attention.key_length", head_size);
        self.set("attention.value_length", head_size);
        Ok(head_size)
    }

    /// Moves the tensors that Llama has, but for the embeddings. `rotated` applies to queries and keys.
    pub fn swiglu_layers(&mut self, layers: u32, feed_forward_norm: &str, rotated: Rearrange) -> Result<()> {
        self.module("norm", "output_norm", Rearrange::None)?;
        self.layers(
            "layers",
            layers,
            &[
                ("input_layernorm", "attn_norm", Rearrange::None),
                ("self_attn.q_proj", "attn_q", rotated),
                ("self_attn.k_proj", "attn_k", rotated),
                ("self_attn.v_proj", "attn_v", Rearrange::None),
                ("self_attn.q_norm", "attn_q_norm", Rearrange::None),
                ("self_attn.k_norm", "attn_k_norm", Rearrange::None),
                ("self_attn.o_proj", "attn_output", Rearrange::None),
                ("post_attention_layernorm", feed_forward_norm, Rearrange::None),
                ("mlp.gate_proj", "ffn_gate", Rearrange::None),
                ("mlp.up_proj", "ffn_up", Rearrange::None),
                ("mlp.down_proj", "ffn_down", Rearrange::None),
            ],
        )?;
        self.discard(&["rotary_emb.inv_freq"]);
        Ok(())
    }
}
