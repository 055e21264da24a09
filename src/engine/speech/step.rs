//! One step for the windows of several recordings. Each is encoded alone, and then they are decoded together.

use super::window::{Need, Window};
use crate::engine::execute::Runner;
use crate::error::{Result, error};
use crate::graph::{Batch, Input, Output, PAGE_ROWS, Precision, SequenceView};

/// Takes the windows a little further, until each has its result. After an error, or if the future is dropped, the step
/// can be tried again.
pub async fn step_windows(runner: &mut Runner, windows: &mut [&mut Window]) -> Result<()> {
    for slot in 0..runner.max_running {
        if windows.iter().all(|window| window.slot != Some(slot))
            && let Some(waiting) = windows.iter_mut().find(|window| window.slot.is_none())
        {
            waiting.slot = Some(slot);
        }
    }
    // Work that cannot be shared goes first, so that the most windows share the rest.
    let needs = [Need::Alignment, Need::Encoding, Need::Logits];
    let has = |window: &Window, need: Need| window.slot.is_some() && window.need() == need;
    let Some(need) = needs.into_iter().find(|&need| windows.iter().any(|window| has(window, need))) else {
        return Ok(());
    };
    let mut due = Vec::from_iter(windows.iter_mut().map(|window| &mut **window).filter(|window| has(window, need)));
    match need {
        Need::Encoding => encode(runner, due[0]).await?,
        Need::Logits => decode(runner, &mut due).await?,
        Need::Alignment => {
            let mut batch = empty_batch(runner, Output::AlignmentQueries);
            push_tokens(&mut batch, due[0]);
            due[0].take_queries(&runner.graphs.language.outputs(&batch).await?);
        }
    }
    runner.steps_run += 1;
    Ok(())
}

fn empty_batch(runner: &Runner, output: Output) -> Batch {
    Batch { output: Some(output), precision: runner.precision.unwrap_or(Precision::Fast), ..Batch::default() }
}

fn view_of(window: &Window) -> SequenceView {
    let slot = window.slot.unwrap_or(0);
    let pages = |rows: usize| {
        let count = (rows as u32).div_ceil(PAGE_ROWS);
        (slot * count..(slot + 1) * count).collect()
    };
    SequenceView { slot, pages: pages(window.speech.context), ring: pages(window.speech.rows), ..Default::default() }
}

async fn encode(runner: &mut Runner, window: &mut Window) -> Result<()> {
    let rows = window.speech.rows;
    let mut batch = empty_batch(runner, Output::AlignmentKeys);
    batch.raw = window.speech.settings.encoder_input(&window.features, rows);
    batch.push_text(view_of(window), 0, (0..rows as u32).map(Input::Raw));
    batch.outputs.extend((0..rows as u32).filter(|_| window.task.words));
    window.keys = Some(runner.graphs.language.outputs(&batch).await?);
    Ok(())
}

/// Adds the window's tokens that have yet to run. Returns how many it has in all, and how many give outputs.
fn push_tokens(batch: &mut Batch, window: &Window) -> [usize; 2] {
    let tokens = window.tokens();
    let outputs = window.outputs(tokens.len());
    batch.outputs.extend(outputs.iter().map(|place| (batch.rows.len() + place - window.computed) as u32));
    batch.push_text(
        view_of(window),
        window.computed as u32,
        tokens[window.computed..].iter().copied().map(Input::Token),
    );
    [tokens.len(), outputs.len()]
}

async fn decode(runner: &mut Runner, windows: &mut [&mut Window]) -> Result<()> {
    let mut batch = empty_batch(runner, Output::Logits);
    let most_rows = runner.graphs.language.max_step_rows() as usize;
    let mut counts = Vec::new();
    for window in windows.iter() {
        if !counts.is_empty() && batch.rows.len() + window.tokens().len() - window.computed > most_rows {
            break;
        }
        counts.push(push_tokens(&mut batch, window));
    }
    let mut all = runner.graphs.language.outputs(&batch).await?;
    runner.note_progress();
    let width = runner.vocabulary as usize;
    let mut rest = &mut all[..];
    for (window, [length, outputs]) in windows.iter_mut().zip(counts) {
        let logits;
        (logits, rest) = rest.split_at_mut(outputs * width);
        if logits.iter().fold(true, |all, logit| all & logit.is_finite()) {
            window.take_logits(logits, width, length);
        } else {
            window.result =
                Some(Err(error!(NonFinite, "the model gave a NaN or an infinity; its weights may be damaged")));
        }
    }
    Ok(())
}
