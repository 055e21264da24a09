//! Launches `recurrence.cu` and `chunked.cu`.

use super::node::NodeRun;
use crate::error::Result;
use weft_llm::internals::gpu::choice::{is_chunked, row_bucket};
use weft_llm::internals::graph::*;
use weft_parity_hosts::Buffer;
use weft_parity_hosts::source::{CHUNK, LARGEST_HEAD};

/// The vectors in `enum Staged`, and in `enum Decayed`.
const STAGED: u32 = 6;
const DECAYED: u32 = 3;

impl NodeRun<'_> {
    pub(super) fn recur(&self, streams: Streams<ValueId>, recurrence: &Recurrence, state: StateId) -> Result<Buffer> {
        let launcher = self.launcher;
        let Recurrence { rule, heads, head_size: size, scale, .. } = *recurrence;
        let key_size = recurrence.key_size();
        if key_size > LARGEST_HEAD {
            return Err(format!("the sidecar's recurrences take heads of up to {LARGEST_HEAD}, not {key_size}").into());
        }
        let staged = self.stage(streams, recurrence)?;
        let mut out = self.output()?;
        let has_channel_decay = self.width(streams.log_decay) != heads;
        for Span { rows, carry } in self.batch.spans() {
            let [before, after] = self.carry(state, carry)?;
            let count = rows.len() as u32;
            let params = [&heads_params(recurrence)[..], &[rows.start as u32, count, scale.to_bits()]];
            // The form that WGSL takes, so that the two can be set against each other.
            if is_chunked(row_bucket(self.rows), self.test.chunked_from, rule, has_channel_decay) {
                let tasks = count.div_ceil(CHUNK) * heads;
                let vectors = launcher.poisoned((tasks * (DECAYED * CHUNK + 1) * key_size) as usize)?;
                let scores = launcher.poisoned((tasks * 2 * CHUNK * CHUNK) as usize)?;
                launcher.launch_groups("chunk_scores", tasks, &params, &[&staged, &vectors, &scores])?;
                let buffers = [&staged, &vectors, &scores, &before, &after, &out];
                launcher.launch_threads("chunk_scan", heads * size, &params, &buffers)?;
            } else {
                let kernel =
                    if matches!(key_size, 64 | 128) { format!("recur_{key_size}") } else { "recur_any".into() };
                launcher.launch_threads(&kernel, heads * size, &params, &[&staged, &before, &after, &out])?;
            }
        }
        if let Some(norm) = &recurrence.norm {
            out = self.norm(&out, norm)?;
        }
        let bonus = recurrence.bypass();
        if bonus.is_some() || streams.gate.is_some() {
            let params =
                [&heads_params(recurrence)[..], &[self.rows, bonus.is_some().into(), streams.gate.is_some().into()]];
            let buffers = [&staged, &launcher.vector(bonus)?, &self.optional_input(streams.gate)?, &out];
            launcher.launch_threads("finish_heads", self.length(), &params, &buffers)?;
        }
        Ok(out)
    }

    fn stage(&self, streams: Streams<ValueId>, recurrence: &Recurrence) -> Result<Buffer> {
        let Streams { q, k, v, log_decay, rate, erase, .. } = streams;
        let inputs = [Some(q), Some(k), Some(v), Some(log_decay), rate, erase];
        let epsilon = if let Rule::Delta { epsilon } = recurrence.rule { epsilon } else { L2_NORM_EPSILON };
        let params = [
            &heads_params(recurrence)[..],
            &[self.rows, (recurrence.order == HeadOrder::Grouped).into()],
            &inputs.map(|input| input.map_or(0, |input| self.width(input))),
            &[epsilon.to_bits()],
        ];
        let inputs = inputs.into_iter().map(|input| self.optional_input(input)).collect::<Result<Vec<_>>>()?;
        let room = recurrence.head_size.max(recurrence.key_size());
        let staged = self.launcher.poisoned((STAGED * self.rows * recurrence.heads * room) as usize)?;
        let threads = self.rows * recurrence.heads * self.launcher.lanes;
        self.launcher.launch_threads(
            "stage_heads",
            threads,
            &params,
            &Vec::from_iter(inputs.iter().chain([&staged])),
        )?;
        Ok(staged)
    }
}

/// `Heads` in `recurrence.cu`.
fn heads_params(recurrence: &Recurrence) -> [u32; 4] {
    let rule = match recurrence.rule {
        Rule::Delta { .. } => 0,
        Rule::Linear { balanced: false } => 1,
        Rule::Linear { balanced: true } => 2,
        Rule::Rwkv7 { .. } => 3,
        Rule::Mamba2 { .. } => 4,
    };
    [rule, recurrence.heads, recurrence.head_size, recurrence.key_size()]
}
