//! Renders the templates of `wgsl/` into WGSL.

#[cfg(target_arch = "wasm32")]
use super::minify::minified as template;
use crate::error::{Result, error};
use crate::format::DType;
use crate::format::codebooks::Codebook;
use crate::jinja::{Dialect, Program, Variable};
use serde_json::{Value as Json, json};
use std::sync::LazyLock;

/// A grid wider than this continues in its third dimension.
pub const GRID_FOLD: u32 = 1 << 15;

/// Natively the templates keep their layout, since `weft inspect --shaders` shows it.
#[cfg(not(target_arch = "wasm32"))]
macro_rules! template {
    ($source:expr) => {
        $source
    };
}

macro_rules! files {
    ($($name:literal)*) => {
        &[$((concat!($name, ".wgsl"), template!(include_str!(concat!("../../wgsl/", $name, ".wgsl"))))),*]
    };
}

/// The path and text of each template. Those in a `lib` folder are only included, and each of the others is a kernel.
pub const FILES: &[(&str, &str)] = files! {
    "attention/attention" "attention/attention_merge" "attention/attention_stage" "attention/lib/heads"
    "attention/lib/self_staging" "attention/lib/shares" "attention/lib/splits" "attention/lib/tile"
    "device/copy" "device/measure"
    "experts/group_rows" "experts/route"
    "projection/matmul" "projection/matmul_cooperative" "projection/matmul_int8" "projection/matvec"
    "projection/matvec_rows" "projection/narrow" "projection/quantize" "projection/lib/dtypes" "projection/lib/matmul"
    "projection/lib/projection" "projection/lib/register_tile" "projection/lib/rounded"
    "projection/lib/rounding" "projection/lib/staged_row"
    "recurrence/chunk_delta" "recurrence/chunk_finish" "recurrence/chunk_linear" "recurrence/chunk_mamba2"
    "recurrence/chunk_scan" "recurrence/lib/chunk_decays"
    "recurrence/chunk_stage" "recurrence/convolve" "recurrence/recurrence" "recurrence/lib/chunk_tiles"
    "recurrence/lib/chunks" "recurrence/lib/feeds" "recurrence/lib/head_norm" "recurrence/lib/recurrence"
    "rowwise/gather" "rowwise/hash" "rowwise/map" "rowwise/norm" "rowwise/raw" "rowwise/rope" "rowwise/select_rows"
    "rowwise/sinkhorn" "rowwise/lib/tokens"
    "sampling/sample_pick" "sampling/sample_score" "sampling/lib/candidates" "sampling/lib/sampling"
    "sparse/compact" "sparse/index_scores" "sparse/index_top" "sparse/summarize"
    "lib/batch" "lib/cache" "lib/codebooks" "lib/codes" "lib/constants" "lib/formula" "lib/halves" "lib/mask" "lib/math"
    "lib/reduce" "lib/rope" "lib/weights"
    "lib/blocks/bf16" "lib/blocks/f16" "lib/blocks/f32" "lib/blocks/f8_e4m3" "lib/blocks/iq1_m" "lib/blocks/iq1_s"
    "lib/blocks/iq2_s" "lib/blocks/iq2_xs" "lib/blocks/iq2_xxs" "lib/blocks/iq3_s" "lib/blocks/iq3_xxs"
    "lib/blocks/iq4_nl" "lib/blocks/iq4_xs" "lib/blocks/mxfp4" "lib/blocks/nvfp4" "lib/blocks/q1_0" "lib/blocks/q2_0"
    "lib/blocks/q2_k" "lib/blocks/q3_k" "lib/blocks/q4_0" "lib/blocks/q4_1" "lib/blocks/q4_k" "lib/blocks/q5_0"
    "lib/blocks/q5_1" "lib/blocks/q5_k" "lib/blocks/q6_k" "lib/blocks/q8_0" "lib/blocks/tq1_0" "lib/blocks/tq2_0"
};

static TEMPLATES: LazyLock<Result<Program>> = LazyLock::new(|| Program::new(Dialect::Code, FILES));

/// The variables that every kernel has.
static GLOBALS: LazyLock<Json> = LazyLock::new(|| {
    let start = |book: Codebook| (format!("{book:?}").to_uppercase(), Json::from(book.start() / 16));
    let with_codebook = DType::ALL.into_iter().filter(|dtype| Codebook::of(*dtype).is_some());
    json!({
        "grid_fold": GRID_FOLD,
        "codebooks": Json::from_iter(Codebook::ALL.map(start)),
        "codebook_types": Json::from_iter(with_codebook.map(decoder_name)),
        "float_types": Json::from_iter(DType::ALL.into_iter().filter(|dtype| dtype.block_values() == 1).map(decoder_name)),
    })
});

/// What `wgsl/lib/blocks/` calls a type.
pub fn decoder_name(dtype: DType) -> String {
    dtype.to_string().to_lowercase()
}

/// The kernel that a path of [`FILES`] defines, if any. Its name leaves out the folder.
pub fn kernel_name(path: &str) -> Option<&str> {
    let (folder, file) = path.split_once('/')?;
    let is_include = folder == "lib" || file.starts_with("lib/");
    if is_include { None } else { file.strip_suffix(".wgsl") }
}

fn file_index(kernel: &str) -> usize {
    FILES.iter().position(|(path, _)| kernel_name(path) == Some(kernel)).expect("every kernel has a file")
}

/// Some of the kernels, as a bit for each index in [`FILES`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelSet(u128);

const _: () = assert!(FILES.len() <= u128::BITS as usize);

impl KernelSet {
    pub const EMPTY: Self = Self(0);

    pub fn with(self, kernel: &str) -> Self {
        Self(self.0 | 1 << file_index(kernel))
    }

    pub fn contains(self, kernel: &str) -> bool {
        self != Self::EMPTY && self.with(kernel) == self
    }
}

/// One variant of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub kernel: &'static str,
    /// The template's variables.
    pub settings: Json,
}

impl Shader {
    /// Whether it uses an optional feature, or rounds its operands. Each such variant has a portable one.
    pub fn is_fast(&self) -> bool {
        self.settings["shuffle"].as_u64() > Some(1)
            || self.settings["rounding"].as_str().is_some_and(|to| !to.is_empty())
    }

    /// Browsers require `enable subgroups;` and naga rejects it.
    pub fn source(&self, for_browser: bool) -> Result<String> {
        let fields = [&*GLOBALS, &self.settings].into_iter().filter_map(Json::as_object).flatten();
        let variables = Vec::from_iter(fields.map(|(name, value)| Variable::plain((name, value))));
        let templates = TEMPLATES.as_ref().map_err(Clone::clone);
        let (path, _) = FILES[file_index(self.kernel)];
        let rendered = templates.and_then(|all| all.render(path, &variables));
        let source = rendered.map_err(|cause| error!(Device, "a kernel does not render: {cause}"))?.as_str().to_owned();
        Ok(if for_browser && ["subgroupShuffle", "subgroupBallot"].iter().any(|call| source.contains(call)) {
            format!("enable subgroups;\n{source}")
        } else {
            source
        })
    }
}
