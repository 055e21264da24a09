//! Every loop of the matmul and every weight type, against sums in f64.

use super::*;
use crate::cpu::simd::portable::Portable;
use crate::format::{DType, blocks};
use crate::models::synth::random_matrix;
use crate::random::Random;

const ROWS: usize = 53;
const COLUMNS: usize = 768;

fn matrix(dtype: DType) -> Matrix {
    let tensor = random_matrix(dtype, COLUMNS as u32, ROWS as u32, 1).unwrap();
    pollster::block_on(Matrix::load(&tensor, |_| {})).unwrap()
}

/// Whole numbers times a scale for each unit, so that rounding them to 8 bits loses nothing.
fn inputs(tokens: usize) -> Vec<f32> {
    let mut random = Random::new(2);
    let mut x = Vec::new();
    for _ in 0..tokens * COLUMNS / UNIT {
        let scale = 0.01 * (1 + random.below(9)) as f32;
        let largest = random.below(UNIT as u32) as usize;
        x.extend((0..UNIT).map(|at| scale * if at == largest { -127.0 } else { random.below(255) as f32 - 127.0 }));
    }
    x
}

fn assert_products(actual: &[f32], x: &[f32], weight: &Matrix, rows: Range<usize>) {
    let rows = Vec::from_iter(rows.map(|row| blocks::decode_all(weight.dtype, weight.row(row))));
    let dot = |x: &[f32], row: &[f32]| x.iter().zip(row).map(|(&x, &w)| f64::from(x) * f64::from(w)).sum::<f64>();
    let expected = Vec::from_iter(x.chunks(COLUMNS).flat_map(|x| rows.iter().map(move |row| dot(x, row))));
    assert_eq!(actual.len(), expected.len());
    for (&actual, expected) in actual.iter().zip(expected) {
        assert!((f64::from(actual) - expected).abs() < 1e-4, "{}: {actual} is not {expected}", weight.dtype);
    }
}

#[test]
fn both_precisions_give_the_products_of_inputs_that_8_bits_hold() {
    for weight in DType::ALL.map(matrix) {
        for x in [1, 3, 37].map(inputs) {
            for precision in [Precision::Exact, Precision::Fast] {
                assert_products(&matmul_rows(&x, &weight, 2..ROWS, precision), &x, &weight, 2..ROWS);
            }
        }
    }
}

#[test]
fn a_row_gives_the_same_bits_in_a_step_of_any_size() {
    for dtype in DType::ALL {
        // The last leave a pass, a group of units or a unit unfinished.
        for columns in [768, 320, 224, 67].into_iter().filter(|columns| columns % dtype.block_values() == 0) {
            let tensor = random_matrix(dtype, columns as u32, 9, 1).unwrap();
            let weight = pollster::block_on(Matrix::load(&tensor, |_| {})).unwrap();
            let x = Vec::from_iter((0..37 * columns).map(|at| (at as f32).sin()));
            for precision in [Precision::Exact, Precision::Fast] {
                let in_steps =
                    |rows| Vec::from_iter(x.chunks(rows * columns).flat_map(|x| matmul(x, &weight, precision)));
                assert!(in_steps(1) == in_steps(3) && in_steps(1) == in_steps(37), "{dtype}, {columns}, {precision:?}");
            }
        }
    }
}

#[test]
fn output_rows_keep_their_precision_beside_an_outlier() {
    let tensor = random_matrix(DType::Q8_0, 64, 5000, 1).unwrap();
    let weight = pollster::block_on(Matrix::load(&tensor, |_| {})).unwrap();
    let x = Vec::from_iter((0..128).map(|at| if at % 64 == 3 { 150.0 } else { (at as f32).sin() }));
    let [exact, fast] = [Precision::Exact, Precision::Fast].map(|precision| logits(&x, &weight, precision));
    let error = |products: &[f32]| products.iter().zip(&exact).map(|(a, b)| (a - b).abs()).sum::<f32>();
    assert!(error(&in_two_parts(&x, &weight, Precision::Fast)) < error(&fast) / 50.0);
    for (exact, fast) in exact.chunks(5000).zip(fast.chunks(5000)) {
        let mut tokens = Vec::from_iter(0..5000);
        tokens.sort_by(|&a, &b| exact[b].total_cmp(&exact[a]));
        assert!(tokens[..100].iter().all(|&token| fast[token] == exact[token]) && fast != exact);
    }
}

#[test]
fn panels_are_right_where_codes_must_be_unsigned() {
    let x = inputs(3);
    for weight in DType::ALL.into_iter().filter(|dtype| dtype.block_values() > 1).map(matrix) {
        let mut by_row = vec![0.0; 8 * 32];
        let panels = [int8_panels::Panel::new::<Portable<32, true>>(&x, &weight)];
        int8_panels::products_with::<Portable<32, true>>(&panels, &weight, 0..7, &mut by_row);
        assert_products(&transposed(&by_row[..7 * 32], 32, 3), &x, &weight, 0..7);
    }
}

#[test]
fn rounding_keeps_a_nan_or_an_infinity_to_its_own_row() {
    let weight = matrix(DType::Q4_0);
    for (tokens, bad) in [(2, f32::NAN), (2, f32::INFINITY), (37, f32::NAN), (37, f32::NEG_INFINITY)] {
        let mut x = inputs(tokens);
        x[5] = bad;
        let products = matmul(&x, &weight, Precision::Fast);
        assert!(products[..ROWS].iter().all(|product| !product.is_finite()));
        assert_products(&products[ROWS..], &x[COLUMNS..], &weight, 0..ROWS);
    }
}
