//! An element-wise expression as WGSL, for `wgsl/lib/formula.wgsl`.

use super::Recorder;
use crate::gpu::dispatch::Resource;
use crate::graph::{Binary, Expr, Unary};

/// Offsets and constants are uniforms, so expressions of one form share a pipeline.
#[derive(Default)]
pub struct Formula {
    pub code: String,
    pub leaves: Vec<[u32; 4]>,
    pub operands: Vec<Resource>,
}

impl Formula {
    pub fn new(recorder: &Recorder, expr: &Expr) -> Self {
        let mut formula = Self::default();
        formula.code = formula.write(recorder, expr);
        // WGSL has no empty arrays.
        formula.leaves.resize(formula.leaves.len().max(1), [0; 4]);
        formula
    }

    fn leaf(&mut self, first: u32, second: u32) -> usize {
        self.leaves.push([first, second, 0, 0]);
        self.leaves.len() - 1
    }

    fn write(&mut self, recorder: &Recorder, expr: &Expr) -> String {
        match expr {
            Expr::Value(value) => {
                let (view, operand) = (recorder.view(*value), self.operands.len());
                self.operands.push(view.buffer);
                format!("operand{operand}[leaf_cell({}u, row, column)]", self.leaf(view.offset, view.stride))
            }
            Expr::Vector(parts) => format!("leaf_vector({}u, column)", self.leaf(recorder.vector(parts.clone()), 0)),
            Expr::Constant(constant) => format!("leaf_constant({}u)", self.leaf(constant.to_bits(), 0)),
            Expr::Product(index) => format!("products[{index}]"),
            Expr::Unary(function, x) => {
                let name = match function {
                    Unary::Silu => "silu",
                    Unary::Gelu => "gelu",
                    Unary::Sigmoid => "sigmoid",
                    Unary::Tanh => "safe_tanh",
                };
                format!("{name}({})", self.write(recorder, x))
            }
            Expr::Binary(op, left, right) => {
                let sign = match op {
                    Binary::Add => '+',
                    Binary::Mul => '*',
                };
                format!("({} {sign} {})", self.write(recorder, left), self.write(recorder, right))
            }
        }
    }
}
