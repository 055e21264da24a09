//! Lossless repacking of weights into the tiles that `wgsl/lib/weights.wgsl` describes.

use crate::format::DType;
use crate::format::blocks::{k_codes, k_scale_and_min, q5_0_codes};
use crate::format::coded;
use crate::platform::for_each_chunk;

pub const TILE_ROWS: u32 = 16;
/// Kernels decode this many columns at a time. Rows of plain floats are padded to it with zeros.
pub const UNIT_COLUMNS: u32 = 32;

/// The columns of a repacked block, and its bytes.
fn block_of(dtype: DType) -> (usize, usize) {
    let columns = dtype.block_values().max(UNIT_COLUMNS as usize);
    // The 6-bit scales take a byte each, which saves every thread from unpacking them.
    let widened_scales = if matches!(dtype, DType::Q3_K | DType::Q4_K | DType::Q5_K) { 4 } else { 0 };
    (columns, dtype.bytes(columns) + widened_scales)
}

pub fn tile_bytes(dtype: DType, columns: u32) -> u64 {
    let (block_columns, block_bytes) = block_of(dtype);
    u64::from(TILE_ROWS) * u64::from(columns).div_ceil(block_columns as u64) * block_bytes as u64
}

/// Repacks whole rows. The last tile is padded with rows of zeros.
pub fn repack(dtype: DType, columns: u32, rows: &[u8]) -> Vec<u8> {
    let (block_columns, block_bytes) = block_of(dtype);
    let row_bytes = dtype.bytes(columns as usize);
    let tile_rows = TILE_ROWS as usize;
    let tile_bytes = tile_bytes(dtype, columns) as usize;
    let mut tiles = vec![0; (rows.len() / row_bytes).div_ceil(tile_rows) * tile_bytes];
    for_each_chunk(&mut tiles, tile_bytes, |tile, out| {
        for (lane, row) in rows.chunks_exact(row_bytes).skip(tile * tile_rows).take(tile_rows).enumerate() {
            let records = out.chunks_exact_mut(tile_rows * block_bytes);
            for (block, record) in row.chunks(dtype.bytes(block_columns)).zip(records) {
                repack_block(dtype, block, Fields { record, lane });
            }
        }
    });
    tiles
}

/// One row's part of a record.
struct Fields<'a> {
    record: &'a mut [u8],
    lane: usize,
}

impl Fields<'_> {
    /// Stores the field of `size` bytes that starts `offset` bytes into the repacked block.
    #[inline(always)]
    fn put(&mut self, offset: usize, size: usize, bytes: &[u8]) {
        // A thread reads four neighbouring rows, one at a time. Its neighbour's are next to each of those.
        let row = self.lane;
        let place = if size == 16 { row / 8 * 8 + row % 4 * 2 + row / 4 % 2 } else { row };
        self.record[offset * TILE_ROWS as usize + place * size..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Stores bytes as they are, as fields of `SIZE` from `offset` on.
    fn put_all<const SIZE: usize>(&mut self, offset: usize, bytes: &[u8]) {
        let (whole, rest) = bytes.as_chunks::<SIZE>();
        for (index, field) in whole.iter().enumerate() {
            self.put(offset + SIZE * index, SIZE, field);
        }
        if !rest.is_empty() {
            self.put(offset + SIZE * whole.len(), SIZE, rest);
        }
    }

    /// Stores a block as it is, cut into runs of (fields, their size).
    fn put_runs(&mut self, block: &[u8], runs: &[(usize, usize)]) {
        let mut start = 0;
        for &(count, size) in runs {
            let run = &block[start..block.len().min(start + count * size)];
            match size {
                1 => self.put_all::<1>(start, run),
                2 => self.put_all::<2>(start, run),
                4 => self.put_all::<4>(start, run),
                8 => self.put_all::<8>(start, run),
                _ => self.put_all::<16>(start, run),
            }
            start += count * size;
        }
    }
}

// These two work on whole words, which is fast even where the compiler does not vectorise.

fn nibbles(codes: &[u8; 32]) -> [u8; 16] {
    const LOW: u64 = 0x0f0f_0f0f_0f0f_0f0f;
    let [a, b, c, d]: [u64; 4] = bytemuck::cast(*codes);
    bytemuck::cast([a & LOW | (c & LOW) << 4, b & LOW | (d & LOW) << 4])
}

/// `bits` bits of each code from bit `first` on, with code `4 * word + byte` in that byte.
fn plane(codes: &[u8], first: usize, bits: usize) -> [u8; 4] {
    let mut gathered = 0;
    let mask = ((1 << bits) - 1) * 0x0101_0101;
    for (word, quad) in codes.as_chunks().0.iter().enumerate() {
        gathered |= (u32::from_le_bytes(*quad) >> first & mask) << (word * bits);
    }
    gathered.to_le_bytes()
}

/// Two bits of each code from bit `first` on: a word for each half of the unit.
fn pair_planes(codes: &[u8; 32], first: usize) -> [u8; 8] {
    bytemuck::cast([plane(&codes[..16], first, 2), plane(&codes[16..], first, 2)])
}

/// The decoders in `wgsl/lib/blocks/` say what each field holds.
fn repack_block(dtype: DType, block: &[u8], mut fields: Fields) {
    let codes_of = |part| coded::unit(dtype, block, part).codes;
    match dtype {
        DType::F32 | DType::F16 | DType::BF16 | DType::F8_E4M3 => fields.put_all::<16>(0, block),
        DType::Q4_0 | DType::IQ4_NL => fields.put_runs(block, &[(1, 2), (1, 16)]),
        DType::Q4_1 => fields.put_runs(block, &[(1, 4), (1, 16)]),
        DType::MXFP4 => fields.put_runs(block, &[(1, 1), (1, 16)]),
        DType::NVFP4 => fields.put_runs(block, &[(2, 2), (2, 16)]),
        DType::TQ1_0 => fields.put_runs(block, &[(3, 16), (1, 4), (1, 2)]),
        DType::IQ4_XS => fields.put_runs(block, &[(2, 4), (8, 16)]),
        DType::IQ3_S => fields.put_runs(block, &[(1, 2), (8, 8), (8, 1), (9, 4)]),
        DType::IQ3_XXS => fields.put_runs(block, &[(1, 2), (8, 8), (8, 4)]),
        DType::IQ2_S => fields.put_runs(block, &[(1, 2), (16, 4), (16, 1)]),
        DType::IQ2_XS => fields.put_runs(block, &[(1, 2), (8, 8), (8, 1)]),
        DType::IQ2_XXS => fields.put_runs(block, &[(1, 2), (8, 8)]),
        DType::IQ1_M => fields.put_runs(block, &[(8, 4), (8, 2), (1, 8)]),
        DType::IQ1_S => fields.put_runs(block, &[(1, 2), (8, 4), (8, 2)]),
        DType::Q8_0 => {
            let codes: [u64; 4] = bytemuck::pod_read_unaligned(&block[2..]);
            fields.put_all::<16>(0, bytemuck::cast_slice(&codes.map(|octet| octet ^ 0x8080_8080_8080_8080)));
            fields.put(32, 2, &block[..2]);
        }
        DType::Q5_0 => {
            fields.put(0, 16, &block[6..22]);
            fields.put(16, 4, &plane(&q5_0_codes(block), 4, 1));
            fields.put(20, 2, &block[..2]);
        }
        DType::Q5_1 => {
            fields.put(0, 16, &block[8..24]);
            fields.put(16, 4, &plane(&codes_of(0), 4, 1));
            fields.put(20, 4, &block[..4]);
        }
        DType::Q1_0 => {
            for part in 0..4 {
                fields.put(4 * part, 4, &plane(&codes_of(part), 0, 1));
            }
            fields.put(16, 2, &block[..2]);
        }
        DType::Q2_0 | DType::TQ2_0 => {
            let (parts, factor) = if dtype == DType::Q2_0 { (2, 0) } else { (8, 64) };
            for part in 0..parts {
                fields.put(8 * part, 8, &pair_planes(&codes_of(part), 0));
            }
            fields.put(8 * parts, 2, &block[factor..factor + 2]);
        }
        DType::Q2_K => {
            for part in 0..8 {
                fields.put(8 * part, 8, &pair_planes(&codes_of(part), 0));
            }
            fields.put_all::<2>(64, &block[..16]);
            fields.put(80, 4, &block[80..84]);
        }
        DType::Q3_K => {
            for part in 0..8 {
                let codes = codes_of(part);
                fields.put(8 * part, 8, &pair_planes(&codes, 0));
                fields.put(64 + 4 * part, 4, &plane(&codes, 2, 1));
                fields.put(96 + 2 * part, 2, bytemuck::cast_slice(&coded::q3_k_scales(block, part)));
            }
            fields.put(112, 2, &block[108..110]);
        }
        DType::Q4_K | DType::Q5_K => {
            let scales = if dtype == DType::Q4_K { 128 } else { 160 };
            for part in 0..8 {
                let codes = k_codes(dtype, block, part);
                fields.put(16 * part, 16, &nibbles(&codes));
                if dtype == DType::Q5_K {
                    fields.put(128 + 4 * part, 4, &plane(&codes, 4, 1));
                }
                fields.put(scales + 2 * part, 2, &k_scale_and_min(block, part));
            }
            fields.put(scales + 16, 4, &block[..4]);
        }
        DType::Q6_K => {
            for part in 0..8 {
                let codes = k_codes(dtype, block, part);
                fields.put(16 * part, 16, &nibbles(&codes));
                fields.put(128 + 8 * part, 8, &pair_planes(&codes, 4));
            }
            fields.put_all::<2>(192, &block[192..210]);
        }
    }
}
