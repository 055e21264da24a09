//! The audio tower of Gemma 4: a spectrogram, two strided convolutions, and a conformer. Each is a graph with rows of its
//! own. Its references are transformers' `gemma4` and llama.cpp's `gemma4a`.

mod conformer;
mod subsampler;

use super::{AudioTower, Markup};
use crate::audio::SAMPLE_RATE;
use crate::error::{Result, ensure};
use crate::format::Container;
use crate::graph::{Batch, Graph, Output};
use crate::models::net::Net;
use crate::models::speech::{FRAME_HOP, Spectrogram};
use crate::models::unread;

pub const TOWER: AudioTower = AudioTower {
    markup: Markup { placeholder: "<|audio|>", frame: Some(["<|audio>", "<audio|>"]), margin: "" },
    build,
};

/// The models were trained on no longer recordings.
pub const MAX_SAMPLES: usize = 30 * SAMPLE_RATE as usize;
/// Those of [`MAX_SAMPLES`].
pub const MAX_ROWS: u32 = 750;

pub struct AudioEncoder {
    pub preprocessor: AudioPreprocessor,
    /// The first takes the spectrogram, and the second what the first gives. Both end in [`Output::Features`].
    pub graphs: [Graph; 2],
    pub unused: Vec<String>,
}

/// Makes the input of each graph.
#[derive(Clone, Copy)]
pub struct AudioPreprocessor {
    pub spectrogram: Spectrogram,
    width: usize,
    heads: usize,
}

fn build(container: &Container) -> Result<AudioEncoder> {
    let metadata = &container.metadata;
    let kind = metadata.text("clip.audio.projector_type")?;
    ensure!(
        kind == Some("gemma4a"),
        Unsupported,
        "this model takes no audio: its files have no audio tower of type gemma4a"
    );
    let mut first = Net::new(container, "clip.audio")?;
    let mut second = Net::new(container, "clip.audio")?;
    let bins = second.size("num_mel_bins")?;
    ensure!(bins <= 512 && bins.is_multiple_of(4), Unsupported, "a spectrogram has a multiple of 4 bins, up to 512");
    let subsampled = subsampler::build(&mut first, bins)?;
    let output = conformer::build(&mut second)?;
    second.text("projector_type")?;
    second
        .ignored
        .extend(["v.", "mm.input_projection."].into_iter().chain(first.graph.weight_names()).map(String::from));
    let preprocessor = AudioPreprocessor {
        spectrogram: Spectrogram::of_gemma(bins),
        width: second.width as usize,
        heads: second.size("attention.head_count")? as usize,
    };
    let unused = unread::unused(&second, container)?;
    let graphs =
        [first.graph.finish_as(Output::Features, subsampled), second.graph.finish_as(Output::Features, output)];
    Ok(AudioEncoder { preprocessor, graphs, unused })
}

impl AudioPreprocessor {
    /// The spectrogram's frames, one after another. Each is centred on a multiple of the hop, and a sample follows it.
    pub fn frames(&self, samples: &[f32]) -> Result<Vec<f32>> {
        let size = self.spectrogram.frame_size as usize;
        ensure!(samples.len() > size / 2, InvalidInput, "the audio is too short: it has {} samples", samples.len());
        let signal = [&vec![0.0; size / 2], samples].concat();
        Ok(signal.windows(size + 1).step_by(FRAME_HOP).flat_map(|frame| &frame[..size]).copied().collect())
    }

    /// The steps of one of the two graphs, for what came before it.
    pub fn steps(&self, graph: usize, input: &[f32]) -> Vec<Batch> {
        match graph {
            0 => subsampler::steps(input, self.spectrogram.bins as usize),
            _ => conformer::steps(input, self.width, self.heads),
        }
    }
}
