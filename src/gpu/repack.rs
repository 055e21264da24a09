//! Lossless repacking of weights into the tiles that `wgsl/lib/weights.wgsl` describes.

use crate::format::DType;
use crate::format::blocks::{k_codes, k_scale_and_min, q5_0_codes};
use crate::platform::for_each_chunk;

pub const TILE_ROWS: u32 = 16;
/// Kernels decode this many columns at a time. Rows of plain floats are padded to it with zeros.
pub const UNIT_COLUMNS: u32 = 32;

/// The columns of a repacked block, and its bytes.
fn block_of(dtype: DType) -> (usize, usize) {
    let columns = dtype.block_values().max(UNIT_COLUMNS as usize);
    // The 6-bit scales take a byte each, which saves every thread from unpacking them.
    let widened_scales = if matches!(dtype, DType::Q4_K | DType::Q5_K) { 4 } else { 0 };
    (columns, dtype.bytes(columns) + widened_scales)
}

pub fn tile_bytes(dtype: DType, columns: u32) -> u64 {
    let (block_columns, block_bytes) = block_of(dtype);
    u64::from(TILE_ROWS) * u64::from(columns).div_ceil(block_columns as u64) * block_bytes as u64
}

/// Repacks whole rows. The last tile is padded with rows of zeros.
pub fn repack(dtype: DType, columns: u32, rows: &[u8]) -> Vec<u8> {
    let (block_columns, block_bytes) = block_of(dtype);
    let (row_bytes, tile_rows) = (dtype.bytes(columns as usize), TILE_ROWS as usize);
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
    /// Stores the field of `SIZE` bytes that starts `offset` bytes into the repacked block.
    fn put<const SIZE: usize>(&mut self, offset: usize, bytes: &[u8]) {
        self.record[offset * TILE_ROWS as usize + self.lane * SIZE..][..bytes.len()].copy_from_slice(bytes);
    }
}

// These two work on whole words, which is fast even where the compiler does not vectorise.

fn nibbles(codes: &[u8; 32]) -> [u8; 16] {
    const LOW: u64 = 0x0f0f_0f0f_0f0f_0f0f;
    let [a, b, c, d]: [u64; 4] = bytemuck::cast(*codes);
    bytemuck::cast([a & LOW | (c & LOW) << 4, b & LOW | (d & LOW) << 4])
}

/// The `bits` bits above the nibble of each code, with code `4 * word + byte` in that byte.
fn top_bits(codes: &[u8], bits: usize) -> [u8; 4] {
    let mut gathered = 0;
    for (word, quad) in codes.as_chunks().0.iter().enumerate() {
        gathered |= (u32::from_le_bytes(*quad) >> 4 & 0x0f0f_0f0f) << (word * bits);
    }
    gathered.to_le_bytes()
}

fn repack_block(dtype: DType, block: &[u8], mut fields: Fields) {
    match dtype {
        DType::F32 | DType::F16 | DType::BF16 => {
            block.chunks(16).enumerate().for_each(|(i, values)| fields.put::<16>(16 * i, values));
        }
        DType::Q8_0 => {
            for half in [0, 16] {
                fields.put::<16>(half, &std::array::from_fn::<_, 16, _>(|i| block[2 + half + i] ^ 0x80));
            }
            fields.put::<2>(32, &block[..2]);
        }
        DType::Q4_0 => {
            fields.put::<16>(0, &block[2..18]);
            fields.put::<2>(16, &block[..2]);
        }
        DType::Q5_0 => {
            fields.put::<16>(0, &block[6..22]);
            fields.put::<4>(16, &top_bits(&q5_0_codes(block), 1));
            fields.put::<2>(20, &block[..2]);
        }
        DType::Q4_K | DType::Q5_K => {
            let scales = if dtype == DType::Q4_K { 128 } else { 160 };
            for part in 0..8 {
                let codes = k_codes(dtype, block, part);
                fields.put::<16>(16 * part, &nibbles(&codes));
                if dtype == DType::Q5_K {
                    fields.put::<4>(128 + 4 * part, &top_bits(&codes, 1));
                }
                fields.put::<2>(scales + 2 * part, &k_scale_and_min(block, part));
            }
            fields.put::<4>(scales + 16, &block[..4]);
        }
        DType::Q6_K => {
            for part in 0..8 {
                let codes = k_codes(dtype, block, part);
                fields.put::<16>(16 * part, &nibbles(&codes));
                fields.put::<4>(128 + 8 * part, &top_bits(&codes[..16], 2));
                fields.put::<4>(132 + 8 * part, &top_bits(&codes[16..], 2));
                fields.put::<2>(192 + 2 * part, &block[192 + 2 * part..][..2]);
            }
            fields.put::<2>(208, &block[208..210]);
        }
    }
}
