//! Each set that this processor has, against plain arithmetic.

use super::*;
use crate::random::Random;
use bytemuck::{Zeroable, bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};

fn vector<T: Pod, V: Pod>(values: &[T]) -> V {
    pod_read_unaligned(cast_slice(values))
}

/// The dot products of 16 codes with each lane's 16 values, which `x` has one lane after another.
fn dots<S: Simd, const PAIRS: bool>(codes: &[i16], x: &[i8]) -> Vec<f32> {
    let word = |values: &[i16]| match PAIRS {
        true => vector::<_, i32>(values),
        false => vector(&Vec::from_iter(values.iter().map(|&value| value as u8))),
    };
    let each = if PAIRS { 2 } else { 4 };
    let mut sums = Zeroable::zeroed();
    for at in (0..16).step_by(each) {
        let lanes = x.chunks(16).map(|lane| word(&Vec::from_iter(lane[at..at + each].iter().map(|&x| x.into()))));
        sums = S::add_dots::<PAIRS>(sums, word(&codes[at..at + each]), vector(&Vec::from_iter(lanes)));
    }
    let doubled = S::mul_add(S::to_floats::<PAIRS>(sums), S::splat(2.0), S::mul(S::splat(3.0), S::splat(5.0)));
    pod_collect_to_vec::<u8, f32>(bytes_of(&doubled)).iter().map(|doubled| (doubled - 15.0) / 2.0).collect()
}

fn check<S: Simd>() {
    let mut random = Random::new(3);
    for round in 0..200 {
        // The first rounds have the extremes, where a sum of 16 bits would overflow.
        let mut draw = |count: usize, [low, high]: [i16; 2], extreme: usize| {
            let any = |_| low + random.below((high - low + 1) as u32) as i16;
            if round < 4 { vec![[low, high][extreme % 2]; count] } else { (0..count).map(any).collect() }
        };
        let x = Vec::from_iter(draw(16 * S::LANES, [-127, 127], round).into_iter().map(|x| x as i8));
        let signed = draw(UNIT, [-128, 127], round / 2);
        let plain = |codes: &[i16]| {
            let dot =
                |lane: &[i8]| lane.iter().zip(codes).map(|(&x, &code)| f32::from(x) * f32::from(code)).sum::<f32>();
            Vec::from_iter(x.chunks(16).map(dot))
        };
        let quads = match S::QUADS {
            Quads::None => None,
            Quads::Small => Some(draw(16, [0, 31], round / 2)),
            Quads::Unsigned => Some(draw(16, [0, 255], round / 2)),
            Quads::Signed => Some(signed.clone()),
        };
        if let Some(codes) = quads {
            assert_eq!(dots::<S, false>(&codes, &x), plain(&codes));
        }
        if [Quads::None, Quads::Small].contains(&S::QUADS) {
            assert_eq!(dots::<S, true>(&signed, &x), plain(&signed));
        }

        let signed: [u8; UNIT] = std::array::from_fn(|at| signed[at] as u8);
        let positive = signed.map(|code| code & 127);
        let units = [(positive, 0), (signed, 0), (positive, UNIT), (signed, UNIT)];
        let dot = |(codes, first): ([u8; UNIT], usize), half: usize| {
            (16 * half..16 * half + 16).map(|at| f32::from(codes[at] as i8) * f32::from(x[first + at])).sum::<f32>()
        };
        let actual = units.map(|(codes, first)| match codes == positive {
            true => S::unit_dots::<true>(codes, &vector(&x[first..first + UNIT])),
            false => S::unit_dots::<false>(codes, &vector(&x[first..first + UNIT])),
        });
        assert_eq!(S::by_halves(actual), [0, 1].map(|half| units.map(|unit| dot(unit, half))));
        let four = S::four_of_bytes([1, 255, 127, 128]);
        assert_eq!(S::mul_add_four(four, [2.0, 3.0, 4.0, 5.0], four), [3.0, -4.0, 635.0, -768.0]);
        assert_eq!(S::four_of_halves([&[0, 0x3c], &[0, 0xc0, 9], &[1, 0], &[0, 0]]), [1.0, -2.0, 2f32.powi(-24), 0.0]);

        let half = half::f16::from_bits(random.below(0x7c00) as u16 >> (round % 12));
        assert_eq!(S::half_at(&[&[9][..], &half.to_le_bytes(), &vec![7; round % 9]].concat(), 1), half.to_f32());
    }
}

#[test]
fn each_instruction_set_here_computes_what_the_trait_says() {
    check::<Baseline>();
    check::<portable::Portable<32, true>>();
    #[cfg(target_arch = "x86_64")]
    if x86::has_avx2() {
        check::<x86::Avx2>();
    }
    #[cfg(target_arch = "x86_64")]
    if x86::has_avx512() {
        check::<x86::Avx512>();
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("dotprod") {
        check::<neon::Neon<true>>();
    }
}
