//! One vector for each text, from an encoder or a decoder, a step at a time. Many texts share a step.

use super::Runner;
use crate::engine::cache::{Sequence, Spare};
use crate::engine::load::Pooling;
use crate::error::{Result, ensure};
use crate::graph::{Batch, Input, Output, PAGE_ROWS};
use std::ops::Range;
use std::sync::Arc;

pub type ProgressListener = Arc<dyn Fn(usize, usize) + Send + Sync>;

pub struct Embedding {
    texts: Vec<Vec<u32>>,
    pooling: Pooling,
    /// It holds the state of the step, or of the long text. Other sequences may evict that, which costs only time.
    sequence: Sequence,
    /// The sum of the pooled hidden states of each text that is done.
    sums: Vec<Vec<f32>>,
    long_text: Option<LongText>,
    on_progress: Option<ProgressListener>,
}

/// The next text, where it takes several steps.
#[derive(Default)]
struct LongText {
    sum: Vec<f32>,
    /// The rows that the sum has seen. If their state is computed again, they are not added again.
    rows: usize,
}

impl Embedding {
    pub fn new(
        runner: &mut Runner,
        texts: Vec<Vec<u32>>,
        pooling: Pooling,
        on_progress: Option<ProgressListener>,
    ) -> Result<Self> {
        for (index, tokens) in texts.iter().enumerate() {
            runner.check_text(tokens).map_err(|cause| cause.about(format_args!("text {index}")))?;
        }
        let sequence = runner.cache.open(Vec::new());
        runner.cache[&sequence].switch_precision(runner.precision.unwrap_or_default());
        Ok(Self { texts, pooling, sequence, sums: Vec::new(), long_text: None, on_progress })
    }

    /// Runs a step, of up to `rows` rows or as many as the backend likes. The last one gives vectors of unit length.
    /// After an error, or if the future is dropped, the step can be tried again.
    pub async fn step(&mut self, runner: &mut Runner, rows: Option<u32>) -> Result<Option<Vec<Vec<f32>>>> {
        if self.sums.len() < self.texts.len() {
            match if self.long_text.is_some() { 0 } else { self.fitting_texts(runner, rows) } {
                0 => self.step_of_long_text(runner, rows).await?,
                count => self.step_of_whole_texts(runner, count).await?,
            }
            if let Some(listener) = &self.on_progress {
                listener(self.sums.len(), self.texts.len());
            }
        }
        if self.sums.len() < self.texts.len() {
            return Ok(None);
        }
        self.sums.drain(..).map(unit_length).collect::<Result<_>>().map(Some)
    }

    /// Whether it has run only a part of a text.
    pub fn is_within_text(&self) -> bool {
        self.long_text.is_some()
    }

    fn pooled_rows(&self, length: usize) -> Range<usize> {
        match self.pooling {
            Pooling::Mean => 0..length,
            Pooling::First => 0..1,
            Pooling::Last => length - 1..length,
        }
    }

    /// How many of the next texts make one step. An encoder takes at least one, since it cannot split a text.
    fn fitting_texts(&self, runner: &mut Runner, rows: Option<u32>) -> usize {
        runner.cache[&self.sequence].rewind(0);
        let Spare { mut pages, texts } = runner.cache.spare(&self.sequence);
        let mut rows = runner.graphs.language.step_rows(0, rows) as usize;
        let mut count = 0;
        for tokens in self.texts[self.sums.len()..].iter().take(texts) {
            let own_pages = tokens.len().div_ceil(PAGE_ROWS as usize);
            if tokens.len() > rows || own_pages > pages {
                break;
            }
            rows -= tokens.len();
            pages -= own_pages;
            count += 1;
        }
        count.max(runner.is_encoder.into())
    }

    async fn step_of_whole_texts(&mut self, runner: &mut Runner, count: usize) -> Result<()> {
        let texts = &self.texts[self.sums.len()..][..count];
        let views = runner.cache.lend(&self.sequence, &Vec::from_iter(texts.iter().map(Vec::len)))?;
        let precision = runner.cache[&self.sequence].precision;
        let mut batch = Batch { output: Some(Output::Hidden), precision, ..Batch::default() };
        // The text of each output row.
        let mut owners = Vec::new();
        for (index, (tokens, view)) in texts.iter().zip(views).enumerate() {
            batch.outputs.extend(self.pooled_rows(tokens.len()).map(|row| (batch.rows.len() + row) as u32));
            owners.resize(batch.outputs.len(), index);
            batch.push_text(view, 0, tokens.iter().copied().map(Input::Token));
        }
        runner.fetch(&mut batch, &self.sequence).await?;
        let mut sums = vec![Vec::new(); count];
        let mut owners = owners.into_iter();
        runner.graphs.language.run(&batch, |row| add(&mut sums[owners.next().unwrap_or_default()], row)).await?;
        runner.rows_run += batch.rows.len();
        runner.note_progress();
        self.sums.extend(sums);
        Ok(())
    }

    async fn step_of_long_text(&mut self, runner: &mut Runner, rows: Option<u32>) -> Result<()> {
        let tokens = &self.texts[self.sums.len()];
        let pooled = self.pooled_rows(tokens.len());
        let text = self.long_text.get_or_insert_with(|| {
            runner.cache[&self.sequence].set_tokens(&tokens[..pooled.end], 0, &[]);
            LongText::default()
        });
        // A step that failed may have left pages behind.
        runner.cache[&self.sequence].drop_overrun();
        if let Some(mut batch) = runner.next_step(&self.sequence, rows, pooled.start.max(text.rows)).await? {
            batch.output = Some(Output::Hidden);
            let mut sum = text.sum.clone();
            runner.graphs.language.run(&batch, |row| add(&mut sum, row)).await?;
            runner.commit(&self.sequence, &batch, batch.rows.len());
            text.sum = sum;
            text.rows = text.rows.max(runner.cache[&self.sequence].rows);
        }
        if let Some(text) = self.long_text.take_if(|text| text.rows == pooled.end) {
            runner.note_progress();
            self.sums.push(text.sum);
        }
        Ok(())
    }
}

fn add(sum: &mut Vec<f32>, row: &[f32]) -> Result<()> {
    sum.resize(row.len(), 0.0);
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    Ok(())
}

fn unit_length(sum: Vec<f32>) -> Result<Vec<f32>> {
    let length = sum.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    ensure!(length.is_finite(), NonFinite, "the model gave a NaN or an infinity; its weights may be damaged");
    Ok(sum.into_iter().map(|value| (f64::from(value) / length.max(f64::MIN_POSITIVE)) as f32).collect())
}
