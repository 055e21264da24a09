//! Antialiased scaling in fixed point, rounding as torchvision does for 8-bit images.

use super::Image;
use std::collections::VecDeque;
use std::f64::consts::PI;

/// What one output pixel takes from a line of input pixels.
struct Window {
    first: usize,
    weights: Vec<i32>,
}

struct Filter {
    windows: Vec<Window>,
    fraction_bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resampling {
    Bilinear,
    /// Keys' kernel with a = −0.5.
    Bicubic,
    Lanczos,
}

impl Resampling {
    /// In the order of Pillow's numbers for them, from 1.
    pub const NAMES: [(&str, Self); 3] =
        [("lanczos", Self::Lanczos), ("bilinear", Self::Bilinear), ("bicubic", Self::Bicubic)];

    fn radius(self) -> f64 {
        match self {
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match (self, distance.abs()) {
            (_, x) if x >= self.radius() => 0.0,
            (Self::Bilinear, x) => 1.0 - x,
            (Self::Bicubic, x) if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            (Self::Bicubic, x) => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
            (Self::Lanczos, x) => sinc(x) * sinc(x / 3.0),
        }
    }
}

impl Filter {
    fn new(from: u32, to: u32, resampling: Resampling) -> Self {
        let scale = f64::from(from) / f64::from(to);
        let stretch = scale.max(1.0);
        let exact = |index: u32| {
            let centre = scale * (f64::from(index) + 0.5);
            let first = (centre - resampling.radius() * stretch + 0.5) as u32;
            let end = from.min((centre + resampling.radius() * stretch + 0.5) as u32);
            let weights = (first..end).map(move |at| resampling.weight((f64::from(at) - centre + 0.5) / stretch));
            let total: f64 = weights.clone().sum();
            (first as usize, weights.map(move |weight| weight / total))
        };
        // As many as leave the largest weight within 16 signed bits.
        let largest = (0..to).flat_map(|index| exact(index).1).fold(0.0, f64::max);
        let fraction_bits = (0..22).find(|bits| largest * f64::from(2 << bits) + 0.5 >= 32768.0).unwrap_or(22);
        let one = f64::from(1 << fraction_bits);
        let windows = (0..to).map(exact).map(|(first, weights)| Window {
            first,
            weights: weights.map(|weight| (weight * one).round() as i32).collect(),
        });
        Self { windows: windows.collect(), fraction_bits }
    }

    fn round(&self, sum: i32) -> u8 {
        ((sum + (1 << (self.fraction_bits - 1))) >> self.fraction_bits).clamp(0, 255) as u8
    }

    fn scale_line(&self, line: &[u8]) -> Vec<u8> {
        let mut scaled = Vec::with_capacity(3 * self.windows.len());
        for window in &self.windows {
            let mut sums = [0; 3];
            for (pixel, weight) in line[3 * window.first..].chunks_exact(3).zip(&window.weights) {
                sums.iter_mut().zip(pixel).for_each(|(sum, &value)| *sum += weight * i32::from(value));
            }
            scaled.extend(sums.map(|sum| self.round(sum)));
        }
        scaled
    }
}

/// The RGB lines of the scaled picture, from the top. Only the lines under the vertical window are held at once.
pub fn scaled_lines(image: &Image, width: u32, height: u32, resampling: Resampling) -> impl Iterator<Item = Vec<u8>> {
    let across = Filter::new(image.width, width, resampling);
    let down = Filter::new(image.height, height, resampling);
    let line_bytes = 3 * image.width as usize;
    let mut held = VecDeque::new();
    let mut first_held = 0;
    (0..height as usize).map(move |y| {
        let window = &down.windows[y];
        while first_held + held.len() < window.first + window.weights.len() {
            held.push_back(across.scale_line(&image.rgb[(first_held + held.len()) * line_bytes..][..line_bytes]));
        }
        held.drain(..window.first - first_held);
        first_held = window.first;
        let mut sums = vec![0; 3 * width as usize];
        for (line, weight) in held.iter().zip(&window.weights) {
            sums.iter_mut().zip(line).for_each(|(sum, &value)| *sum += weight * i32::from(value));
        }
        sums.into_iter().map(|sum| down.round(sum)).collect()
    })
}

impl Image {
    pub(crate) fn resized(&self, [height, width]: [u32; 2], resampling: Resampling) -> Self {
        Self { width, height, rgb: Vec::from_iter(scaled_lines(self, width, height, resampling)).concat() }
    }

    /// The square with this side whose first pixel is in this line and column.
    pub(crate) fn square(&self, [top, left]: [u32; 2], side: u32) -> Self {
        let lines = self.rgb.chunks_exact(3 * self.width as usize).skip(top as usize).take(side as usize);
        let rgb = Vec::from_iter(lines.map(|line| &line[3 * left as usize..][..3 * side as usize])).concat();
        Self { width: side, height: side, rgb }
    }
}
