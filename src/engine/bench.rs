//! Times prompts and decoding, through the same loop that generation uses.

use super::cache::Sequence;
use super::execute::Runner;
use super::generate::{Decoder, GenerateOptions, Prompt, Sampler, Task};
use super::model::{Input, Model, SharedModel};
use super::schedule::{CallKind, TokenLoop};
use crate::error::Result;
use crate::gpu::{Counts, Profile};
use crate::graph::PAGE_ROWS;
use crate::random::Random;
use web_time::Instant;

/// `prompt` rows, then `drawn` draws, after `depth` rows of seeded cache.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    depth: u32,
    prompt: u32,
    drawn: u32,
}

impl Workload {
    pub fn prefill(rows: u32, depth: u32) -> Self {
        Self { depth, prompt: rows, drawn: 1 }
    }

    pub fn decode(tokens: u32, depth: u32) -> Self {
        Self { depth, prompt: 1, drawn: tokens }
    }

    pub fn rows(&self) -> u32 {
        self.prompt.saturating_add(self.drawn).saturating_sub(1)
    }

    pub fn context(&self) -> u32 {
        self.depth.saturating_add(self.rows()).saturating_add(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub tokens_per_second: f64,
    pub before: Counts,
    pub after: Counts,
}

impl Run {
    pub fn added(&self, count: fn(&Counts) -> u64) -> u64 {
        count(&self.after) - count(&self.before)
    }
}

pub fn greedy() -> GenerateOptions {
    GenerateOptions { temperature: 0.0, ..GenerateOptions::default() }
}

/// The run of median speed among `repeats`, after a warm-up.
pub async fn measure(model: &mut Model, workload: Workload, sampling: &GenerateOptions, repeats: u32) -> Result<Run> {
    let Model { runner, selected, .. } = model;
    seed_cache(runner, selected, workload.depth).await?;
    run(runner, selected, Workload { drawn: workload.drawn.min(4), ..workload }, sampling).await?;
    let mut runs = Vec::new();
    let mut spare_warm_ups = 2;
    while runs.len() < repeats.max(1) as usize {
        let run = run(runner, selected, workload, sampling).await?;
        // Steps grow as the device proves its speed, and the first of each size builds a plan.
        if run.added(|counts| counts.bind_groups) > 0 && workload.prompt > 1 && spare_warm_ups > 0 {
            spare_warm_ups -= 1;
        } else {
            runs.push(run);
        }
    }
    runs.sort_by(|a, b| a.tokens_per_second.total_cmp(&b.tokens_per_second));
    Ok(runs[runs.len() / 2])
}

/// The median of the tokens a second that this many requests draw in all, after a warm-up. Each has its own prompt of
/// one token, and no token ends it.
pub async fn measure_together(
    model: &SharedModel,
    requests: u32,
    drawn: u32,
    sampling: &GenerateOptions,
    repeats: u32,
) -> Result<f64> {
    let mut speeds = Vec::new();
    for round in 0..=repeats.max(1) {
        let drawn = if round == 0 { drawn.min(4) } else { drawn };
        let options = GenerateOptions { max_tokens: Some(drawn), may_draft: false, ..sampling.clone() };
        let start = Instant::now();
        let mut answers = Vec::new();
        let mut random = Random::new(round.into());
        for _ in 0..requests {
            let task = |model: &mut Model| {
                let prompt = vec![random.below(model.runner.vocabulary)];
                Ok(Task { is_end: |_, _| false, ..model.task(Input::Ids(prompt), None, &options)? })
            };
            answers.push(model.enqueue(CallKind::Answer)?.generate_with(&options, task).await?);
        }
        let mut tokens = 0;
        for mut answer in answers {
            answer.text().await?;
            tokens += answer.usage().completion_tokens;
        }
        speeds.extend((round > 0).then(|| f64::from(tokens) / start.elapsed().as_secs_f64()));
    }
    speeds.sort_by(f64::total_cmp);
    Ok(speeds[speeds.len() / 2])
}

/// The seconds of one run, with whatever it has to compile.
pub async fn once(model: &mut Model, workload: Workload) -> Result<f64> {
    let run = run(&mut model.runner, &model.selected, workload, &greedy()).await?;
    Ok(f64::from(workload.rows()) / run.tokens_per_second)
}

/// Time by kernel over one run. `None` on the CPU.
pub async fn profile(model: &mut Model, workload: Workload, sampling: &GenerateOptions) -> Result<Option<Profile>> {
    let Model { runner, selected, .. } = model;
    seed_cache(runner, selected, workload.depth).await?;
    let Some(gpu) = runner.graphs.language.gpu() else { return Ok(None) };
    gpu.profile = Some(Profile::default());
    let result = run(runner, selected, workload, sampling).await;
    let profile = runner.graphs.language.gpu().and_then(|gpu| gpu.profile.take());
    result.map(|_| profile)
}

async fn seed_cache(runner: &mut Runner, sequence: &Sequence, depth: u32) -> Result<()> {
    let rows = depth as usize;
    runner.cache[sequence].set_tokens(&vec![0; rows], 0, &[rows]);
    if rows == 0 {
        return Ok(());
    }
    runner.cache.reserve(sequence, rows)?;
    runner.cache.reserve_ring(sequence, rows..rows)?;
    runner.graphs.language.fill_caches(depth.div_ceil(PAGE_ROWS)).await?;
    runner.restore_checkpoint(sequence, rows, &Random::new(0).normals(runner.size.slot as usize, 0.0, 0.1)).await
}

async fn run(runner: &mut Runner, sequence: &Sequence, workload: Workload, sampling: &GenerateOptions) -> Result<Run> {
    runner.cache[sequence].rewind(workload.depth as usize);
    let mut tokens = runner.cache[sequence].tokens.clone();
    let mut random = Random::new(0);
    tokens.extend((0..workload.prompt).map(|_| random.below(runner.vocabulary)));
    let prompt = Prompt { tokens, checkpoint_positions: Vec::new() };
    let sampler = Sampler::new(runner, sampling.rule()?, &sampling.logit_bias)?;
    let mut decoder = Decoder::new(runner, sequence.clone(), prompt, Some(workload.drawn), sampler)?;
    // Random weights soon repeat themselves.
    decoder.draft.drafter = None;
    let counts = |runner: &mut Runner| runner.graphs.language.gpu().map(|gpu| *gpu.gpu.counts()).unwrap_or_default();
    let before = counts(runner);
    let start = Instant::now();
    let mut token_loop = TokenLoop::default();
    while decoder.room() > 0 {
        token_loop.advance_alone(runner, &mut decoder).await?;
        while decoder.take()?.is_some() {}
    }
    let tokens_per_second = f64::from(workload.rows()) / start.elapsed().as_secs_f64();
    Ok(Run { tokens_per_second, before, after: counts(runner) })
}

/// How many rows the model has computed, for tests of what it does not compute again.
#[cfg(feature = "internals")]
pub fn rows_run(model: &Model) -> usize {
    model.runner.rows_run
}

/// How many steps its answers have taken.
#[cfg(feature = "internals")]
pub fn steps_run(model: &Model) -> usize {
    model.runner.steps_run
}

/// The size of one copy of its recurrent state.
#[cfg(feature = "internals")]
pub fn slot_bytes(model: &Model) -> u64 {
    4 * model.runner.size.slot
}
