//! The block types that `blocks.rs` has no vector loop for, 32 values at a time, as small integers and their scales.
//!
//! Codes are handled eight to a 64-bit word, which is fast even where the compiler does not vectorise.

use super::DType;
use super::codebooks::Codebook;
use super::floats::{UNIT, e4m3, half_at};
use bytemuck::{cast, pod_read_unaligned};
use std::array::from_fn;

/// The lowest bit of each byte.
const ONES: u64 = 0x0101_0101_0101_0101;
const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of E2M1.
const FP4_LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// Each half of the unit is `code * scale - offset`, with the codes read as signed.
pub struct CodedUnit {
    pub codes: [u8; UNIT],
    pub scales: [f32; 2],
    pub offsets: [f32; 2],
}

type Octets = [u64; 4];

impl CodedUnit {
    #[inline(always)]
    fn new(codes: Octets, scales: [f32; 2], zero: f32) -> Self {
        Self { codes: cast(codes), scales, offsets: [zero * scales[0], zero * scales[1]] }
    }
}

/// The unit numbered `part` of one block.
pub fn unit(dtype: DType, block: &[u8], part: usize) -> CodedUnit {
    let factor = |offset| half_at(block, offset);
    let word = |offset: usize| pod_read_unaligned::<u32>(&block[offset..offset + 4]);
    let short = |offset: usize| u32::from(pod_read_unaligned::<u16>(&block[offset..offset + 2]));
    let byte = |offset: usize| u32::from(block[offset]);
    // IQ2's scales are the two nibbles of a byte.
    let iq2_scales = |both: u32| [odd(both & 15), odd(both >> 4)].map(|scale| factor(0) * scale / 8.0);
    match dtype {
        DType::Q4_1 | DType::Q5_1 => {
            let mut codes = nibbles(&block[block.len() - 16..]);
            let high = word(4);
            if dtype == DType::Q5_1 {
                codes = from_fn(|i| codes[i] | bits(high >> (8 * i)) << 4);
            }
            CodedUnit { offsets: [-factor(2); 2], ..CodedUnit::new(codes, [factor(0); 2], 0.0) }
        }
        DType::Q2_0 => CodedUnit::new(from_fn(|i| pairs_in_order(short(2 + 8 * part + 2 * i))), [factor(0); 2], 1.0),
        DType::Q1_0 => CodedUnit::new(from_fn(|i| bits(byte(2 + 4 * part + i))), [2.0 * factor(0); 2], 0.5),
        DType::Q2_K => {
            let both = [block[2 * part], block[2 * part + 1]];
            CodedUnit {
                codes: cast(pairs(&block[16..], part)),
                scales: both.map(|both| factor(80) * f32::from(both & 15)),
                offsets: both.map(|both| factor(82) * f32::from(both >> 4)),
            }
        }
        DType::Q3_K => {
            let low = pairs(&block[32..], part);
            let high = octets(block);
            let scales = q3_k_scales(block, part).map(|scale| factor(108) * f32::from(scale));
            CodedUnit::new(from_fn(|i| low[i] | (high[i] >> part & ONES) << 2), scales, 4.0)
        }
        DType::TQ2_0 => CodedUnit::new(pairs(block, part), [factor(64); 2], 1.0),
        DType::TQ1_0 => CodedUnit::new(cast(trits(block, part)), [factor(52); 2], 1.0),
        DType::IQ4_NL => CodedUnit::new(levels(nibbles(&block[2..]), &IQ4_LEVELS), [factor(0); 2], 0.0),
        DType::IQ4_XS => {
            let scale = (word(4) >> (4 * part) & 15 | (short(2) >> (2 * part) & 3) << 4) as f32 - 32.0;
            CodedUnit::new(levels(nibbles(&block[8 + 16 * part..]), &IQ4_LEVELS), [factor(0) * scale; 2], 0.0)
        }
        DType::MXFP4 => {
            let half_power = if block[0] < 2 { 1 << (21 + byte(0)) } else { (byte(0) - 1) << 23 };
            CodedUnit::new(levels(nibbles(&block[1..]), &FP4_LEVELS), [f32::from_bits(half_power); 2], 0.0)
        }
        DType::NVFP4 => {
            let [a, b, c, d] = nibbles(&block[4 + 16 * part..]);
            CodedUnit::new(levels([a, c, b, d], &FP4_LEVELS), from_fn(|i| nvfp4_scale(block[2 * part + i])), 0.0)
        }
        DType::IQ2_XXS => {
            let indices = 2 + 8 * part;
            let rest = word(6 + 8 * part);
            let codes = from_fn(|i| signed(Codebook::Iq2Xxs.entry(byte(indices + i)), with_parity(rest >> (7 * i))));
            CodedUnit::new(codes, iq2_scales((rest >> 28) * 0x11), 0.0)
        }
        DType::IQ2_XS => {
            let octet = |both: u32| signed(Codebook::Iq2Xs.entry(both & 511), with_parity(both >> 9));
            CodedUnit::new(from_fn(|i| octet(short(2 + 8 * part + 2 * i))), iq2_scales(byte(66 + part)), 0.0)
        }
        DType::IQ2_S => {
            let index = |i: usize| byte(2 + 4 * part + i) | (byte(66 + part) >> (2 * i) & 3) << 8;
            let codes = from_fn(|i| signed(Codebook::Iq2S.entry(index(i)), byte(34 + 4 * part + i)));
            CodedUnit::new(codes, iq2_scales(byte(74 + part)), 0.0)
        }
        DType::IQ3_XXS => {
            let quad = |i| Codebook::Iq3Xxs.entry(byte(2 + 8 * part + i));
            let rest = word(66 + 4 * part);
            let codes = from_fn(|i| signed(quad(2 * i) | quad(2 * i + 1) << 32, with_parity(rest >> (7 * i))));
            CodedUnit::new(codes, [factor(0) * odd(rest >> 28) / 4.0; 2], 0.0)
        }
        DType::IQ3_S => {
            let quad = |i| Codebook::Iq3S.entry(byte(2 + 8 * part + i) | (byte(66 + part) >> i & 1) << 8);
            let codes = from_fn(|i| signed(quad(2 * i) | quad(2 * i + 1) << 32, byte(74 + 4 * part + i)));
            CodedUnit::new(codes, [factor(0) * odd(word(106) >> (4 * part) & 15); 2], 0.0)
        }
        DType::IQ1_S => {
            let rest = short(34 + 2 * part);
            let codes = from_fn(|i| shifted(byte(2 + 4 * part + i), rest >> (3 * i) & 7 | rest >> 15 << 3));
            CodedUnit::new(codes, [factor(0) * odd(rest >> 12 & 7) / 8.0; 2], 9.0)
        }
        DType::IQ1_M => {
            let codes = from_fn(|i| shifted(byte(4 * part + i), short(32 + 2 * part) >> (4 * i)));
            // The factor's four nibbles top the four words of scales.
            let factor = (0..4).map(|i| short(48 + 2 * i) >> 12 << (4 * i)).sum::<u32>().to_le_bytes();
            let both = short(48 + part / 2 * 2) >> (part % 2 * 6);
            CodedUnit::new(codes, [both, both >> 3].map(|scale| half_at(&factor, 0) * odd(scale & 7) / 8.0), 9.0)
        }
        _ => unreachable!("blocks.rs decodes {dtype}"),
    }
}

/// Whether the halves of a unit may differ in their scales and offsets.
#[inline(always)]
pub fn is_scaled_in_halves(dtype: DType) -> bool {
    use DType::*;
    matches!(dtype, Q2_K | Q3_K | Q6_K | IQ2_XS | IQ2_S | IQ1_M | NVFP4)
}

/// The signed scales of a unit's halves, from their four low and two high bits.
pub fn q3_k_scales(block: &[u8], part: usize) -> [i8; 2] {
    let scale = |i: usize| block[96 + i % 8] >> (i / 8 * 4) & 15 | (block[104 + i % 4] >> (i / 4 * 2) & 3) << 4;
    from_fn(|half| scale(2 * part + half) as i8 - 32)
}

/// Halved, as the levels are doubled. ggml reads the pattern of a NaN as zero.
fn nvfp4_scale(bits: u8) -> f32 {
    match bits {
        0x7f => 0.0,
        0xff => 240.0,
        _ => 0.5 * e4m3(bits & 0x7f),
    }
}

#[inline(always)]
fn odd(number: u32) -> f32 {
    (2 * number + 1) as f32
}

#[inline(always)]
fn octets(bytes: &[u8]) -> Octets {
    pod_read_unaligned(&bytes[..32])
}

#[inline(always)]
fn nibbles(bytes: &[u8]) -> Octets {
    let [a, b]: [u64; 2] = pod_read_unaligned(&bytes[..16]);
    [a & (15 * ONES), b & (15 * ONES), a >> 4 & (15 * ONES), b >> 4 & (15 * ONES)]
}

/// Four units share 32 bytes, with two bits of every byte each.
#[inline(always)]
fn pairs(bytes: &[u8], part: usize) -> Octets {
    octets(&bytes[part / 4 * 32..]).map(|octet| octet >> (part % 4 * 2) & (3 * ONES))
}

/// Eight pairs of bits, each in a byte of its own.
#[inline(always)]
fn pairs_in_order(packed: u32) -> u64 {
    let spread = [24, 12, 6].into_iter().zip([0x0000_00ff_0000_00ff, 0x000f_000f_000f_000f, 3 * ONES]);
    spread.fold(u64::from(packed), |word, (shift, mask)| (word | word << shift) & mask)
}

/// The low eight bits, each in a byte of its own.
#[inline(always)]
fn bits(packed: u32) -> u64 {
    (((u64::from(packed & 255) * ONES) & 0x8040_2010_0804_0201) + 127 * ONES) >> 7 & ONES
}

/// A byte holds up to five base-3 digits as a fraction of 256. Multiplying by 3 drops the first.
fn trits(block: &[u8], part: usize) -> [u8; UNIT] {
    from_fn(|i| {
        let (at, digit) = match UNIT * part + i {
            value @ ..160 => (value % 32, value / 32),
            value @ ..240 => (32 + value % 16, (value - 160) / 16),
            value => (48 + value % 4, (value - 240) / 4),
        };
        ((u16::from(block[at].wrapping_mul([1, 3, 9, 27, 81][digit])) * 3) >> 8) as u8
    })
}

#[inline(always)]
fn levels(codes: Octets, levels: &[i8; 16]) -> Octets {
    cast(cast::<_, [u8; UNIT]>(codes).map(|code| levels[usize::from(code & 15)]))
}

/// Seven stored signs, and an eighth that makes the number of minuses even.
#[inline(always)]
fn with_parity(signs: u32) -> u32 {
    signs & 127 | ((signs & 127).count_ones() & 1) << 7
}

/// No magnitude is zero, so negating one never carries into the next.
#[inline(always)]
fn signed(magnitudes: u64, signs: u32) -> u64 {
    (magnitudes ^ (255 * bits(signs))) + bits(signs)
}

/// An entry of IQ1's codebook in eighths, plus 9. `high` has three more bits of the index, then whether the entry is
/// shifted down by an eighth rather than up.
#[inline(always)]
fn shifted(low: u32, high: u32) -> u64 {
    8 * Codebook::Iq1.entry(low | (high & 7) << 8) + if high & 8 == 0 { 2 * ONES } else { 0 }
}
