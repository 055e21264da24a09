//! Simple layers, by GGUF's names for their tensors.

use crate::error::{Result, ensure};
use crate::graph::{Expr, GatherIndex, Norm, NormKind, Unary, ValueId, WeightId};
use crate::models::net::{Net, product};
use std::ops::Range;

impl Net<'_> {
    /// The batch's rows: each token's embedding times `scale`, and raw rows as they are.
    pub fn inputs(&mut self, scale: f32) -> Result<ValueId> {
        let tokens = self.embedding("token_embd", GatherIndex::Token, scale)?;
        self.graph.splice(tokens, 0, false)
    }

    pub fn embedding(&mut self, name: &str, index: GatherIndex, scale: f32) -> Result<ValueId> {
        let table = self.graph.weight(&format!("{name}.weight"), self.width, None)?;
        let rows = self.graph.scaled_gather(table, index, scale);
        self.scaled(name, rows)
    }

    /// `x`, which `name.weight` made, times `name.scale` if the file has it.
    pub fn scaled(&mut self, name: &str, x: ValueId) -> Result<ValueId> {
        self.times_scalar(&format!("{name}.scale"), x)
    }

    /// `x` times the one number in the tensor `name`, if the file has it.
    pub fn times_scalar(&mut self, name: &str, x: ValueId) -> Result<ValueId> {
        if !self.graph.has(name) {
            return Ok(x);
        }
        // As a vector, so that projections with different scales still join.
        let width = self.graph.width(x);
        let repeated = move |scale: Vec<f32>| scale.repeat(width as usize);
        let scale = self.graph.tensor(name, 1, Some(1))?.to_vector(width.into(), repeated)?;
        let scale = self.graph.add_weight(name, scale);
        self.graph.map(Expr::from(x) * Expr::vector(scale))
    }

    /// `name.weight`, and `name.scale` and `name.bias` if the file has them.
    pub fn linear(&mut self, name: &str, x: ValueId, outputs: u32) -> Result<ValueId> {
        let weight = self.graph.weight(&format!("{name}.weight"), self.graph.width(x), Some(outputs))?;
        self.linear_with(name, x, weight)
    }

    /// The same, with a weight that is made from the file's.
    pub fn linear_with(&mut self, name: &str, x: ValueId, weight: WeightId) -> Result<ValueId> {
        let product = self.graph.matmul(x, weight)?;
        let outputs = self.graph.width(product);
        let product = self.scaled(name, product)?;
        match self.graph.optional_vector(&format!("{name}.bias"), outputs)? {
            Some(bias) => self.graph.map(Expr::from(product) + Expr::vector(bias)),
            None => Ok(product),
        }
    }

    /// A table with a row of `columns` for each token.
    pub fn token_table(&mut self, name: &str, columns: u32) -> Result<WeightId> {
        let tokens = self.graph.tensor("token_embd.weight", self.width, None)?.rows();
        self.graph.weight(&format!("{name}.weight"), columns, Some(tokens))
    }

    /// Reorders, as it loads, a matrix whose rows are `count` groups (heads or experts) of `size`. The result has the
    /// rows `runs[0]` of every group, then the rows `runs[1]` of every group, and so on.
    pub fn regrouped_weight(
        &mut self,
        name: &str,
        columns: u32,
        [count, size]: [u32; 2],
        runs: &[Range<u32>],
    ) -> Result<WeightId> {
        let rows = runs
            .iter()
            .flat_map(|run| (0..count).flat_map(move |group| run.clone().map(move |row| group * size + row)));
        self.graph.picked_weight(name, [columns, product([count, size])?], rows)
    }

    /// `length` numbers from `first` on, among the `all` of the tensor `name`, whatever its shape.
    pub fn flat_vector(&mut self, name: &str, all: u32, [first, length]: [u32; 2]) -> Result<WeightId> {
        let columns = self.graph.find(name).map(|tensor| tensor.columns()).filter(|&own| all.is_multiple_of(own));
        let columns = columns.unwrap_or(all);
        let part = move |values: Vec<f32>| values[first as usize..][..length as usize].to_vec();
        let vector = self.graph.tensor(name, columns, Some(all / columns))?.to_vector(length.into(), part)?;
        Ok(self.graph.add_weight(name, vector))
    }

    /// `x` times a number.
    pub fn times(&mut self, x: ValueId, factor: f64) -> Result<ValueId> {
        if factor == 1.0 { Ok(x) } else { self.graph.map(Expr::from(x) * factor as f32) }
    }

    /// [`Self::linear`], with its outputs in the order of [`Self::regrouped_weight`].
    pub fn regrouped_linear(
        &mut self,
        name: &str,
        x: ValueId,
        groups: [u32; 2],
        runs: &[Range<u32>],
    ) -> Result<ValueId> {
        ensure!(!self.graph.has(&format!("{name}.bias")), Unsupported, "tensor {name}.bias is not supported");
        let weight = self.regrouped_weight(&format!("{name}.weight"), self.graph.width(x), groups, runs)?;
        let product = self.graph.matmul(x, weight)?;
        self.scaled(name, product)
    }

    /// Two projections of `x`: from the one matrix `fused` if the file has it, or else from a matrix each.
    pub fn fused_or_separate(
        &mut self,
        fused: &str,
        separate: [&str; 2],
        x: ValueId,
        widths: [u32; 2],
    ) -> Result<[ValueId; 2]> {
        if self.graph.has(&format!("{fused}.weight")) {
            let both = self.linear(fused, x, widths[0] + widths[1])?;
            return self.split(both, widths);
        }
        Ok([self.linear(separate[0], x, widths[0])?, self.linear(separate[1], x, widths[1])?])
    }

    /// A projection, and an RMS norm of its result.
    pub fn normed_linear(&mut self, [linear, norm]: [&str; 2], x: ValueId, outputs: u32) -> Result<ValueId> {
        let projected = self.linear(linear, x, outputs)?;
        self.norm(norm, projected, NormKind::Rms, outputs)
    }

    /// Two linear layers with these outputs, and an activation between them.
    pub fn two_layers(&mut self, names: [&str; 2], x: ValueId, outputs: [u32; 2], between: Unary) -> Result<ValueId> {
        let first = self.linear(names[0], x, outputs[0])?;
        let activated = self.graph.map(Expr::from(first).then(between))?;
        self.linear(names[1], activated, outputs[1])
    }

    /// Projects down to the rank that the first matrix has, and back up to the model's width.
    pub fn low_rank(&mut self, [down, up]: [&str; 2], x: ValueId, between: Option<Unary>) -> Result<ValueId> {
        let rank = self.graph.tensor(&format!("{down}.weight"), self.width, None)?.rows();
        let mut narrow = self.linear(down, x, rank)?;
        if let Some(function) = between {
            narrow = self.graph.map(Expr::from(narrow).then(function))?;
        }
        self.linear(up, narrow, self.width)
    }

    pub fn vector(&mut self, name: &str, length: u32) -> Result<Expr> {
        self.graph.vector(name, length).map(Expr::vector)
    }

    /// Consecutive slices of these widths.
    pub fn split<const N: usize>(&mut self, x: ValueId, widths: [u32; N]) -> Result<[ValueId; N]> {
        let mut parts = [x; N];
        let mut offset = 0;
        for (part, width) in parts.iter_mut().zip(widths) {
            *part = self.graph.slice(x, offset, width)?;
            offset += width;
        }
        Ok(parts)
    }

    /// Normalises each run of `size` columns.
    pub fn norm(&mut self, name: &str, x: ValueId, kind: NormKind, size: u32) -> Result<ValueId> {
        let norm = self.norm_weights(name, kind, size)?;
        self.graph.norm(x, norm)
    }

    /// An RMS norm without weights.
    pub fn weightless_norm(&mut self, x: ValueId, size: u32) -> Result<ValueId> {
        let weight = self.graph.ones(size, 1)?;
        self.norm_with(weight, x)
    }

    /// An RMS norm of each run that is as long as `weight`.
    pub fn norm_with(&mut self, weight: WeightId, x: ValueId) -> Result<ValueId> {
        let epsilon = self.epsilon(NormKind::Rms)?;
        let size = self.graph.columns(weight);
        self.graph.norm(x, Norm { kind: NormKind::Rms, size, epsilon, weight, bias: None })
    }

    /// An RMS norm of each residual stream, with weights of its own.
    pub fn stream_norm(&mut self, name: &str, x: ValueId) -> Result<ValueId> {
        let normed =
            self.vector(&format!("{name}.weight"), self.graph.width(x))? * self.weightless_norm(x, self.width)?;
        self.graph.map(normed)
    }

    fn epsilon(&self, kind: NormKind) -> Result<f32> {
        let setting = match kind {
            NormKind::Rms => "attention.layer_norm_rms_epsilon",
            NormKind::Layer => "attention.layer_norm_epsilon",
        };
        // llama.cpp's converter takes ModernBERT's `norm_eps` for that of an RMS norm.
        let other = self.float("attention.layer_norm_rms_epsilon")?.filter(|_| self.family == "modern-bert");
        // A projector has one setting for both kinds.
        let shared = self.float("attention.layer_norm_epsilon")?.filter(|_| self.family.starts_with("clip."));
        Ok(self.required(setting, self.float(setting)?.or(other).or(shared))? as f32)
    }

    pub fn norm_weights(&mut self, name: &str, kind: NormKind, size: u32) -> Result<Norm> {
        let epsilon = self.epsilon(kind)?;
        let weight = self.graph.vector(&format!("{name}.weight"), size)?;
        if size == self.width {
            self.graph.expect_values(weight);
        }
        let bias = self.graph.optional_vector(&format!("{name}.bias"), size)?;
        Ok(Norm { kind, size, epsilon, weight, bias })
    }

    pub fn add(&mut self, a: ValueId, b: ValueId) -> Result<ValueId> {
        self.graph.map(Expr::from(a) + b)
    }
}
