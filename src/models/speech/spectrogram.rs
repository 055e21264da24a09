//! The log-mel front end, as a graph whose raw rows are frames of samples.

use crate::audio::mel::{MelScale, transform};
use crate::error::Result;
use crate::format::Tensor;
use crate::graph::{Builder, Expr, Graph, Output, Unary, ValueId};

/// The samples from the start of one frame to that of the next: 10 ms.
pub const FRAME_HOP: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spectrogram {
    pub frame_size: u32,
    fft_size: u32,
    pub bins: u32,
    scale: MelScale,
    compression: Compression,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Compression {
    /// The common logarithm of the power, which counts as at least this.
    PowerAbove(f32),
    /// The natural logarithm of the magnitude plus this.
    MagnitudePlus(f32),
}

impl Spectrogram {
    pub fn of_whisper(bins: u32) -> Self {
        Self {
            frame_size: 400,
            fft_size: 400,
            bins,
            scale: MelScale::Slaney,
            compression: Compression::PowerAbove(1e-10),
        }
    }

    pub fn of_gemma(bins: u32) -> Self {
        Self {
            frame_size: 320,
            fft_size: 512,
            bins,
            scale: MelScale::Htk,
            compression: Compression::MagnitudePlus(1e-3),
        }
    }

    /// It ends in [`Output::Features`].
    pub fn graph(&self) -> Result<Graph> {
        // Whole units of columns take the faster kernels. The filters give those past the last no weight.
        let frequencies = (self.fft_size / 2 + 1).next_multiple_of(32);
        let mut graph = Builder::default();
        let frames = graph.raw(0, self.frame_size);
        let mut part = |wave| {
            let weights = transform(self.frame_size, self.fft_size, frequencies, wave);
            product(&mut graph, "Fourier transform", frames, &weights)
        };
        let (real, imaginary) = (part(f64::cos)?, part(f64::sin)?);
        let power = Expr::from(real) * real + Expr::from(imaginary) * imaginary;
        // No spectrum is negative, but the seeded values that the check at load gives these expressions are.
        let spectrum = graph.map(match self.compression {
            Compression::PowerAbove(_) => power,
            Compression::MagnitudePlus(_) => power.at_least(0.0).then(Unary::Sqrt),
        })?;
        let filters = self.scale.filters(self.bins, self.fft_size, frequencies);
        let filtered = Expr::from(product(&mut graph, "mel filters", spectrum, &filters)?);
        let features = graph.map(match self.compression {
            Compression::PowerAbove(floor) => filtered.at_least(floor).then(Unary::Log) * std::f32::consts::LOG10_E,
            Compression::MagnitudePlus(floor) => (filtered.at_least(0.0) + floor).then(Unary::Log),
        })?;
        Ok(graph.finish_as(Output::Features, features))
    }
}

fn product(graph: &mut Builder, name: &str, x: ValueId, weights: &[f32]) -> Result<ValueId> {
    let columns = u64::from(graph.width(x));
    let matrix = graph.add_weight(name, Tensor::from_values(&[columns, weights.len() as u64 / columns], weights)?);
    graph.matmul(x, matrix)
}
