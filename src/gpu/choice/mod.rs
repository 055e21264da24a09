//! Every rule that picks a kernel or a tile: pure functions of shapes and of what the device can do.
//!
//! The rules are written for hardware GPUs. None of them knows whether the adapter is a software one.

mod projection;

pub use projection::{ProjectionKernel, ProjectionShape, Rounding, can_stage_row, projection};

use super::shader::KernelSet;
use super::tuning::Tuning;
use crate::graph::{Cache, KvType, PAGE_ROWS, Recurrence, Rule};

/// Rows of one sequence that prompt attention takes together.
pub const RUN_ROWS: u32 = 16;
/// Rows of one sequence that a chunked recurrence takes together. The work within a chunk grows with its length.
pub const CHUNK_ROWS: u32 = 32;
/// Plans for this many rows or more take the chunked form of a recurrence.
pub const CHUNKED_FROM: u32 = 64;
/// Up to this many rows, each gets workgroups of its own to attend, and to use its experts.
pub const FEW_ROWS: u32 = 4;
/// Workgroups that keep a large chip busy.
const FULL_GRID: u32 = 128;
/// Threads that hide a large chip's memory latency.
const FULL_THREADS: u32 = 32_768;
const MAX_SPLITS: u32 = 128;
/// The pages of 2,048 keys, which is what released models select.
pub const MAX_MASKED_SPLITS: u32 = 32;
/// Below this many keys, listing those of a mask saves less than its dispatch costs.
const SPARSE_FROM: u32 = 4096;

/// How the GPU attends where an indexer has chosen the keys. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttentionPath {
    /// Sparse from 4,096 keys on, if that is at least twice as many as are chosen.
    #[default]
    Auto,
    /// It goes through all the keys, and tests each against the mask.
    Dense,
    /// It lists the chosen keys first, and goes through those.
    Sparse,
}

impl AttentionPath {
    pub(crate) const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("dense", Self::Dense), ("sparse", Self::Sparse)];
}

/// The number of keys from which a mask of up to `bound` keys a row is made into lists.
pub fn sparse_from(path: AttentionPath, bound: u32) -> u32 {
    match path {
        AttentionPath::Auto => SPARSE_FROM.max(bound.saturating_mul(2)),
        AttentionPath::Dense => u32::MAX,
        AttentionPath::Sparse => 0,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capabilities {
    /// The largest storage binding.
    pub binding_bytes: u64,
    /// The narrowest subgroup that the device may use, or 1 without subgroups.
    pub subgroup_width: u32,
    pub matrices: Option<Matrices>,
    /// Whether its WGSL has `dot4I8Packed`.
    pub has_packed_dot: bool,
    pub tuning: Tuning,
    /// Whether packing or unpacking an f16 turns subnormal numbers into zeros, as WGSL allows.
    pub flushes_subnormals: bool,
    /// The kernels whose fast variants compute wrongly on this device.
    pub portable: KernelSet,
}

/// Square cooperative matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrices {
    pub size: u32,
    /// The widest subgroup that may hold one.
    pub lanes: u32,
}

impl Capabilities {
    /// WebGPU's default limits, with no optional feature.
    pub const BASELINE: Self = Self {
        binding_bytes: 128 << 20,
        subgroup_width: 1,
        matrices: None,
        has_packed_dot: false,
        tuning: Tuning::DEFAULT,
        flushes_subnormals: false,
        portable: KernelSet::EMPTY,
    };

    /// How many neighbouring threads of a workgroup combine by shuffles.
    pub fn shuffle(&self, kernel: &str, threads: u32) -> u32 {
        if self.portable.contains(kernel) { 1 } else { self.subgroup_width.min(threads) }
    }

    /// Whether a step of so many rows rounds activations to 8 bits when it may.
    pub fn uses_int8(&self, rows: u32) -> bool {
        self.tuning.int8 == 1 && self.has_packed_dot && !self.portable.contains("matmul_int8") && rows > FEW_ROWS
    }

    /// The same, without the fast variants of these kernels.
    pub fn with_portable(self, kernels: &[&str]) -> Self {
        Self { portable: kernels.iter().fold(self.portable, |set, kernel| set.with(kernel)), ..self }
    }
}

/// The plan that serves this many rows.
pub fn row_bucket(rows: u32) -> u32 {
    match rows {
        0 | 1 => 1,
        2..=FEW_ROWS => FEW_ROWS,
        _ => rows.next_power_of_two().max(RUN_ROWS),
    }
}

pub fn norm_threads(size: u32) -> u32 {
    (size / 8).next_power_of_two().clamp(32, 256)
}

/// The queries that a workgroup of attention takes, and how its threads share them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttentionTile {
    /// The rows among whose queries it has its own.
    pub run_rows: u32,
    /// Each team of threads has `vectors` of four queries.
    pub teams: u32,
    pub vectors: u32,
    /// A team has 64 threads for each part of a key's channels.
    pub parts: u32,
    /// Workgroups across the queries of one run.
    pub groups: u32,
    /// The most workgroups that share out one row's keys.
    pub max_splits: u32,
}

impl AttentionTile {
    pub fn threads(&self) -> u32 {
        self.teams * self.parts * PAGE_ROWS
    }

    /// The loads of keys or values that a thread has in flight. They get a quarter of its registers, or less.
    pub fn loads(&self, kv: KvType) -> u32 {
        (if kv == KvType::F32 { 8 } else { 16 }) / (self.vectors * self.vectors)
    }
}

/// `shares_keys` says whether neighbouring rows read the same keys. `pages` of keys are the most that a row reads.
pub fn attention(rows: u32, shares_keys: bool, heads: u32, cache: &Cache, pages: u32) -> AttentionTile {
    let run_rows = if rows > FEW_ROWS && shares_keys { RUN_ROWS } else { 1 };
    let sharing = run_rows * heads / cache.heads;
    // Staged queries get half of the 16 KiB of workgroup memory, but for the largest heads. That much needs 128 threads
    // to keep half of a chip's waves busy.
    let fitting = (2048 / cache.key_size.next_power_of_two()).clamp(4, 16);
    let queries = sharing.next_power_of_two().clamp(4, fitting);
    let teams = if queries > 4 { 2 } else { 1 };
    let parts = if cache.key_size > 256 { 2 } else { 1 };
    let groups = cache.heads * sharing.div_ceil(queries);
    let threads = teams * parts * PAGE_ROWS * groups * rows.div_ceil(run_rows);
    let max_splits = (FULL_THREADS / threads).clamp(1, MAX_SPLITS.min(pages));
    AttentionTile { run_rows, teams, vectors: queries / teams / 4, parts, groups, max_splits }
}

/// The workgroups that share out a head's value channels, a row at a time. A model has too few large heads to fill a
/// chip, and their matrices do not fit the registers of one workgroup. RWKV-7 adds a term after its norm, in the kernel.
pub fn recurrence_slabs(recurrence: &Recurrence) -> u32 {
    let is_large = recurrence.head_size.max(recurrence.key_size()) > 64 && recurrence.head_size.is_multiple_of(32);
    if is_large && !matches!(recurrence.rule, Rule::Rwkv7 { .. }) { recurrence.head_size / 32 } else { 1 }
}

/// How many key channels a thread of the sequential kernel has, for each of its four value channels.
pub fn recurrence_depth(recurrence: &Recurrence) -> u32 {
    let slabs = recurrence_slabs(recurrence);
    let quads = recurrence.head_size / slabs / 4;
    let is_deep = slabs > 1 || recurrence.key_size() > recurrence.head_size;
    let slices = if is_deep { (256 / quads).min(16) } else { 8 };
    // Each key channel needs a thread to stage it.
    recurrence.key_size().div_ceil(slices).min(quads)
}

/// The delta rule with a decay for each channel, and RWKV-7, have only the sequential form.
pub fn is_chunked(rows: u32, chunked_from: u32, rule: Rule, channel_decay: bool) -> bool {
    rows >= chunked_from
        && match rule {
            Rule::Delta { .. } => !channel_decay,
            Rule::Linear { .. } | Rule::Mamba2 { .. } => true,
            Rule::Rwkv7 { .. } => false,
        }
}

/// What `wgsl/recurrence/lib/chunks.wgsl` keeps for each row.
pub fn chunk_record_values(recurrence: &Recurrence) -> u32 {
    let extra = if matches!(recurrence.rule, Rule::Mamba2 { .. }) { 0 } else { recurrence.head_size };
    recurrence.heads * (2 * recurrence.key_size() + recurrence.head_size + extra + CHUNK_ROWS + 4)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Reach;

    #[test]
    fn buckets_hold_their_rows() {
        assert_eq!([1, 2, 4, 5, 16, 17, 512].map(row_bucket), [1, 4, 4, 16, 16, 32, 512]);
    }

    #[test]
    fn prompts_of_64_rows_take_the_chunked_recurrence_where_there_is_one() {
        let chunked = |rows, rule, channel_decay| is_chunked(row_bucket(rows), CHUNKED_FROM, rule, channel_decay);
        let delta = Rule::Delta { epsilon: 1e-6 };
        assert_eq!([1, 32, 64, 512].map(|rows| chunked(rows, delta, false)), [false, false, true, true]);
        assert!(chunked(64, Rule::Linear { balanced: true }, true));
        assert!(!chunked(512, delta, true) && !chunked(512, Rule::Rwkv7 { bonus: None }, true));
    }

    #[test]
    fn decoding_shares_keys_among_heads_and_splits_them() {
        let tile = attention(1, true, 9, &Cache::plain(3, 64, Reach::Causal), 64);
        assert_eq!(tile, AttentionTile { run_rows: 1, teams: 1, vectors: 1, parts: 1, groups: 3, max_splits: 64 });
        let tile = attention(1, false, 128, &Cache::latent(576, 512), 64);
        assert_eq!(tile, AttentionTile { run_rows: 1, teams: 1, vectors: 1, parts: 2, groups: 32, max_splits: 8 });
    }

    #[test]
    fn prompts_share_keys_among_rows_and_a_group_of_any_size() {
        let tile = attention(512, true, 9, &Cache::plain(3, 64, Reach::Causal), 64);
        assert_eq!(tile, AttentionTile { run_rows: 16, teams: 2, vectors: 2, parts: 1, groups: 9, max_splits: 1 });
    }

    #[test]
    fn lists_are_made_from_4096_keys_and_twice_their_length() {
        assert_eq!([16, 2048, 2051].map(|bound| sparse_from(AttentionPath::Auto, bound)), [4096, 4096, 4102]);
    }
}
