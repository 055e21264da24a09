//! One vector for each text, from an encoder or a decoder, a step at a time. Many texts share a step.

use super::Runner;
use crate::engine::cache::{Sequence, Spare};
use crate::engine::load::Pooling;
use crate::error::{Result, ensure};
use crate::graph::{Batch, Input, Output, PAGE_ROWS};
use std::ops::Range;
use std::sync::Arc;

pub type ProgressListener = Arc<dyn Fn(usize, usize) + Send + Sync>;

/// The tokens of a text, or of a query and a document.
#[derive(Clone, Default)]
pub struct Text {
    pub tokens: Vec<u32>,
    /// The rows of a prompt that the pooling leaves out.
    pub unpooled: usize,
    /// The first row of the second segment, if it has one.
    pub second_segment: Option<usize>,
}

impl From<Vec<u32>> for Text {
    fn from(tokens: Vec<u32>) -> Self {
        Self { tokens, ..Self::default() }
    }
}

/// What is made of a text's pooled rows.
#[derive(Clone, Copy)]
pub enum Readout {
    /// Its embedding, at unit length.
    Embedding,
    /// One number: a column of this output, less any other.
    Logit { output: Output, column: usize, less: Option<usize> },
}

pub struct Embedding {
    texts: Vec<Text>,
    pooling: Pooling,
    readout: Readout,
    /// It holds the state of the step, or of the long text. Other sequences may evict that, which costs only time.
    sequence: Sequence,
    /// The texts that are not done, from the shortest to the longest.
    pending: Vec<usize>,
    results: Vec<Vec<f32>>,
    long_text: Option<LongText>,
    on_progress: Option<ProgressListener>,
}

/// The longest pending text, where it takes several steps.
#[derive(Default)]
struct LongText {
    sum: Vec<f32>,
    /// The rows that the sum has seen. If their state is computed again, they are not added again.
    rows: usize,
}

impl Embedding {
    pub fn new(
        runner: &mut Runner,
        texts: Vec<Text>,
        pooling: Pooling,
        readout: Readout,
        on_progress: Option<ProgressListener>,
    ) -> Result<Self> {
        let unit = if matches!(readout, Readout::Embedding) { "text" } else { "the query with document" };
        for (index, text) in texts.iter().enumerate() {
            runner.check_text(&text.tokens).map_err(|cause| cause.about(format_args!("{unit} {index}")))?;
        }
        let sequence = runner.cache.open(Vec::new());
        runner.cache[&sequence].switch_precision(runner.precision.unwrap_or_default());
        let mut by_length = Vec::from_iter(texts.iter().map(|text| text.tokens.len()).zip(0..));
        by_length.sort_unstable();
        let pending = by_length.into_iter().map(|(_, index)| index).collect();
        let results = vec![Vec::new(); texts.len()];
        Ok(Self { texts, pooling, readout, sequence, pending, results, long_text: None, on_progress })
    }

    /// Runs a step, of up to `rows` rows or as many as the backend likes. The last one gives the results.
    /// After an error, or if the future is dropped, the step can be tried again.
    pub async fn step(&mut self, runner: &mut Runner, rows: Option<u32>) -> Result<Option<Vec<Vec<f32>>>> {
        if let Some(&longest) = self.pending.last() {
            let places = if self.long_text.is_some() { Vec::new() } else { self.fitting_texts(runner, rows) };
            match places.is_empty() {
                true => self.step_of_long_text(runner, longest, rows).await?,
                false => self.step_of_whole_texts(runner, &places).await?,
            }
            if let Some(listener) = &self.on_progress {
                listener(self.texts.len() - self.pending.len(), self.texts.len());
            }
        }
        Ok(self.pending.is_empty().then(|| std::mem::take(&mut self.results)))
    }

    /// Whether it has run only a part of a text.
    pub fn is_within_text(&self) -> bool {
        self.long_text.is_some()
    }

    fn pooled_rows(&self, text: &Text) -> Range<usize> {
        let end = text.tokens.len();
        let first = text.unpooled.min(end - 1);
        match self.pooling {
            Pooling::Mean => first..end,
            Pooling::First => first..first + 1,
            Pooling::Last => end - 1..end,
        }
    }

    /// The places among the pending texts of those that make the next step, in falling order: the longest, and then
    /// again and again the longest that still fits. An encoder takes at least one, since it cannot split a text.
    fn fitting_texts(&self, runner: &mut Runner, rows: Option<u32>) -> Vec<usize> {
        runner.cache[&self.sequence].rewind(0);
        let Spare { mut pages, texts } = runner.cache.spare(&self.sequence);
        let mut rows = runner.graphs.language.step_rows(0, rows) as usize;
        let length = |index: &usize| self.texts[*index].tokens.len();
        let mut places = Vec::new();
        let mut end = self.pending.len();
        while places.len() < texts {
            let room = rows.min(pages.saturating_mul(PAGE_ROWS as usize));
            let fitting = self.pending[..end].partition_point(|index| length(index) <= room);
            if fitting == 0 || (places.is_empty() && fitting < end) {
                break;
            }
            end = fitting - 1;
            rows -= length(&self.pending[end]);
            pages -= length(&self.pending[end]).div_ceil(PAGE_ROWS as usize);
            places.push(end);
        }
        if places.is_empty() && runner.is_encoder {
            places.push(self.pending.len() - 1);
        }
        places
    }

    async fn step_of_whole_texts(&mut self, runner: &mut Runner, places: &[usize]) -> Result<()> {
        let texts = Vec::from_iter(places.iter().map(|&place| &self.texts[self.pending[place]]));
        let views = runner.cache.lend(&self.sequence, &Vec::from_iter(texts.iter().map(|text| text.tokens.len())))?;
        let precision = runner.cache[&self.sequence].precision;
        let mut batch = Batch { output: Some(self.readout.output()), precision, ..Batch::default() };
        // The text of each output row.
        let mut owners = Vec::new();
        for (owner, (text, view)) in texts.iter().zip(views).enumerate() {
            let first = batch.rows.len();
            batch.push_text(view, 0, text.tokens.iter().copied().map(Input::Token));
            for (index, row) in batch.rows[first..].iter_mut().enumerate() {
                row.segment = text.second_segment.is_some_and(|second| index >= second).into();
                row.is_long = text.tokens.len() > runner.short_length;
            }
            let mut pooled = self.pooled_rows(text);
            // An encoder's graph takes the mean itself.
            if runner.is_encoder {
                batch.rows[first + pooled.start].pooled = pooled.len() as u32;
                pooled.end = pooled.start + 1;
            }
            batch.outputs.extend(pooled.map(|row| (first + row) as u32));
            owners.resize(batch.outputs.len(), owner);
        }
        runner.fetch(&mut batch, &self.sequence).await?;
        let mut sums = vec![Vec::new(); places.len()];
        let mut owners = owners.into_iter();
        runner.graphs.language.run(&batch, |row| add(&mut sums[owners.next().unwrap_or_default()], row)).await?;
        runner.rows_run += batch.rows.len();
        runner.note_progress();
        places.iter().zip(sums).try_for_each(|(&place, sum)| self.finish(place, &sum))
    }

    async fn step_of_long_text(&mut self, runner: &mut Runner, index: usize, rows: Option<u32>) -> Result<()> {
        let pooled = self.pooled_rows(&self.texts[index]);
        let text = self.long_text.get_or_insert_with(|| {
            runner.cache[&self.sequence].set_tokens(&self.texts[index].tokens[..pooled.end], 0, &[]);
            LongText::default()
        });
        // A step that failed may have left pages behind.
        runner.cache[&self.sequence].drop_overrun();
        if let Some(mut batch) = runner.next_step(&self.sequence, rows, pooled.start.max(text.rows)).await? {
            batch.output = Some(self.readout.output());
            let mut sum = text.sum.clone();
            runner.graphs.language.run(&batch, |row| add(&mut sum, row)).await?;
            runner.commit(&self.sequence, &batch, batch.rows.len());
            text.sum = sum;
            text.rows = text.rows.max(runner.cache[&self.sequence].rows);
        }
        let Some(text) = self.long_text.take_if(|text| text.rows == pooled.end) else { return Ok(()) };
        runner.note_progress();
        self.finish(self.pending.len() - 1, &text.sum)
    }

    /// For the text at this place among the pending ones.
    fn finish(&mut self, place: usize, sum: &[f32]) -> Result<()> {
        let result = self.readout.of(sum)?;
        self.results[self.pending.remove(place)] = result;
        Ok(())
    }
}

impl Readout {
    fn output(self) -> Output {
        if let Self::Logit { output, .. } = self { output } else { Output::Hidden }
    }

    fn of(self, sum: &[f32]) -> Result<Vec<f32>> {
        let length = sum.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        ensure!(length.is_finite(), NonFinite, "the model gave a NaN or an infinity; its weights may be damaged");
        Ok(match self {
            Self::Embedding => {
                sum.iter().map(|&value| (f64::from(value) / length.max(f64::MIN_POSITIVE)) as f32).collect()
            }
            Self::Logit { column, less, .. } => vec![sum[column] - less.map_or(0.0, |other| sum[other])],
        })
    }
}

fn add(sum: &mut Vec<f32>, row: &[f32]) -> Result<()> {
    sum.resize(row.len(), 0.0);
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    Ok(())
}
