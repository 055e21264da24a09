//! Seeded random weights in the shapes of real models, for measuring speed without a download.

use crate::error::{Result, ensure, error};
use crate::format::{ByteSource, Container, DType, Tensor, quantize};
use crate::platform::BoxFuture;
use crate::random::Random;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    family: &'static str,
    layers: u32,
    width: u32,
    hidden: u32,
    /// Query heads, key heads and their size.
    heads: [u32; 3],
    pub vocabulary: u32,
    tied: bool,
    /// Q4_K stands for Q4_K_M's mix of types.
    dtype: DType,
}

macro_rules! presets {
    ($($name:literal $family:literal $layers:literal $width:literal $hidden:literal $heads:tt $vocabulary:literal $tied:literal $dtype:ident;)*) => {
        &[$(Preset {
            name: $name, family: $family, layers: $layers, width: $width, hidden: $hidden, heads: $heads,
            vocabulary: $vocabulary, tied: $tied, dtype: DType::$dtype,
        }),*]
    };
}

pub const PRESETS: &[Preset] = presets! {
    "smollm2-135m" "llama" 30  576  1536 [ 9, 3,  64]  49152 true  Q8_0;
    "qwen2.5-0.5b" "qwen2" 24  896  4864 [14, 2,  64] 151936 true  Q4_K;
    "qwen3-0.6b"   "qwen3" 28 1024  3072 [16, 8, 128] 151936 true  Q4_K;
    "llama-3.2-1b" "llama" 16 2048  8192 [32, 8,  64] 128256 true  Q4_K;
    "qwen3-4b"     "qwen3" 36 2560  9728 [32, 8, 128] 151936 true  Q4_K;
    "llama-3.1-8b" "llama" 32 4096 14336 [32, 8, 128] 128256 false Q4_K;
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
        let Self { family, width, hidden, heads: [heads, kv_heads, head_size], vocabulary, .. } = *self;
        let (layers, dtype) = (layers.unwrap_or(self.layers), dtype.unwrap_or(self.dtype));
        ensure!((1..=1024).contains(&layers), InvalidInput, "a model has 1 to 1024 layers");
        let mut container = Container::default();
        container.metadata.set("general.architecture", family);
        container.metadata.set("general.name", format!("random {}", self.name).as_str());
        for (setting, value) in [
            ("block_count", layers),
            ("context_length", 32_768),
            ("embedding_length", width),
            ("feed_forward_length", hidden),
            ("attention.head_count", heads),
            ("attention.head_count_kv", kv_heads),
            ("attention.key_length", head_size),
            ("attention.value_length", head_size),
        ] {
            container.metadata.set(format!("{family}.{setting}"), value);
        }
        container.metadata.set(format!("{family}.attention.layer_norm_rms_epsilon"), 1e-6);
        container.metadata.set(format!("{family}.rope.freq_base"), 1e6);

        let (q_width, kv_width) = (heads * head_size, kv_heads * head_size);
        let mut matrices = vec![("token_embd".to_owned(), [width, vocabulary], self.tied)];
        matrices.extend((!self.tied).then(|| ("output".to_owned(), [width, vocabulary], true)));
        let mut vectors = vec![("output_norm.weight".to_owned(), width, 1.0)];
        for layer in 0..layers {
            // Q4_K_M spends more bits on the first and last eighth of the layers, and on every third between.
            let favoured = layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
            let name = |part: &str| format!("blk.{layer}.{part}");
            matrices.extend([
                (name("attn_q"), [width, q_width], false),
                (name("attn_k"), [width, kv_width], false),
                (name("attn_v"), [width, kv_width], favoured),
                (name("attn_output"), [q_width, width], false),
                (name("ffn_gate"), [width, hidden], false),
                (name("ffn_up"), [width, hidden], false),
                (name("ffn_down"), [hidden, width], favoured),
            ]);
            vectors.extend(["attn_norm.weight", "ffn_norm.weight"].map(|part| (name(part), width, 1.0)));
            match family {
                "qwen2" => vectors.extend(
                    [("q", q_width), ("k", kv_width), ("v", kv_width)]
                        .map(|(part, length)| (name(&format!("attn_{part}.bias")), length, 0.0)),
                ),
                "qwen3" => vectors
                    .extend(["attn_q_norm.weight", "attn_k_norm.weight"].map(|part| (name(part), head_size, 1.0))),
                _ => {}
            }
        }
        for (seed, (name, [columns, rows], favoured)) in (0..).zip(matrices) {
            let tensor = random_matrix(type_in_mix(dtype, columns, favoured), columns, rows, seed)?;
            container.tensors.insert(format!("{name}.weight"), tensor);
        }
        let mut random = Random::new(u64::MAX);
        for (name, length, mean) in vectors {
            container
                .tensors
                .insert(name, Tensor::from_values(&[length.into()], &random.normals(length as usize, mean, 0.1))?);
        }
        Ok(container)
    }
}

/// As `llama-quantize` chooses, with its fallbacks for rows that are not whole 256-value blocks.
fn type_in_mix(dtype: DType, columns: u32, favoured: bool) -> DType {
    match (dtype, favoured, columns.is_multiple_of(256)) {
        (DType::Q4_K, true, true) => DType::Q6_K,
        (DType::Q4_K, true, false) => DType::Q8_0,
        (DType::Q4_K, false, false) => DType::Q5_0,
        _ => dtype,
    }
}

/// A matrix whose products with unit-sized inputs are of unit size.
pub fn random_matrix(dtype: DType, columns: u32, rows: u32, seed: u64) -> Result<Tensor> {
    let source = RandomRows { dtype, columns: columns as usize, rows: rows.into(), seed };
    Tensor::new(dtype, &[columns.into(), rows.into()], Arc::new(source), 0)
}

/// Each row has a seed of its own, so any range of rows can be made alone.
struct RandomRows {
    dtype: DType,
    columns: usize,
    rows: u64,
    seed: u64,
}

impl ByteSource for RandomRows {
    fn size(&self) -> u64 {
        self.rows * self.dtype.bytes(self.columns) as u64
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        let (row_bytes, deviation) = (self.dtype.bytes(self.columns), (self.columns as f32).powf(-0.5));
        let mut bytes = Vec::with_capacity(length);
        for row in (offset / row_bytes as u64..).take(length / row_bytes) {
            let mut random = Random::new(self.seed << 32 | row);
            bytes.extend(quantize::random_values(self.dtype, self.columns, deviation, &mut random));
        }
        Box::pin(async { Ok(bytes) })
    }
}
