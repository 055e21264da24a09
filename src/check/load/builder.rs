//! Builds a small graph that fuses into a stage of the same form as one of a model's, on seeded inputs.

use crate::check::GraphTest;
use crate::check::builder::TestBuilder;
use crate::error::Result;
use crate::gpu::layout::Layout;
use crate::graph::fuse::Stage;
use crate::graph::{Expr, Input, LongRope, Norm, Rope, ValueId};
use crate::random::Random;
use std::collections::HashMap;
use std::ops::Range;

/// Faults are gross. GPUs differ far less than this in how they round, and a false alarm would cost the user the GPU.
const TOLERANCE: f64 = 1e-4;

/// What an input holds.
#[derive(Clone, Copy)]
pub enum Fill {
    /// With this mean and deviation.
    Normal(f32, f32),
    /// Whole numbers below this.
    Below(u32),
    /// One positive number for a whole row. Two rows have the same, or differ by more than any cache rounds.
    Levels,
}

impl Fill {
    pub const STANDARD: Self = Self::Normal(0.0, 1.0);

    fn value(self, row: u32, random: &mut Random) -> f32 {
        match self {
            Self::Normal(mean, deviation) => mean + deviation * random.normal(),
            Self::Below(end) => random.below(end) as f32,
            Self::Levels => 1.05f32.powi((row * 29 % 67) as i32),
        }
    }
}

/// Stands for one of the model's buffers. Which inputs share a buffer is part of a kernel's source.
struct SharedBuffer {
    value: ValueId,
    /// Where it starts in a raw row.
    column: u32,
    width: u32,
    used: u32,
}

pub struct ProbeBuilder<'a> {
    pub model: &'a Layout,
    pub builder: TestBuilder,
    /// The inputs of the model's stage.
    pub inputs: Vec<ValueId>,
    buffers: HashMap<ValueId, SharedBuffer>,
    /// The columns of a raw row that are in use.
    fills: Vec<(Range<u32>, Fill)>,
    raw_width: u32,
    /// No input is wider. It has to be set before the first is made.
    pub max_input_width: u32,
}

impl<'a> ProbeBuilder<'a> {
    pub fn new(model: &'a Layout, stage: Option<&Stage>) -> Self {
        let inputs = stage.map(Stage::inputs).unwrap_or_default();
        Self {
            model,
            builder: TestBuilder::new(),
            inputs,
            buffers: HashMap::new(),
            fills: Vec::new(),
            raw_width: 0,
            max_input_width: 0,
        }
    }

    /// The width of one of the model's values.
    pub fn width_of(&self, value: ValueId) -> u32 {
        self.model.program.place(value).shape.width
    }

    /// An input that stands for nothing in the model.
    pub fn new_input(&mut self, width: u32, fill: Fill) -> ValueId {
        let (value, column) = self.raw(width);
        self.fills.push((column..column + width, fill));
        value
    }

    /// An input in place of one of the stage's.
    pub fn input(&mut self, original: ValueId, width: u32, fill: Fill) -> Result<ValueId> {
        let program = &self.model.program;
        let stride = self.max_input_width.next_multiple_of(4);
        let key = program.place(original).home;
        // Joined projections each read the stage's inputs, which may then take another buffer.
        let with_room = self.buffers.remove(&key).filter(|buffer| buffer.used < buffer.width);
        let mut buffer = with_room.unwrap_or_else(|| {
            let sharing = self.inputs.iter().filter(|input| program.place(**input).home == key).count();
            let width = stride * sharing as u32;
            let (value, column) = self.raw(width);
            SharedBuffer { value, column, width, used: 0 }
        });
        let value = self.builder.graph.slice(buffer.value, buffer.used, width);
        self.fills.push((buffer.column + buffer.used..buffer.column + buffer.used + width, fill));
        buffer.used += stride;
        self.buffers.insert(key, buffer);
        value
    }

    fn raw(&mut self, width: u32) -> (ValueId, u32) {
        let column = self.raw_width;
        self.raw_width += width;
        (self.builder.graph.raw(column, width), column)
    }

    /// The model's rotation, without its weights.
    pub fn rope(&mut self, x: ValueId, rope: &Rope) -> Result<ValueId> {
        let divisors = rope.long.map(|_| self.builder.vector(rope.pairs(), 4.0)).transpose()?;
        let long = rope.long.zip(divisors).map(|(long, divisors)| LongRope { divisors, ..long });
        self.builder.graph.rope(x, &Rope { divisors: None, long, ..rope.clone() })
    }

    /// The expression on `width` columns, with these values for its products. Its other operands hold `fill`.
    pub fn evaluate(&mut self, expr: &Expr, products: &[ValueId], width: u32, fill: Fill) -> Result<ValueId> {
        match self.operands(expr, products, width, fill)? {
            Expr::Value(value) => Ok(value),
            expr => self.map(expr, width),
        }
    }

    /// A LoRA adapter can give a stage more operands than one op may have. Such an expression takes several.
    fn map(&mut self, expr: Expr, width: u32) -> Result<ValueId> {
        let too_large = match self.builder.graph.map_to(expr.clone(), width) {
            Ok(value) => return Ok(value),
            Err(cause) => cause,
        };
        let mut computed = |part: Box<Expr>| match *part {
            Expr::Unary(..) | Expr::Binary(..) if !part.values().is_empty() => {
                self.map(*part, width).map(|value| Box::new(value.into()))
            }
            _ => Ok(part),
        };
        let smaller = match expr {
            Expr::Unary(function, inner) => Expr::Unary(function, computed(inner)?),
            Expr::Binary(op, left, right) => Expr::Binary(op, computed(left)?, computed(right)?),
            _ => return Err(too_large),
        };
        self.builder.graph.map_to(smaller, width)
    }

    fn operands(&mut self, expr: &Expr, products: &[ValueId], width: u32, fill: Fill) -> Result<Expr> {
        let mut inside = |inner| self.operands(inner, products, width, fill).map(Box::new);
        Ok(match expr {
            Expr::Unary(function, inner) => Expr::Unary(*function, inside(inner)?),
            Expr::Binary(op, left, right) => Expr::Binary(*op, inside(left)?, inside(right)?),
            Expr::Product(index) => products[*index].into(),
            Expr::Constant(_) => expr.clone(),
            Expr::Value(value) => self.input(*value, width, fill)?.into(),
            Expr::Spread { value, .. } => Expr::Spread { value: self.input(*value, width, fill)?, each: 1, width },
            Expr::Lookup { value, .. } => {
                const RUNS: u32 = 7;
                let table = self.builder.vector(RUNS, 0.0)?;
                Expr::Lookup { value: self.input(*value, width, Fill::Below(RUNS))?, each: 1, table }
            }
            Expr::Vector(_) => {
                let values = Vec::from_iter((0..width).map(|_| fill.value(0, &mut self.builder.random)));
                Expr::vector(self.builder.values(width, &values)?)
            }
        })
    }

    /// The norm with seeded vectors. Its weights are about `gain`.
    pub fn norm(&mut self, norm: Norm, gain: f32) -> Result<Norm> {
        let weights = self.builder.random.normals(norm.size as usize, gain, 0.2 * gain);
        let bias = norm.bias.map(|_| self.builder.vector(norm.size, 0.0)).transpose()?;
        Ok(Norm { weight: self.builder.values(norm.size, &weights)?, bias, ..norm })
    }

    /// Steps of one sequence with these numbers of rows.
    pub fn build(self, output: ValueId, rows: &[u32]) -> GraphTest {
        self.build_batched(output, &Vec::from_iter(rows.iter().map(std::slice::from_ref)))
    }

    /// Each step lists the rows that it takes from each sequence.
    pub fn build_batched(self, output: ValueId, steps: &[&[u32]]) -> GraphTest {
        let mut test = GraphTest { tolerance: TOLERANCE, ..self.builder.build_batched(output, steps) };
        let mut random = Random::new(1);
        for (batch, _) in test.steps.iter_mut().filter(|_| self.raw_width > 0) {
            for (number, row) in (0..).zip(&mut batch.rows) {
                let mut values = vec![0.0; self.raw_width as usize];
                for (columns, fill) in &self.fills {
                    values[columns.start as usize..columns.end as usize]
                        .fill_with(|| fill.value(row.index, &mut random));
                }
                row.input = Input::Raw(number);
                batch.raw.extend(values);
            }
        }
        test
    }
}
