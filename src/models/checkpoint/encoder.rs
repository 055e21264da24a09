//! The settings and tensors that transformers' encoders name as BERT does.

use super::Import;
use crate::error::{Result, ensure};
use crate::format::Rearrange;
use crate::models::net::MAX_LAYERS;

impl Import<'_> {
    /// Each of the three is a key of the configuration. Returns the number of layers.
    pub fn encoder_sizes(&mut self, [width, layers, heads]: [&str; 3]) -> Result<u32> {
        self.copy_sizes(&[(width, "embedding_length"), (layers, "block_count"), (heads, "attention.head_count")])?;
        self.set("attention.causal", false);
        // llama.cpp opens no BERT without it.
        let segments = self.size("type_vocab_size", Some(2)).unwrap_or(1);
        self.out.metadata.set("tokenizer.ggml.token_type_count", segments);
        let layers = self.size(layers, None)?;
        ensure!(layers <= MAX_LAYERS, Unsupported, "{layers} layers are over the limit of {MAX_LAYERS}");
        Ok(layers)
    }

    /// BERT and its relatives, whose first token has the position `first_position`. `attention` has the names of a
    /// layer's queries, keys, values, output and norm.
    pub fn bert_like(&mut self, first_position: u32, attention: [&str; 5]) -> Result<()> {
        self.allow_only("hidden_act", &["gelu".into()])?;
        self.allow_only("position_embedding_type", &["absolute".into()])?;
        self.allow_only("is_decoder", &[false.into()])?;
        let layers = self.encoder_sizes(["hidden_size", "num_hidden_layers", "num_attention_heads"])?;
        self.set("context_length", self.size("max_position_embeddings", None)?.saturating_sub(first_position));
        self.set("feed_forward_length", self.size("intermediate_size", None)?);
        self.set("attention.layer_norm_epsilon", self.number("layer_norm_eps", 1e-12)?);

        for prefix in ["bert.", "roberta.", "mpnet."] {
            self.strip_prefix(prefix);
        }
        self.rename(|name| name.replace(".gamma", ".weight").replace(".beta", ".bias"));
        // BERT scores through its pooler, and the others have a layer of their own in its place.
        let head = match self.has("classifier.weight") {
            true => [("pooler.dense", "cls"), ("classifier", "cls.output")],
            false => [("classifier.dense", "cls"), ("classifier.out_proj", "cls.output")],
        };
        self.modules(&head)?;
        self.discard_modules(&["pooler.", "cls.", "lm_head.", "embeddings.position_ids", "embeddings.token_type_ids"]);
        self.modules(&[
            ("embeddings.word_embeddings", "token_embd"),
            ("embeddings.token_type_embeddings", "token_types"),
            ("embeddings.LayerNorm", "token_embd_norm"),
        ])?;
        if let Some(positions) = self.take("embeddings.position_embeddings.weight")? {
            self.put("position_embd.weight".into(), positions.pick_rows(first_position..positions.rows()))?;
        }
        let own = attention.into_iter().zip(["attn_q", "attn_k", "attn_v", "attn_output", "attn_output_norm"]);
        let shared =
            [("intermediate.dense", "ffn_up"), ("output.dense", "ffn_down"), ("output.LayerNorm", "layer_output_norm")];
        self.plain_layers("encoder.layer", layers, &Vec::from_iter(own.chain(shared)))
    }

    /// Moves modules that are stored as GGUF has them.
    pub fn modules(&mut self, modules: &[(&str, &str)]) -> Result<()> {
        modules.iter().try_for_each(|(from, to)| self.module(from, to, Rearrange::None))
    }
}
