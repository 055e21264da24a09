//! The kernel and tile of a projection.

use super::{Capabilities, FEW_ROWS, FULL_GRID, FULL_THREADS, Matrices};
use crate::format::DType;
use crate::gpu::repack::{TILE_ROWS, UNIT_COLUMNS};
use crate::graph::{Groups, Precision};

/// The fewest rows that are worth a tile of cooperative matrices, in a step and for one expert.
const COOPERATIVE_ROWS: u32 = 64;
const COOPERATIVE_EXPERT_ROWS: u32 = 8;

/// What a matmul's operands are rounded to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    None,
    F16,
    Int8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProjectionKernel {
    /// A workgroup takes `outputs` rows of each matrix, and `lanes` of its threads share a unit of columns.
    /// With `folds_norm`, each workgroup applies the norm itself.
    Matvec { threads: u32, lanes: u32, outputs: u32, folds_norm: bool },
    /// The same for a whole tile, and `tokens` rows of input at once.
    MatvecRows { threads: u32, lanes: u32, tokens: u32 },
    /// A workgroup takes `tile_rows` rows of input.
    Matmul { tile_rows: u32, rounding: Rounding },
    /// The same on cooperative matrices, with f16 operands.
    Cooperative { tile_rows: u32, matrices: Matrices },
}

impl ProjectionKernel {
    pub fn rounding(self) -> Rounding {
        match self {
            Self::Matvec { .. } | Self::MatvecRows { .. } => Rounding::None,
            Self::Matmul { rounding, .. } => rounding,
            Self::Cooperative { .. } => Rounding::F16,
        }
    }
}

#[derive(Clone, Copy)]
pub struct ProjectionShape<'a> {
    /// Of input.
    pub rows: u32,
    pub columns: u32,
    /// The columns of the result.
    pub outputs: u32,
    /// Each output has a product from each of two matrices.
    pub paired: bool,
    pub has_norm: bool,
    pub dtypes: &'a [DType],
    pub groups: Option<Groups>,
}

impl ProjectionShape<'_> {
    fn matrices(&self) -> u32 {
        1 + u32::from(self.paired)
    }

    /// More sets of threads than this would leave each with less than two units.
    fn useful_slices(&self) -> u32 {
        1 << (self.columns.div_ceil(UNIT_COLUMNS) / 2).max(1).ilog2()
    }

    /// Whether the weights stay within the range of f16.
    fn fits_f16(&self) -> bool {
        !self.dtypes.iter().any(|dtype| matches!(dtype, DType::F32 | DType::BF16 | DType::MXFP4))
    }
}

pub fn projection(device: &Capabilities, shape: &ProjectionShape, precision: Precision) -> ProjectionKernel {
    let rows = shape.rows;
    if let Some(groups) = shape.groups.filter(|groups| groups.routes.is_some()) {
        // Routed rows share a tile once an expert has two of them on average.
        let per_expert = rows * groups.slots / groups.matrices;
        if rows <= FEW_ROWS || per_expert < 2 {
            return matvec(device, shape);
        }
        let tile_rows = per_expert.next_power_of_two().clamp(16, 64);
        return matmul(device, shape, precision, tile_rows, per_expert >= COOPERATIVE_EXPERT_ROWS);
    }
    if rows == 1 {
        return matvec(device, shape);
    }
    if rows <= device.tuning.few_rows {
        // The sums of 128 threads fill the 16 KiB of workgroup memory.
        let lanes = 4 * shape.matrices();
        let threads = (lanes * shape.useful_slices()).clamp(8 * lanes, 128);
        return ProjectionKernel::MatvecRows { threads, lanes, tokens: rows.min(8) };
    }
    // A smaller tile decodes each weight for fewer rows. That pays only where the larger would leave most of a chip idle.
    let large_tiles = (shape.outputs * shape.matrices()).div_ceil(64) * rows.div_ceil(64);
    let tile_rows = match device.tuning.tile_rows {
        0 if large_tiles < FULL_GRID / 2 => 32,
        0 => 64,
        tile_rows => tile_rows,
    };
    matmul(device, shape, precision, tile_rows.min(rows), rows >= COOPERATIVE_ROWS)
}

fn matvec(device: &Capabilities, shape: &ProjectionShape) -> ProjectionKernel {
    // Whole tiles of a small matrix would leave most of a large chip idle.
    let is_small = shape.outputs.div_ceil(TILE_ROWS) < FULL_GRID;
    let outputs = if is_small { TILE_ROWS / 2 } else { TILE_ROWS };
    // A thread takes four rows, and 64 threads fill the widest common wave.
    let lanes = shape.matrices() * outputs / 4;
    let fewest = if is_small { 64 / lanes } else { 8 };
    let most = (256 / lanes).min(64);
    let all_lanes = shape.matrices() * shape.outputs.next_multiple_of(TILE_ROWS) / 4;
    let wanted = (FULL_THREADS / all_lanes).next_power_of_two().max(64 / lanes);
    let slices = wanted.min(shape.useful_slices()).clamp(fewest, most);
    let slices = (slices * device.tuning.slices / 100).clamp(8, most);
    // A long row takes so much workgroup memory that 64 threads would leave half of a chip's waves idle.
    let stages_long_row = shape.has_norm && shape.columns > 1536 && can_stage_row(shape.columns, 128);
    let threads = (lanes * slices).max(if stages_long_row { 128 } else { 0 });
    // Redoing the norm in each workgroup costs more than its own dispatch once there are many.
    ProjectionKernel::Matvec { threads, lanes, outputs, folds_norm: shape.outputs <= 16_384 }
}

/// Whether a workgroup of the matvec has room for its input, as `wgsl/projection/lib/staged_row.wgsl` keeps it.
pub fn can_stage_row(columns: u32, threads: u32) -> bool {
    // A thread holds up to eight quads in registers. In workgroup memory a unit has nine, and a thread six words of sums.
    columns.is_multiple_of(UNIT_COLUMNS)
        && columns <= 32 * threads
        && columns / UNIT_COLUMNS * 144 + 24 * threads <= 16 << 10
}

/// The first of 8-bit products, cooperative matrices and f16 tiles that the device is tuned to, and has passed with.
fn matmul(
    device: &Capabilities,
    shape: &ProjectionShape,
    precision: Precision,
    tile_rows: u32,
    fills_matrices: bool,
) -> ProjectionKernel {
    let is_quantized = shape.dtypes.iter().all(|dtype| dtype.block_values() > 1);
    if precision == Precision::Fast && is_quantized && device.uses_int8(shape.rows) {
        return ProjectionKernel::Matmul { tile_rows, rounding: Rounding::Int8 };
    }
    let may_narrow = |kernel: &str| shape.fits_f16() && !device.portable.contains(kernel);
    if let Some(matrices) = device.matrices
        && (device.tuning.cooperative == 1 && device.subgroup_width > 1)
        && (fills_matrices && may_narrow("matmul_cooperative"))
    {
        // Items that lie apart are staged, and workgroup memory has room for half as many.
        let tile_rows = matrices.size * if shape.groups.is_some() { 4 } else { 8 };
        return ProjectionKernel::Cooperative { tile_rows, matrices };
    }
    // Converting subnormal numbers by hand would cost more than the tiles save.
    let narrows = device.tuning.f16 == 1 && !device.flushes_subnormals && tile_rows >= 32 && may_narrow("matmul");
    ProjectionKernel::Matmul { tile_rows, rounding: if narrows { Rounding::F16 } else { Rounding::None } }
}

#[cfg(test)]
mod tests {
    use super::ProjectionKernel::*;
    use super::*;
    use crate::gpu::tuning::Tuning;
    use crate::graph::ValueId;

    const MATRICES: Matrices = Matrices { size: 16, lanes: 32 };

    fn shape(rows: u32, columns: u32, outputs: u32) -> ProjectionShape<'static> {
        ProjectionShape { rows, columns, outputs, paired: false, has_norm: false, dtypes: &[DType::Q4_K], groups: None }
    }

    fn tuned(tuning: Tuning) -> Capabilities {
        let baseline = Capabilities::BASELINE;
        Capabilities { subgroup_width: 32, matrices: Some(MATRICES), has_packed_dot: true, tuning, ..baseline }
    }

    fn by_default(shape: ProjectionShape) -> ProjectionKernel {
        projection(&tuned(Tuning::DEFAULT), &shape, Precision::Fast)
    }

    fn in_f32(tile_rows: u32) -> ProjectionKernel {
        Matmul { tile_rows, rounding: Rounding::None }
    }

    #[test]
    fn a_matrix_with_few_rows_takes_half_tiles_and_splits_its_columns_further() {
        assert_eq!(by_default(shape(1, 8192, 512)), Matvec { threads: 128, lanes: 2, outputs: 8, folds_norm: true });
        assert_eq!(by_default(shape(1, 256, 1024)), Matvec { threads: 64, lanes: 2, outputs: 8, folds_norm: true });
        let head = by_default(shape(1, 2048, 128_256));
        assert_eq!(head, Matvec { threads: 64, lanes: 4, outputs: 16, folds_norm: false });
    }

    #[test]
    fn prompts_take_the_largest_tile_that_keeps_the_chip_busy() {
        assert_eq!([512, 64].map(|rows| by_default(shape(rows, 2048, 2048))), [in_f32(64), in_f32(32)]);
    }

    #[test]
    fn a_few_rows_share_each_weight() {
        let pair = ProjectionShape { paired: true, ..shape(4, 576, 1536) };
        assert_eq!(by_default(pair), MatvecRows { threads: 64, lanes: 8, tokens: 4 });
        assert_eq!(by_default(shape(16, 2048, 2048)), MatvecRows { threads: 128, lanes: 4, tokens: 8 });
    }

    #[test]
    fn a_tuning_moves_the_rules() {
        let device = tuned(Tuning { slices: 200, few_rows: 4, tile_rows: 64, ..Tuning::DEFAULT });
        let kernels = [1, 16, 64].map(|rows| projection(&device, &shape(rows, 576, 576), Precision::Exact));
        assert_eq!(kernels, [Matvec { threads: 128, lanes: 2, outputs: 8, folds_norm: true }, in_f32(16), in_f32(64)]);
    }

    #[test]
    fn only_fast_steps_round_to_8_bits_and_each_failed_kernel_gives_way_to_the_next() {
        let device = tuned(Tuning { int8: 1, cooperative: 1, f16: 1, ..Tuning::DEFAULT });
        let prompt = shape(512, 2048, 2048);
        let without = |kernels: &[&str]| projection(&device.with_portable(kernels), &prompt, Precision::Fast);
        let cooperative = Cooperative { tile_rows: 128, matrices: MATRICES };
        assert_eq!(projection(&device, &prompt, Precision::Exact), cooperative);
        assert_eq!(without(&[]).rounding(), Rounding::Int8);
        assert_eq!(without(&["matmul_int8"]), cooperative);
        assert_eq!(without(&["matmul_int8", "matmul_cooperative"]), Matmul { tile_rows: 64, rounding: Rounding::F16 });
        assert_eq!(without(&["matmul_int8", "matmul_cooperative", "matmul"]), in_f32(64));

        let wide = ProjectionShape { dtypes: &[DType::Q4_K, DType::BF16], ..prompt };
        assert_eq!(projection(&device, &wide, Precision::Fast), in_f32(64));
    }

    #[test]
    fn rows_are_grouped_by_expert_once_they_meet() {
        let groups = Some(Groups { matrices: 128, slots: 8, routes: Some(ValueId(0)) });
        let experts = |rows| ProjectionShape { groups, paired: true, ..shape(rows, 2048, 8 * 768) };
        assert!(matches!([1, 16].map(experts).map(by_default), [Matvec { .. }, Matvec { .. }]));
        assert_eq!([32, 512].map(experts).map(by_default), [in_f32(16), in_f32(32)]);

        let device = tuned(Tuning { cooperative: 1, ..Tuning::DEFAULT });
        let kernels = [32, 512].map(|rows| projection(&device, &experts(rows), Precision::Exact));
        assert_eq!(kernels, [in_f32(16), Cooperative { tile_rows: 64, matrices: MATRICES }]);
    }
}
