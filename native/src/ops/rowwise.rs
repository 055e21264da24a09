//! Launches `rowwise.cu`.

use super::node::NodeRun;
use crate::error::Result;
use pollster::block_on;
use std::f64::consts::TAU;
use weft_llm::internals::graph::*;
use weft_parity_hosts::Buffer;

impl NodeRun<'_> {
    pub(super) fn gather(&self, table: WeightId, index: GatherIndex, scale: f32) -> Result<Buffer> {
        let token = |row: &Row| if let Input::Token(token) = row.input { Some(token) } else { None };
        let indices: Option<Vec<u32>> = match index {
            GatherIndex::Token => self.batch.rows.iter().map(token).collect(),
            GatherIndex::Position => Some(self.batch.rows.iter().map(|row| row.position[0]).collect()),
            GatherIndex::Segment => Some(self.batch.rows.iter().map(|row| row.segment).collect()),
            GatherIndex::Listed(list) => Some(self.values[list.0].iter().map(|row| row.to_bits()).collect()),
            GatherIndex::Fetched | GatherIndex::Weighted(_) => None,
        };
        let indices = indices.ok_or("the sidecar gathers only by token, position, segment or hash")?;
        let launcher = self.launcher;
        let table = self.launcher.matrix(table)?;
        let out = self.output()?;
        let params = [&table.params[..], &[indices.len() as u32, scale.to_bits()]];
        launcher.launch_threads(
            "gather",
            self.length(),
            &params,
            &[&table.blocks, &table.codebook, &launcher.upload(&indices)?, &out],
        )?;
        Ok(out)
    }

    pub(super) fn norm(&self, x: &Buffer, norm: &Norm) -> Result<Buffer> {
        let weight = self.launcher.vector(Some(norm.weight))?;
        let bias = self.launcher.vector(norm.bias)?;
        let out = self.output()?;
        let length = self.test.graph[norm.weight].columns();
        let centers = norm.kind == NormKind::Layer;
        let params = [norm.size, length, centers.into(), norm.bias.is_some().into(), norm.epsilon.to_bits()];
        self.launcher.launch_groups(
            "normalize_runs",
            self.length() / norm.size,
            &[&params],
            &[x, &weight, &bias, &out],
        )?;
        Ok(out)
    }

    pub(super) fn rope(&self, x: ValueId, rope: &Rope) -> Result<Buffer> {
        let mut turns = Vec::new();
        for divisors in [rope.divisors, rope.long.map(|long| long.divisors).or(rope.divisors)] {
            let divisors = divisors.map(|weight| block_on(self.test.graph[weight].read_values())).transpose()?;
            let turn =
                |pair| ((rope.frequency(pair, divisors.as_deref()) / TAU).rem_euclid(1.0) * 2f64.powi(64)) as u64;
            turns.extend((0..rope.pairs() as usize).map(turn));
        }
        let turns = self.launcher.upload(&turns)?;
        let axes = self.launcher.upload(&Vec::from_iter(rope.axes.iter().map(|&axis| u32::from(axis))))?;
        let rows = self.batch.rows_in(self.shape.space).into_iter().map(|row| self.batch.rows[row as usize]);
        let positions =
            rows.map(|Row { position: [time, height, width], is_long, .. }| [time, height, width, is_long.into()]);
        let Growth { rate, period } = rope.growth.unwrap_or(Growth { rate: 0.0, period: 1 });
        let positions = self.launcher.upload(&Vec::from_iter(positions))?;
        let x = self.input(x)?;
        let heads = self.shape.width / rope.head_size;
        let is_adjacent = rope.pairing == Pairing::Adjacent;
        let params = [
            &[self.rows, heads, rope.head_size, rope.pairs()][..],
            &[rope.offset, is_adjacent.into(), rope.lag, period, rope.magnitude.to_bits(), rate.to_bits()],
        ];
        self.launcher.launch_threads(
            "rope",
            self.rows * heads * rope.pairs(),
            &params,
            &[&turns, &axes, &positions, &x],
        )?;
        Ok(x)
    }

    pub(super) fn convolve(&self, x: ValueId, convolution: &Convolution) -> Result<Buffer> {
        let Convolution { taps, channels, weight, history } = *convolution;
        let x = self.input(x)?;
        let factors = self.launcher.vector(Some(weight))?;
        let out = self.output()?;
        for Span { rows, carry } in self.batch.spans() {
            let [before, after] = self.carry(history, carry)?;
            let width = self.shape.width;
            let params = [rows.start as u32, rows.len() as u32, taps, channels, width];
            let threads = (rows.len() as u32 + taps - 1) * width;
            self.launcher.launch_threads("convolve", threads, &[&params], &[&x, &factors, &before, &after, &out])?;
        }
        Ok(out)
    }
}
