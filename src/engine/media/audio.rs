//! Runs the graphs of sound: the spectrogram, and an audio tower.

use super::{Media, check_tower, kv_of_towers};
use crate::audio::{Audio, SAMPLE_RATE, Samples};
use crate::engine::cache::raw::{Block, EncodedAudio, EncodedImage};
use crate::engine::execute::{GraphName, Runner};
use crate::engine::load::LoadOptions;
use crate::engine::load::upload::load_backend;
use crate::error::{Result, ensure, ensure_fits};
use crate::graph::{Batch, KvType, MAX_STEP_ROWS, PAGE_ROWS, SequenceView, StateConfig};
use crate::models::speech::Spectrogram;
use crate::models::towers::gemma4_audio::{AudioEncoder, AudioPreprocessor, MAX_ROWS, MAX_SAMPLES};
use twox_hash::XxHash64;

impl Media {
    /// The log-mel spectrum of each frame. A model always asks for the same kind.
    pub async fn spectrum(
        &self,
        runner: &mut Runner,
        kind: &Spectrogram,
        frames: &[f32],
        options: &LoadOptions,
    ) -> Result<Vec<f32>> {
        if runner.graphs.get(GraphName::Spectrogram).is_none() {
            let config = StateConfig { kv: KvType::F32, pages: 1, ring_pages: 0, slots: 1, state_slots: 0 };
            // It has no file, so there is no progress to show.
            let options = LoadOptions { on_event: None, ..options.clone() };
            let backend = load_backend(kind.graph()?, config, MAX_STEP_ROWS, self.gpu.clone(), &options).await?;
            runner.graphs.insert(GraphName::Spectrogram, backend);
        }
        let size = kind.frame_size as usize;
        let step = |frames: &[f32]| Batch::of_raw_rows(SequenceView::default(), 0, frames.into(), size);
        let steps = frames.chunks(MAX_STEP_ROWS as usize * size).map(step).collect();
        run_all(runner, GraphName::Spectrogram, steps).await
    }

    pub async fn encode_audio(
        &mut self,
        runner: &mut Runner,
        audio: &Audio,
        options: &LoadOptions,
    ) -> Result<EncodedAudio> {
        self.audio_tower()?;
        let mut samples = Vec::new();
        Samples::of(audio)?.fill(&mut samples, MAX_SAMPLES + 1)?;
        let seconds = MAX_SAMPLES / SAMPLE_RATE as usize;
        ensure!(samples.len() <= MAX_SAMPLES, InvalidInput, "the audio is over the limit of {seconds} seconds");
        let source = XxHash64::oneshot(0, bytemuck::cast_slice(&samples));
        if let Some(cached) = runner.raw.image(|block| block.source == source) {
            return Ok(EncodedAudio(cached));
        }
        let preprocessor = match self.audio_preprocessor {
            Some(preprocessor) => preprocessor,
            None => {
                let loaded = self.load_audio(runner, options).await?;
                *self.audio_preprocessor.insert(loaded)
            }
        };
        let mut values =
            self.spectrum(runner, &preprocessor.spectrogram, &preprocessor.frames(&samples)?, options).await?;
        for graph in 0..2 {
            values = run_all(runner, GraphName::Audio(graph), preprocessor.steps(graph, &values)).await?;
        }
        let rows = (values.len() / runner.raw.width) as u32;
        let context = runner.context;
        ensure_fits!(rows, 0, context, "the audio takes {rows} rows, but the context holds {context}");
        Ok(EncodedAudio(EncodedImage(Block::new([rows, 1], values, source))))
    }

    async fn load_audio(&self, runner: &mut Runner, options: &LoadOptions) -> Result<AudioPreprocessor> {
        let AudioEncoder { preprocessor, graphs, unused } =
            (self.audio_tower()?.build)(&self.open_projector(options).await?)?;
        check_tower(&graphs[1], &unused, runner, options)?;
        let pages = MAX_ROWS.div_ceil(PAGE_ROWS);
        let config = StateConfig { kv: kv_of_towers(options), pages, ring_pages: pages, slots: 1, state_slots: 2 };
        for (number, graph) in graphs.into_iter().enumerate() {
            let backend = load_backend(graph, config, MAX_ROWS, self.gpu.clone(), options).await?;
            runner.graphs.insert(GraphName::Audio(number), backend);
        }
        Ok(preprocessor)
    }
}

/// The outputs of these steps, one after another.
async fn run_all(runner: &mut Runner, graph: GraphName, steps: Vec<Batch>) -> Result<Vec<f32>> {
    let backend = runner.graphs.get(graph).expect("it has just been loaded");
    let mut values = Vec::new();
    for batch in steps {
        values.extend(backend.outputs(&batch).await?);
    }
    let is_finite = values.iter().all(|value| value.is_finite());
    ensure!(is_finite, NonFinite, "the audio encoder gave a NaN or an infinity; its weights may be damaged");
    Ok(values)
}
