//! Runs a test on native kernels.
//!
//! The CPU backend walks the unfused graph. Where the sidecar has a kernel for a node, that kernel's result replaces the
//! CPU's, and goes on to the nodes after it. Those kernels keep their own caches and state on the device.

mod attention;
mod launcher;
mod node;
mod projection;
mod recurrence;
mod rowwise;

use crate::error::Result;
use crate::results::Results;
use launcher::{Launcher, Launches};
use node::{NodeRun, States};
use pollster::block_on;
use std::collections::BTreeMap;
use weft_llm::internals::check::GraphTest;
use weft_llm::internals::cpu::CpuBackend;
use weft_llm::internals::graph::{Node, Op, StateId, StateSize};
use weft_parity_hosts::Device;

/// The ops of the table whose cases the sidecar runs. Of an indexer's, it runs the attention that reads the mask.
pub const SUPPORTED: &[&str] = &[
    "gather",
    "norm",
    "rope",
    "matvec",
    "matmul",
    "fused",
    "experts",
    "attention",
    "latent",
    "masked",
    "indexer",
    "convolve",
    "gated_delta",
    "gated_linear",
    "mamba2",
    "rwkv7",
];

pub fn run(test: &GraphTest, device: &dyn Device, lanes: u32) -> Result<Results> {
    let launcher = &Launcher::new(device, lanes, &test.graph);
    let states = &States::default();
    let mut cpu = block_on(CpuBackend::load(test.graph.clone(), test.config, |_| {}))?;
    let mut rows = Vec::new();
    let mut last_slots = BTreeMap::new();
    for (batch, _) in &test.steps {
        let mut outcome = Ok(());
        let logits = cpu.logits_with_visitor(batch, &mut |values, output| {
            let Node { op, shape } = &test.graph.nodes[values.len()];
            let rows = batch.rows_in(shape.space).len() as u32;
            if outcome.is_ok() {
                outcome = NodeRun { launcher, test, states, batch, values, shape: *shape, rows }.launch(op, output);
            }
        })?;
        outcome?;
        rows.extend(logits.chunks_exact(test.graph.output_width(None) as usize).map(<[f32]>::to_vec));
        last_slots.extend(batch.rows.iter().map(|row| batch.sequence_of(row)).map(|view| (view.slot, view.carry.to)));
    }
    if StateSize::of(&test.graph.states).slot == 0 {
        last_slots.clear();
    }
    for slot in last_slots.into_values() {
        let mut values = cpu.states.read_slot(slot)?;
        let mut start = 0;
        for (state, length) in test.graph.states.iter().map(|state| state.slot_values()).enumerate() {
            if length > 0
                && let Some(own) = states.borrow().get(&(StateId(state), slot))
            {
                launcher.read(own, &mut values[start..start + length])?;
            }
            start += length;
        }
        rows.push(values);
    }
    let Launches { seconds, kernels } = launcher.launches.take();
    Ok(Results { rows, seconds, kernels })
}

impl NodeRun<'_> {
    fn launch(&self, op: &Op, output: &mut [f32]) -> Result<()> {
        let result = match op {
            Op::Gather { table, index, scale } => self.gather(*table, *index, *scale),
            Op::Norm { x, norm } => self.norm(&self.input(*x)?, norm),
            Op::Rope { x, rope } => self.rope(*x, rope),
            Op::Convolve { x, convolution } => self.convolve(*x, convolution),
            Op::MatMul { x, weight } => self.project(*x, *weight, None),
            Op::GroupedMatMul { x, weight, groups } => self.project(*x, *weight, Some(*groups)),
            Op::Attention { parts, attention } => self.attend(parts, attention),
            Op::Recurrence { streams, recurrence, state } => self.recur(*streams, recurrence, *state),
            _ => return Ok(()),
        };
        self.launcher.read(&result?, output)
    }
}
