//! Work outside the token loop, which runs a graph and reads its output back.

use crate::engine::cache::raw::EncodedImage;
use crate::engine::execute::Runner;
use crate::engine::execute::embedding::Embedding;
use crate::engine::media::Encoding;
use crate::engine::speech::{Decoded, Window};
use crate::error::Result;

pub enum Pass {
    Embed(Embedding),
    Encode(Encoding),
    Transcribe(Box<Window>),
}

pub enum PassOutput {
    Embeddings(Vec<Vec<f32>>),
    Image(EncodedImage),
    Transcript(Decoded),
}

impl Pass {
    /// Runs a step, of up to `rows` rows where the work can be cut. The last one gives the output.
    pub async fn step(&mut self, runner: &mut Runner, rows: Option<u32>) -> Result<Option<PassOutput>> {
        Ok(match self {
            Self::Embed(embedding) => embedding.step(runner, rows).await?.map(PassOutput::Embeddings),
            Self::Encode(encoding) => encoding.step(runner).await?.map(PassOutput::Image),
            Self::Transcribe(_) => unreachable!("windows take their steps together"),
        })
    }

    pub fn window(&mut self) -> Option<&mut Window> {
        if let Self::Transcribe(window) = self { Some(window) } else { None }
    }
}
