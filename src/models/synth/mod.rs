//! Seeded random weights in the shapes of real models, for measuring speed without a download.

mod builder;
mod gemma4;
mod projector;

pub use builder::random_matrix;

use crate::error::{Result, ensure, error};
use crate::format::{Container, DType};
use builder::{ModelBuilder, Precision};

#[derive(Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    family: &'static str,
    pub layers: u32,
    width: u32,
    hidden: u32,
    heads: u32,
    kv_heads: u32,
    head_size: u32,
    pub vocabulary: u32,
    /// How many there are and how many a token uses, in a family that has experts. `hidden` is then one's width.
    pub experts: [u32; 2],
    tied: bool,
    /// Q4_K stands for Q4_K_M's mix of types.
    dtype: DType,
}

macro_rules! presets {
    ($($name:literal $family:literal $layers:literal $width:literal $hidden:literal
        [$heads:literal, $kv_heads:literal, $head_size:literal] $vocabulary:literal $tied:literal $dtype:ident;)*) => {
        &[$(Preset {
            name: $name, family: $family, layers: $layers, width: $width, hidden: $hidden, heads: $heads,
            kv_heads: $kv_heads, head_size: $head_size, vocabulary: $vocabulary,
            experts: [128, 8], tied: $tied, dtype: DType::$dtype,
        }),*]
    };
}

// Name, family, layers, width, feed-forward width, [heads, KV heads, head size], vocabulary, tied embeddings, type.
pub const PRESETS: &[Preset] = presets! {
    "smollm2-135m" "llama"      30  576  1536 [ 9, 3,  64]  49152 true  Q8_0;
    "qwen2.5-0.5b" "qwen2"      24  896  4864 [14, 2,  64] 151936 true  Q4_K;
    "qwen3-0.6b"   "qwen3"      28 1024  3072 [16, 8, 128] 151936 true  Q4_K;
    "qwen3.5-0.8b" "qwen35"     24 1024  3584 [ 8, 2, 256] 248320 true  Q4_K;
    "llama-3.2-1b" "llama"      16 2048  8192 [32, 8,  64] 128256 true  Q4_K;
    "qwen3.5-2b"   "qwen35"     24 2048  6144 [ 8, 2, 256] 248320 true  Q4_K;
    "qwen3-vl-2b"  "qwen3vl"    28 2048  6144 [16, 8, 128] 151936 true  Q4_K;
    "gemma4-e2b"   "gemma4"     35 1536  6144 [ 8, 1, 512] 262144 true  Q4_K;
    "qwen3-4b"     "qwen3"      36 2560  9728 [32, 8, 128] 151936 true  Q4_K;
    "qrwkv6-7b"    "rwkv6qwen2" 28 3584 18944 [28, 4, 128] 152064 false Q4_K;
    "llama-3.1-8b" "llama"      32 4096 14336 [32, 8, 128] 128256 false Q4_K;
    "qwen3-30b-a3b" "qwen3moe"  48 2048   768 [32, 4, 128] 151936 false Q4_K;
};

pub fn names() -> String {
    PRESETS.iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ")
}

pub fn preset(name: &str) -> Result<Preset> {
    let found = PRESETS.iter().find(|preset| preset.name == name).copied();
    found.ok_or_else(|| error!(InvalidInput, "there is no preset {name:?} (these exist: {})", names()))
}

impl Preset {
    /// The model without a tokenizer. Its values are made as they are read.
    pub fn container(&self, layers: Option<u32>, dtype: Option<DType>) -> Result<Container> {
        let Self { family, width, hidden, heads, kv_heads, head_size, vocabulary, .. } = *self;
        let layers = layers.unwrap_or(self.layers);
        ensure!((1..=1024).contains(&layers), InvalidInput, "a model has 1 to 1024 layers");
        let mut model = ModelBuilder::new(family, dtype.unwrap_or(self.dtype));
        model.container.metadata.set("general.name", format!("random {}", self.name).as_str());
        for (setting, value) in [
            ("block_count", layers),
            ("context_length", 32_768),
            ("embedding_length", width),
            ("feed_forward_length", hidden),
            ("attention.head_count", if family == "rwkv6qwen2" { 0 } else { heads }),
            ("attention.head_count_kv", kv_heads),
        ] {
            model.set(setting, value);
        }
        model.set("attention.layer_norm_rms_epsilon", 1e-6);
        if family != "rwkv6qwen2" {
            model.set("attention.key_length", head_size);
            model.set("attention.value_length", head_size);
            model.set("rope.freq_base", if family == "qwen35" { 1e7 } else { 1e6 });
        }

        model.matrix(
            "token_embd",
            &[width, vocabulary],
            if self.tied { Precision::Higher } else { Precision::Base },
        )?;
        if !self.tied {
            model.matrix("output", &[width, vocabulary], Precision::Higher)?;
        }
        model.norm("output_norm", width)?;
        if family == "gemma4" {
            self.gemma4_layers(&mut model, layers)?;
            return Ok(model.container);
        }
        if family == "qwen3vl" {
            model.set("rope.dimension_sections", vec![24i64, 20, 20, 0]);
            model.set("n_deepstack_layers", projector::DEEPSTACK.min(layers));
        }
        for layer in 0..layers {
            let precision = Precision::of_layer(layer, layers);
            let name = |part| format!("blk.{layer}.{part}");
            model.norm(&name("attn_norm"), width)?;
            model.norm(&name(if family == "qwen35" { "post_attention_norm" } else { "ffn_norm" }), width)?;
            match family {
                "rwkv6qwen2" => self.time_mix(&mut model, layer)?,
                "qwen35" if layer % 4 != 3 => self.delta_net(&mut model, layer, precision)?,
                _ => self.attention(&mut model, layer, precision)?,
            }
            self.feed_forward(&mut model, layer, precision)?;
        }
        Ok(model.container)
    }

    fn feed_forward(&self, model: &mut ModelBuilder, layer: u32, precision: Precision) -> Result<()> {
        let Self { width, hidden, experts: [count, used], .. } = *self;
        let has_experts = self.family == "qwen3moe";
        if has_experts {
            model.set("expert_count", count);
            model.set("expert_used_count", used);
            model.set("expert_feed_forward_length", hidden);
            model.matrix(&format!("blk.{layer}.ffn_gate_inp"), &[width, count], Precision::Full)?;
        }
        let suffix = if has_experts { "_exps" } else { "" };
        let axes = if has_experts { 3 } else { 2 };
        let parts = [
            ("gate", [width, hidden, count], Precision::Base),
            ("up", [width, hidden, count], Precision::Base),
            ("down", [hidden, width, count], precision),
        ];
        for (part, shape, precision) in parts {
            model.matrix(&format!("blk.{layer}.ffn_{part}{suffix}"), &shape[..axes], precision)?;
        }
        Ok(())
    }

    fn attention(&self, model: &mut ModelBuilder, layer: u32, precision: Precision) -> Result<()> {
        let Self { family, width, heads, kv_heads, head_size, .. } = *self;
        let name = |part: &str| format!("blk.{layer}.attn_{part}");
        let q_width = heads * head_size;
        let kv_width = kv_heads * head_size;
        let gated_width = if family == "qwen35" { 2 * q_width } else { q_width };
        for (part, rows, precision) in
            [("q", gated_width, Precision::Base), ("k", kv_width, Precision::Base), ("v", kv_width, precision)]
        {
            model.matrix(&name(part), &[width, rows], precision)?;
            if family == "qwen2" {
                model.bias(&name(part), rows)?;
            }
        }
        if matches!(family, "qwen3" | "qwen35" | "qwen3moe" | "qwen3vl") {
            model.norm(&name("q_norm"), head_size)?;
            model.norm(&name("k_norm"), head_size)?;
        }
        model.matrix(&name("output"), &[q_width, width], Precision::Base)
    }

    /// With its projections apart, which every version of llama.cpp reads.
    fn delta_net(&self, model: &mut ModelBuilder, layer: u32, precision: Precision) -> Result<()> {
        let width = self.width;
        let heads = 16;
        let size = 128;
        let name = |part: &str| format!("blk.{layer}.{part}");
        let inner = heads * size;
        for (setting, value) in [
            ("full_attention_interval", 4),
            ("rope.dimension_count", 64),
            ("ssm.conv_kernel", 4),
            ("ssm.state_size", size),
            ("ssm.group_count", heads),
            ("ssm.time_step_rank", heads),
            ("ssm.inner_size", inner),
        ] {
            model.set(setting, value);
        }
        model.set("rope.dimension_sections", vec![11, 11, 10, 0]);
        model.matrix(&name("attn_qkv"), &[width, 3 * inner], precision)?;
        model.matrix(&name("attn_gate"), &[width, inner], Precision::Base)?;
        model.matrix(&name("ssm_beta"), &[width, heads], Precision::Base)?;
        model.matrix(&name("ssm_alpha"), &[width, heads], Precision::Base)?;
        model.matrix(&name("ssm_out"), &[inner, width], Precision::Base)?;
        model.values(&name("ssm_conv1d.weight"), &[4, 3 * inner], 0.0, 0.5)?;
        model.values(&name("ssm_a"), &[heads], -1.0, 0.25)?;
        model.values(&name("ssm_dt.bias"), &[heads], -3.0, 1.5)?;
        model.norm(&name("ssm_norm"), size)
    }

    /// The two ranks are the converter's defaults at this width.
    fn time_mix(&self, model: &mut ModelBuilder, layer: u32) -> Result<()> {
        let Self { width, kv_heads, head_size: size, .. } = *self;
        let mix_rank = 32;
        let decay_rank = 64;
        let name = |part: &str| format!("blk.{layer}.time_mix_{part}");
        model.set("wkv.head_size", size);
        model.set("time_mix_extra_dim", mix_rank);
        model.set("time_decay_extra_dim", decay_rank);
        model.set("token_shift_count", 1);
        for (part, rows) in [("receptance", width), ("key", kv_heads * size), ("value", kv_heads * size)] {
            model.matrix(&name(part), &[width, rows], Precision::Base)?;
            model.bias(&name(part), rows)?;
        }
        model.matrix(&name("gate"), &[width, width], Precision::Base)?;
        model.matrix(&name("output"), &[width, width], Precision::Base)?;
        model.matrix(&name("w1"), &[width, 5 * mix_rank], Precision::Full)?;
        model.matrix(&name("w2"), &[mix_rank, width, 5], Precision::Full)?;
        model.matrix(&name("decay_w1"), &[width, decay_rank], Precision::Full)?;
        model.matrix(&name("decay_w2"), &[decay_rank, width], Precision::Full)?;
        model.values(&name("lerp_x.weight"), &[width, 1, 1], 0.5, 0.15)?;
        model.values(&name("lerp_fused.weight"), &[width, 1, 1, 5], 0.5, 0.15)?;
        model.values(&name("decay.weight"), &[width], -2.0, 1.0)
    }
}
