//! Orders a module's functions so that it compresses well.
//!
//! gzip looks back only 32 KB, and the copies of a generic function lie far apart. Putting each function after those
//! that it resembles makes the download 5% smaller.

use crate::Result;
use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{CodeSection, FunctionSection, Module};
use wasmparser::{CodeSectionReader, FunctionSectionReader, Parser, Payload, TypeRef};

/// Functions are compared by their runs of this many bytes.
const GRAM_BYTES: usize = 6;
/// A run that more functions have is in reach wherever a function lies.
const MAX_OWNERS: usize = 400;
/// How many bytes of the functions placed last the next is compared with.
const WINDOW_BYTES: usize = 16_000;
/// Added to a function's length in its score, so that tiny ones do not always win.
const LENGTH_BIAS: usize = 20;

pub fn by_similarity(wasm: &[u8]) -> Result<Vec<u8>> {
    let mut imported = 0;
    let mut bodies = Vec::new();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    imported += u32::from(matches!(import?.ty, TypeRef::Func(_)));
                }
            }
            Payload::CodeSectionEntry(body) => bodies.push(&wasm[body.range()]),
            _ => {}
        }
    }

    let order = greedy_order(&bodies);
    let mut new_indices = Vec::from_iter(0..imported + order.len() as u32);
    for (place, &function) in (imported..).zip(&order) {
        new_indices[imported as usize + function] = place;
    }
    let mut module = Module::new();
    Reordering { order, new_indices }.parse_core_module(&mut module, Parser::new(0), wasm)?;
    Ok(module.finish())
}

/// Takes next, each time, the function that shares most of itself with the window.
fn greedy_order(bodies: &[&[u8]]) -> Vec<usize> {
    let mut window = Window::new(bodies);
    let mut left = Vec::from_iter(0..bodies.len());
    let mut order = Vec::new();
    let mut in_window = VecDeque::new();
    let mut window_bytes = 0;
    while !left.is_empty() {
        let score = |place: usize| window.shared[left[place]] / (bodies[left[place]].len() + LENGTH_BIAS) as f64;
        let best = (0..left.len()).max_by(|&a, &b| score(a).total_cmp(&score(b))).expect("one is left");
        let function = left.remove(best);
        order.push(function);

        window.count(function, 1);
        in_window.push_back(function);
        window_bytes += bodies[function].len();
        while window_bytes > WINDOW_BYTES && in_window.len() > 1 {
            let oldest = in_window.pop_front().expect("it is not empty");
            window.count(oldest, -1);
            window_bytes -= bodies[oldest].len();
        }
    }
    order
}

struct Window {
    /// The numbers of each function's distinct runs.
    grams: Vec<Vec<usize>>,
    /// The functions that have each run.
    owners: Vec<Vec<usize>>,
    /// How many functions in the window have each run.
    counts: Vec<i32>,
    /// How much each function shares with the window. A rare run weighs more.
    shared: Vec<f64>,
}

impl Window {
    fn new(bodies: &[&[u8]]) -> Self {
        let mut numbers = HashMap::new();
        let mut owners: Vec<Vec<usize>> = Vec::new();
        let mut grams = vec![Vec::new(); bodies.len()];
        for (function, body) in bodies.iter().enumerate() {
            for run in body.windows(GRAM_BYTES) {
                let gram = *numbers.entry(run).or_insert_with(|| {
                    owners.push(Vec::new());
                    owners.len() - 1
                });
                if owners[gram].last() != Some(&function) {
                    owners[gram].push(function);
                    grams[function].push(gram);
                }
            }
        }
        Self { grams, counts: vec![0; owners.len()], owners, shared: vec![0.0; bodies.len()] }
    }

    /// `change` is 1 for a function that enters the window, and -1 for one that leaves.
    fn count(&mut self, function: usize, change: i32) {
        for &gram in &self.grams[function] {
            let was_present = self.counts[gram] > 0;
            self.counts[gram] += change;
            let owners = &self.owners[gram];
            if was_present != (self.counts[gram] > 0) && owners.len() <= MAX_OWNERS {
                let weight = f64::from(change) / (owners.len() as f64).sqrt();
                owners.iter().for_each(|&owner| self.shared[owner] += weight);
            }
        }
    }
}

struct Reordering {
    /// The module's own functions, in their new order.
    order: Vec<usize>,
    /// For each old index, imports included.
    new_indices: Vec<u32>,
}

type Reencoded<T> = std::result::Result<T, Error>;

impl Reencode for Reordering {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Reencoded<u32> {
        Ok(self.new_indices[function as usize])
    }

    fn parse_function_section(
        &mut self,
        output: &mut FunctionSection,
        section: FunctionSectionReader,
    ) -> Reencoded<()> {
        let types = section.into_iter().collect::<wasmparser::Result<Vec<_>>>()?;
        for &function in &self.order {
            output.function(types[function]);
        }
        Ok(())
    }

    fn parse_code_section(&mut self, output: &mut CodeSection, section: CodeSectionReader) -> Reencoded<()> {
        let bodies = section.into_iter().collect::<wasmparser::Result<Vec<_>>>()?;
        for function in self.order.clone() {
            self.parse_function_body(output, bodies[function].clone())?;
        }
        Ok(())
    }
}
