//! Continuous batching: which rows of which answers make the next step.

use crate::engine::execute::Runner;
use crate::engine::generate::Decoder;
use crate::error::Result;
use crate::graph::{Batch, Draw, Input};

/// So few rows, such as those that a grammar forces, go ahead of longer prompts.
const FEW_ROWS: usize = 16;
/// Beside answers that are being written, other rows get a quarter of a step, but no less than this.
const MIN_SHARED_ROWS: u32 = 32;

#[derive(Default)]
pub struct Step {
    pub batch: Batch,
    pub entries: Vec<BatchEntry>,
}

/// What one answer has in a step.
pub struct BatchEntry {
    /// Its place among the decoders.
    pub decoder: usize,
    pub rows: usize,
    /// One, or none within a prompt, and one more for each draft token.
    pub draws: Vec<Draw>,
    pub draft: Vec<u32>,
}

/// The rows that a step from this depth may have, so that answers which are being written do not stall.
pub fn rows_beside_answers(runner: &Runner, depth: u32) -> u32 {
    let whole = runner.graphs.language.step_rows(depth, None);
    (whole / 4).max(whole.min(MIN_SHARED_ROWS))
}

/// A row for each answer that is being written, and rows of prompts for what is left of the step.
pub async fn assemble(runner: &mut Runner, decoders: &mut [&mut Decoder]) -> Result<Step> {
    // For each decoder that wants a step: its tokens that have yet to run, and its place.
    let mut waiting = Vec::new();
    let mut depth = 0;
    let mut has_streams = false;
    for (at, decoder) in decoders.iter_mut().enumerate() {
        if decoder.in_flight.is_none() && decoder.wants_draw() {
            decoder.start(runner);
        }
        if decoder.wants_draw() {
            runner.choose_rope(&decoder.sequence);
            let rows = runner.cache[&decoder.sequence].rows;
            let known = decoder.tokens.len().saturating_sub(rows);
            if known == 0 && runner.changes_rope(&decoder.sequence, rows + 1) {
                // Its state will be computed again, for which the host needs the token in flight.
                continue;
            }
            depth = depth.max(rows as u32);
            has_streams |= decoder.has_drawn && known <= FEW_ROWS;
            waiting.push((known.min(FEW_ROWS + 1), at));
        }
    }
    waiting.sort_unstable();
    let backend = &runner.graphs.language;
    let usual = if has_streams { rows_beside_answers(runner, depth) } else { backend.step_rows(depth, None) };
    // However many answers there are, prompts move too.
    let mut left = usual.max(backend.step_rows(depth, Some(2 * waiting.len() as u32))) as usize;

    let mut step = Step::default();
    for (known, at) in waiting {
        let Decoder { sequence, tokens, sampler, .. } = &*decoders[at];
        let start = runner.cache[sequence].rows;
        let own = match known {
            _ if left == 0 => None,
            0 => Some(runner.step(sequence, vec![Input::Sampled], start).await?),
            _ => runner.next_step(sequence, Some(left as u32), tokens.len() - 1).await?,
        };
        let Some(mut own) = own else { break };
        let rows = own.rows.len();
        // A picture that cannot be cut waits for a step with room.
        if !step.entries.is_empty() && step.batch.rows.len() + rows > runner.graphs.language.max_step_rows() as usize {
            break;
        }
        own.sequences[0].slot = sampler.slot;
        let draws = if own.outputs.is_empty() { Vec::new() } else { vec![sampler.draw(start + rows - 1)] };
        step.entries.push(BatchEntry { decoder: at, rows, draws, draft: Vec::new() });
        step.batch.append(own, runner.raw.width);
        left = left.saturating_sub(rows);
    }
    Ok(step)
}

/// The rows that the only answer has yet to run, then its draft tokens. Each row from its last token on draws.
pub async fn with_draft(runner: &mut Runner, decoder: &Decoder, draft: Vec<u32>) -> Result<Step> {
    let start = runner.cache[&decoder.sequence].rows;
    let last = decoder.tokens.len() - 1;
    let inputs = decoder.tokens[start..].iter().chain(&draft).map(|&token| Input::Token(token));
    let mut batch = runner.step(&decoder.sequence, inputs.collect(), last).await?;
    batch.sequences[0].slot = decoder.sampler.slot;
    let draws = (last..=last + draft.len()).map(|index| decoder.sampler.draw(index)).collect();
    let entries = vec![BatchEntry { decoder: 0, rows: batch.rows.len(), draws, draft }];
    Ok(Step { batch, entries })
}
