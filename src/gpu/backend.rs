//! Runs batches by replaying plans.

use super::device::Buffer;
use super::dispatch::Work;
use super::frames::StepKind;
use super::layout::{CacheShard, Layout};
use super::plan::Plan;
use super::queue::{Queue, Readback};
use super::recipe::{PlanKey, Recipe};
use super::repack::repack;
use super::resident::{Resident, Uploader};
use super::step::{self, NONE, StepSize};
use super::transfer::Transfer;
use super::{Capabilities, Gpu, Profile};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::format::random_values;
use crate::graph::{Batch, Draw, Lora, Precision, TokenMask, TokenRecord};
use crate::platform::{Stopping, option_name};
use crate::random::Random;
use std::collections::HashMap;
use std::sync::Arc;

/// Fewer rows than this would waste the matmul's tile, and hardly shorten a dispatch.
const MIN_PROMPT_ROWS: u32 = 16;
/// Steps of fewer rows lose much speed, so for this many a dispatch may take two frames.
const EFFICIENT_ROWS: u32 = 64;

pub struct GpuBackend {
    pub gpu: Arc<Gpu>,
    pub layout: Layout,
    /// The layout without the LoRA, while there is one.
    base: Option<Layout>,
    /// While this is set, steps run one dispatch at a time and are timed into it.
    pub profile: Option<Profile>,
    /// The timing of kernels that the load did not wait for. It ends after the compilation that it is in.
    pub late_tuning: Option<Stopping>,
    resident: Resident,
    plans: HashMap<PlanKey, Plan>,
    queue: Queue,
    /// The most work of either kind that any one dispatch of a prompt has.
    peak_work: Work,
    poisoned: bool,
}

/// One replay of a plan: the body on all the rows of a batch, and then the head on some of its output rows.
struct Pass<'a> {
    key: PlanKey,
    batch: &'a Batch,
    outputs: &'a [u32],
    draws: &'a [Draw],
    /// An earlier pass has run the body, and this one only takes further output rows.
    head_only: bool,
}

impl Pass<'_> {
    fn needs_masks(&self) -> bool {
        self.draws.iter().any(|draw| draw.rule.uses_mask)
    }
}

impl GpuBackend {
    /// `loaded` is told the bytes of each piece of weights read.
    pub async fn load(gpu: Arc<Gpu>, layout: Layout, loaded: impl FnMut(u64)) -> Result<Self> {
        let resident = Resident::load(&gpu, &layout, loaded).await?;
        let queue = Queue::new(&gpu, 4 * u64::from(layout.step_rows())).await?;
        let recipe = Recipe::new(&layout, PlanKey::new(layout.step_rows() as usize, 1, false), true);
        let mut peak_work = Work { fixed: 1.0, per_key: 1.0 };
        for dispatch in &recipe.dispatches[..recipe.head] {
            peak_work.fixed = peak_work.fixed.max(dispatch.work.fixed);
            peak_work.per_key = peak_work.per_key.max(dispatch.work.per_key);
        }
        Ok(Self {
            gpu,
            layout,
            base: None,
            profile: None,
            late_tuning: None,
            resident,
            plans: HashMap::new(),
            queue,
            peak_work,
            poisoned: false,
        })
    }

    /// The layout without any LoRA.
    pub fn base_layout(&self) -> &Layout {
        self.base.as_ref().unwrap_or(&self.layout)
    }

    /// Changes which kernels later plans use. The size of a binding must stay as it is.
    pub fn set_capabilities(&mut self, capabilities: Capabilities) {
        self.layout.capabilities = capabilities;
        if let Some(base) = &mut self.base {
            base.capabilities = capabilities;
        }
        self.plans.clear();
    }

    /// After a failure, the LoRA is as it was.
    pub async fn set_lora(&mut self, lora: Option<&Lora>) -> Result<()> {
        let base = self.base.as_ref().unwrap_or(&self.layout);
        let layout = match lora {
            Some(lora) => base.with_lora(lora)?,
            None => base.clone(),
        };
        self.resident.replace_weights(&self.gpu, &layout, base.shards.len()).await?;
        let before = std::mem::replace(&mut self.layout, layout);
        let base = self.base.take().unwrap_or(before);
        self.base = lora.is_some().then_some(base);
        self.plans.clear();
        Ok(())
    }

    /// `lora` is the one that is set, with another scale. That is a uniform, so nothing is uploaded or compiled.
    pub async fn scale_lora(&mut self, lora: &Lora) -> Result<()> {
        let layout = self.base_layout().with_lora(lora)?;
        self.release_activations().await?;
        self.layout = layout;
        Ok(())
    }

    /// The next step makes its plan again, from the pipelines that are already compiled.
    pub async fn release_activations(&mut self) -> Result<()> {
        self.queue.drain(&self.gpu).await?;
        self.plans.clear();
        self.resident.scratch.clear();
        Ok(())
    }

    pub fn plans(&self) -> usize {
        self.plans.len()
    }

    /// The most rows that a step from this depth should have.
    pub fn step_rows(&self, depth: u32) -> u32 {
        let limit = self.layout.step_rows();
        let per_row = self.peak_work.fixed.max(self.peak_work.per_key * f64::from(depth + limit));
        let mut within_budget = (self.queue.pacer.dispatch_budget() / per_row) as u32;
        if self.gpu.paces_frames() {
            let within_frame = (self.queue.frames.budget(StepKind::Prompt) / per_row) as u32;
            within_budget = within_budget.min(within_frame.max(within_frame.saturating_mul(2).min(EFFICIENT_ROWS)));
        }
        limit.min(1 << within_budget.max(MIN_PROMPT_ROWS).ilog2())
    }

    /// Whether the batch's activations may be rounded to 8 bits here.
    pub fn rounds(&self, batch: &Batch) -> bool {
        let Layout { graph, capabilities, .. } = &self.layout;
        batch.precision == Precision::Fast && capabilities.uses_int8(batch.rows.len() as u32) && graph.is_quantized()
    }

    /// Steps of both precisions share a plan where they would have the same kernels.
    fn key_of(&self, batch: &Batch, outputs: usize, samples: bool) -> PlanKey {
        let precision = if self.rounds(batch) { Precision::Fast } else { Precision::Exact };
        PlanKey { precision, ..PlanKey::of(batch, outputs, samples) }
    }

    /// Passes the logits of the batch's output rows to `take`, a row at a time.
    pub async fn logits(&mut self, batch: &Batch, mut take: impl FnMut(&[f32]) -> Result<()>) -> Result<()> {
        let slice_rows = self.layout.slice_rows(batch.output) as usize;
        let width = self.layout.graph.output_width(batch.output) as usize;
        let key = self.key_of(batch, batch.outputs.len().min(slice_rows), false);
        self.queue.discard_results();
        let body_only = Pass { key, batch, outputs: &[], draws: &[], head_only: false };
        if batch.outputs.is_empty() {
            self.run(&body_only).await?;
        }
        for (index, outputs) in batch.outputs.chunks(slice_rows).enumerate() {
            self.run(&Pass { outputs, head_only: index > 0, ..body_only }).await?;
            let words = self.queue.take_result(&self.gpu).await?;
            let view = self.plans[&key].recipe.logits;
            for row in bytemuck::cast_slice::<_, f32>(&words).chunks_exact(view.stride as usize) {
                take(&row[view.offset as usize..][..width])?;
            }
        }
        Ok(())
    }

    /// Queues the batch, and a draw for each output row. It does not wait for the result.
    ///
    /// If a draw uses a mask, `masks` is called once the device has all the work before the sampler.
    pub async fn submit(
        &mut self,
        batch: &Batch,
        draws: &[Draw],
        masks: impl FnOnce() -> Vec<TokenMask>,
    ) -> Result<()> {
        ensure!(draws.len() <= self.layout.slice_rows(None) as usize, InvalidInput, "too many draws in one step");
        let key = self.key_of(batch, draws.len(), true);
        let pass = Pass { key, batch, outputs: &batch.outputs, draws, head_only: false };
        let size = self.run(&pass).await?;
        if pass.needs_masks() {
            self.run_sampler(key, &size, &masks()).await?;
        }
        Ok(())
    }

    /// The tokens of the oldest step that drew any. `None` stands for a row with a non-finite logit.
    pub async fn take_tokens(&mut self) -> Result<Vec<Option<u32>>> {
        let words = self.queue.take_result(&self.gpu).await?;
        Ok(words.into_iter().map(|token| (token != NONE).then_some(token)).collect())
    }

    pub fn discard_tokens(&mut self) {
        self.queue.discard_results();
    }

    /// Whether another step can be queued without waiting, and without holding back tokens that have arrived.
    pub fn has_room(&self) -> bool {
        self.queue.has_room(&self.gpu)
    }

    pub async fn set_records(&mut self, slot: u32, records: &[TokenRecord]) -> Result<()> {
        let offset = u64::from(slot) * self.layout.record_bytes();
        let bytes = bytemuck::cast_slice(records);
        self.gpu.checked(|| self.gpu.write(&self.resident.records, offset, bytes)).await
    }

    /// Its calls take effect after every step submitted so far.
    pub fn transfer(&self) -> Transfer<'_> {
        Transfer { gpu: &self.gpu, layout: &self.layout, resident: &self.resident }
    }

    /// Fills the first `pages` pages of every cache with seeded values.
    pub async fn fill_caches(&mut self, pages: u32) -> Result<()> {
        let mut uploader = Uploader::new(&self.gpu);
        for (shard @ CacheShard { format, .. }, buffer) in self.layout.caches.iter().zip(&self.resident.caches) {
            let entries = format.cache.page_entries() as usize;
            let values =
                random_values(format.kv.dtype(), entries * format.cache.entry_values(), 1.0, &mut Random::new(0));
            let bytes = format.pack(entries, &mut &values[..]);
            for page in shard.pages.start..shard.pages.end.min(pages) {
                uploader.write(buffer, u64::from(page - shard.pages.start) * format.bytes(), &bytes).await?;
            }
        }
        uploader.flush().await
    }

    /// For checks. Fills all state with NaN, and from now on does so before each step to the activations, which
    /// share no buffer. A value that a kernel reads or leaves without writing it then shows in the result.
    pub async fn poison(&mut self) -> Result<()> {
        self.poisoned = true;
        self.plans.clear();
        fill_with_nan(&self.gpu, &self.resident.slots).await?;
        fill_with_nan(&self.gpu, &self.resident.caches).await
    }

    /// A pass that needs masks stops before the sampler, and leaves that to [`Self::run_sampler`].
    async fn run(&mut self, pass: &Pass<'_>) -> Result<StepSize> {
        let Pass { key, batch, outputs, draws, head_only } = *pass;
        let limit = self.layout.step_rows() as usize;
        ensure!((1..=limit).contains(&batch.rows.len()), InvalidInput, "a step has 1 to {limit} rows");
        if !self.plans.contains_key(&key) {
            let recipe = Recipe::new(&self.layout, key, !self.poisoned);
            let with_remedy = |cause: Error| match cause.kind() {
                ErrorKind::OutOfMemory => cause.followed_by(format_args!(
                    "a smaller context ({}) would free up to {} MiB",
                    option_name("--ctx", "the option ctx"),
                    self.layout.cache_bytes() >> 20
                )),
                _ => cause,
            };
            let plan = Plan::new(&self.gpu, &mut self.resident, recipe).await.map_err(with_remedy)?;
            self.plans.insert(key, plan);
        }
        let Self { gpu, layout, resident, queue, plans, .. } = self;
        if self.poisoned && !head_only {
            fill_with_nan(gpu, &resident.scratch).await?;
        }
        let plan = &plans[&key];
        let (words, size) = step::encode(batch, outputs, draws);
        let recipe = &plan.recipe;
        let start = if head_only { recipe.head } else { 0 };
        let end = if outputs.is_empty() {
            recipe.head
        } else if pass.needs_masks() {
            recipe.sampler
        } else {
            recipe.dispatches.len()
        };
        let mut commands = plan.commands(start..end, &size);

        // Only the body reads raw rows, and the rows of a table that stays in its file.
        let raw = recipe.raw.filter(|_| !head_only);
        let table = layout.graph.fetched.as_ref().filter(|_| !head_only);
        let fetched_rows = table.map(|table| repack(table.dtype, table.columns(), &batch.fetched));
        let fetched = fetched_rows.zip(layout.fetched_shard());
        let write_batch = || {
            gpu.write(&resident.batch, 0, bytemuck::cast_slice(&words));
            if let Some(raw) = raw {
                gpu.write(resident.buffer(raw.buffer, &plan.scratch), 0, bytemuck::cast_slice(&batch.raw));
            }
            if let Some((rows, shard)) = &fetched {
                gpu.write(&resident.weights[*shard], 0, rows);
            }
        };
        if let Some(profile) = &mut self.profile {
            queue.drain(gpu).await?;
            gpu.checked(write_batch).await?;
            profile.run(gpu, &queue.pacer, &std::mem::take(&mut commands)).await?;
        }

        let readback = if outputs.is_empty() || pass.needs_masks() {
            None
        } else if key.samples {
            Some(tokens_readback(resident, layout, &size))
        } else {
            let source = resident.buffer(recipe.logits.buffer, &plan.scratch);
            let bytes = 4 * u64::from(size.outputs) * u64::from(recipe.logits.stride);
            Some(Readback { source, offset: 0, bytes })
        };
        queue.run(gpu, kind_of(&size), write_batch, &commands, readback).await?;
        Ok(size)
    }

    /// Finishes a pass that needs masks.
    async fn run_sampler(&mut self, key: PlanKey, size: &StepSize, masks: &[TokenMask]) -> Result<()> {
        let Self { gpu, layout, resident, queue, plans, .. } = self;
        let plan = &plans[&key];
        let commands = plan.commands(plan.recipe.sampler..plan.recipe.dispatches.len(), size);
        let write_masks = || {
            for TokenMask { slot, words } in masks {
                gpu.write(&resident.masks, u64::from(*slot) * layout.mask_bytes(), bytemuck::cast_slice(words));
            }
        };
        queue.run(gpu, kind_of(size), write_masks, &commands, Some(tokens_readback(resident, layout, size))).await
    }
}

fn kind_of(size: &StepSize) -> StepKind {
    if size.rows < MIN_PROMPT_ROWS { StepKind::Decoding } else { StepKind::Prompt }
}

/// The tokens that a step draws. They follow the last token of each sequence's slot.
fn tokens_readback<'a>(resident: &'a Resident, layout: &Layout, size: &StepSize) -> Readback<'a> {
    Readback {
        source: &resident.tokens,
        offset: 4 * u64::from(layout.config.slots),
        bytes: 4 * u64::from(size.outputs),
    }
}

async fn fill_with_nan(gpu: &Gpu, buffers: &[Buffer]) -> Result<()> {
    let mut uploader = Uploader::new(gpu);
    for buffer in buffers {
        // All bits set is a NaN in f32 and in f16.
        uploader.write(buffer, 0, &vec![0xff; buffer.size() as usize]).await?;
    }
    uploader.flush().await
}
