//! Element-wise expressions as WGSL, for `wgsl/lib/formula.wgsl`.

use super::Recorder;
use crate::gpu::dispatch::{Resource, View};
use crate::graph::{Binary, Expr, Unary};
use serde_json::{Value as Json, json};

/// What a kernel's expressions read. Offsets and constants are uniforms, so expressions of one form share a pipeline.
#[derive(Default)]
pub struct Formulas {
    pub leaves: Vec<[u32; 4]>,
    pub operands: Vec<Resource>,
}

impl Formulas {
    /// Adds a kernel's only expression to its settings.
    pub fn single(recorder: &Recorder, expr: &Expr, settings: &mut Json) -> Self {
        let mut formulas = Self::default();
        settings["formula"] = json!(formulas.write(recorder, expr));
        formulas.finish(settings)
    }

    pub fn finish(mut self, settings: &mut Json) -> Self {
        // WGSL has no empty arrays.
        self.leaves.resize(self.leaves.len().max(1), [0; 4]);
        settings["leaves"] = json!(self.leaves.len());
        settings["operands"] = json!(self.operands.len());
        self
    }

    pub fn leaf<const N: usize>(&mut self, words: [u32; N]) -> usize {
        self.leaves.push(std::array::from_fn(|at| words.get(at).copied().unwrap_or(0)));
        self.leaves.len() - 1
    }

    /// `cell` is the WGSL function that finds it. Only `leaf_spread` reads `each` and `width`.
    fn operand(&mut self, view: View, cell: &str, each: u32, width: u32) -> String {
        let operand = self.operands.iter().position(|known| *known == view.buffer).unwrap_or_else(|| {
            self.operands.push(view.buffer);
            self.operands.len() - 1
        });
        format!("operand{operand}[{cell}({}u, row, column)]", self.leaf([view.offset, view.stride, each, width]))
    }

    pub fn write(&mut self, recorder: &Recorder, expr: &Expr) -> String {
        match expr {
            Expr::Value(value) => self.operand(recorder.view(*value), "leaf_cell", 0, 0),
            Expr::Spread { value, each, width } => self.operand(recorder.view(*value), "leaf_spread", *each, *width),
            Expr::Lookup { value, each, table } => {
                let run = self.operand(recorder.view(*value), "leaf_spread", *each, u32::MAX);
                format!("leaf_lookup({}u, {run}, column)", self.leaf([recorder.vector([*table]), *each]))
            }
            Expr::Vector(parts) => format!("leaf_vector({}u, column)", self.leaf([recorder.vector(parts.clone())])),
            Expr::Constant(constant) => format!("leaf_constant({}u)", self.leaf([constant.to_bits()])),
            Expr::Product(index) => format!("products[{index}]"),
            Expr::Unary(function, x) => {
                let name = match function {
                    Unary::Silu => "silu",
                    Unary::Gelu => "gelu",
                    Unary::ExactGelu => "exact_gelu",
                    Unary::Sigmoid => "sigmoid",
                    Unary::Tanh => "safe_tanh",
                    Unary::Exp => "safe_exp",
                    Unary::Softplus => "softplus",
                    Unary::SquaredRelu => "squared_relu",
                    Unary::SignedRoot => "signed_root",
                    Unary::Log => "safe_log",
                    Unary::Sqrt => "safe_sqrt",
                };
                format!("{name}({})", self.write(recorder, x))
            }
            Expr::Binary(op, left, right) => {
                let left = self.write(recorder, left);
                let right = self.write(recorder, right);
                match op {
                    Binary::Add => format!("({left} + {right})"),
                    Binary::Sub => format!("({left} - {right})"),
                    Binary::Mul => format!("({left} * {right})"),
                    Binary::AtMost => format!("at_most({left}, {right})"),
                    Binary::AtLeast => format!("(-at_most(-{left}, -{right}))"),
                }
            }
        }
    }
}
