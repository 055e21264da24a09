//! Launches `cache.cu` and `attention.cu`.

use super::launcher::NAN_BYTE;
use super::node::NodeRun;
use crate::error::Result;
use std::rc::Rc;
use weft_llm::internals::format::DType;
use weft_llm::internals::gpu::choice::sparse_from;
use weft_llm::internals::graph::*;
use weft_parity_hosts::{Buffer, source};

const _: () = assert!(source::PAGE_ROWS == PAGE_ROWS);

/// A cache as one step sees it.
struct Paged {
    cache: Cache,
    dtype: DType,
    /// `Cache` in `cache.cu`.
    params: [u32; 7],
    pool: Rc<Buffer>,
    tables: Buffer,
}

impl NodeRun<'_> {
    pub(super) fn attend(&self, parts: &[Heads<ValueId>], attention: &Attention) -> Result<Buffer> {
        parts.iter().try_for_each(|part| self.store(part))?;
        let launcher = self.launcher;
        if attention.heads == 0 {
            return launcher.upload(&vec![0f32; self.rows as usize]);
        }
        let caches = caches_of(parts);
        let (first, last) = match caches[..] {
            [only] => (self.paged(only)?, self.paged(only)?),
            [first, last] => (self.paged(first)?, self.paged(last)?),
            _ => return Err("the sidecar attends over one cache or two".into()),
        };
        let mask @ [_, _, bound] = attention.mask.map_or([0; 3], |mask| self.mask_params(mask));
        let end = |row: &Row| match first.cache.reach.encoder_rows() {
            Some(rows) => rows,
            None if attention.sees_whole_pictures => row.picture_end.max(row.index + 1),
            None => row.index + 1,
        };
        let rows = self.row_params(self.shape.space, end)?;
        let flags = self.optional_input(attention.mask.map(|mask| mask.flags))?;
        let lists = launcher.poisoned((self.rows * bound) as usize)?;
        let counts = launcher.poisoned(self.rows as usize)?;
        if bound > 0 {
            launcher.launch_groups("compact", self.rows, &[&last.params, &mask], &[&rows, &flags, &lists, &counts])?;
        }

        let Cache { heads: kv_heads, key_size, values, .. } = first.cache;
        let sizes = [caches.len() as u32, attention.heads, kv_heads, key_size, first.cache.value_size()];
        let value_column = if values == Values::Own { kv_heads * key_size } else { 0 };
        let bias_values = attention.bias.map_or(0, |bias| bias.head_values());
        let cap = attention.cap.unwrap_or(0.0);
        let rest =
            [value_column, attention.sinks.is_some().into(), bias_values, attention.scale.to_bits(), cap.to_bits()];
        let biases = launcher.vector(attention.bias.map(|bias| bias.table))?;
        let q = self.queries(parts, attention.heads, key_size)?;
        let sinks = launcher.vector(attention.sinks)?;
        let out = self.output()?;
        launcher.launch_groups(
            "attend",
            self.rows * attention.heads,
            &[&first.params, &last.params, &mask, &sizes, &rest],
            &[
                &q,
                &rows,
                &first.pool,
                &first.tables,
                &last.pool,
                &last.tables,
                &sinks,
                &biases,
                &flags,
                &lists,
                &counts,
                &out,
            ],
        )?;
        Ok(out)
    }

    fn store(&self, part: &Heads<ValueId>) -> Result<()> {
        let paged = self.paged(part.cache)?;
        let rows = self.row_params(Space::Tokens, |row| row.index + 1)?;
        let Cache { heads, key_size, .. } = paged.cache;
        let block = paged.dtype.block_values() as u32;
        for (half, x) in (0..).zip([part.k, part.v].into_iter().flatten()) {
            let count = self.batch.rows.len() as u32;
            let first_column = half * heads * key_size + part.channel;
            let params = [&paged.params[..], &[count, heads, part.size, key_size, first_column, block]];
            let buffers = [&self.input(x)?, &rows, &paged.tables, &paged.pool];
            self.launcher.launch_threads("store_entries", count * heads * part.size / block, &params, &buffers)?;
        }
        Ok(())
    }

    fn paged(&self, state: StateId) -> Result<Paged> {
        let cache = self.test.graph.cache(state);
        let config = self.test.config;
        let dtype = match config.kv {
            KvType::F32 => DType::F32,
            KvType::F16 => DType::F16,
            KvType::Q8_0 => DType::Q8_0,
            other => return Err(format!("the sidecar has no {other:?} cache").into()),
        };
        let known = self.states.borrow().get(&(state, 0)).cloned();
        let entries = (config.pages_of(cache.reach.pool()) * cache.page_entries()) as usize;
        let new = || self.launcher.upload(&vec![NAN_BYTE; entries * dtype.bytes(cache.entry_values())]).map(Rc::new);
        let pool = known.map_or_else(new, Ok)?;
        self.states.borrow_mut().insert((state, 0), pool.clone());

        let tables = Vec::from_iter(self.batch.sequences.iter().map(|view| view.table(cache.reach.pool())));
        let length = tables.iter().map(|table| table.len()).max().unwrap_or(0);
        let padded = tables.iter().flat_map(|table| (0..length).map(|at| table.get(at).copied().unwrap_or(NO_PAGE)));
        let params = [
            dtype as u32,
            cache.entry_values() as u32,
            cache.stride,
            cache.page_entries(),
            length as u32,
            if let Reach::Around(most) = cache.reach { most + 1 } else { cache.reach.window().unwrap_or(0) },
            cache.reach.is_bidirectional().into(),
        ];
        Ok(Paged { cache, dtype, params, pool, tables: self.launcher.upload(&Vec::from_iter(padded))? })
    }

    /// A `Row` of `cache.cu` for each row of the space.
    fn row_params(&self, space: Space, end: impl Fn(&Row) -> u32) -> Result<Buffer> {
        let mut lengths = vec![0; self.batch.sequences.len()];
        for row in &self.batch.rows {
            lengths[row.sequence] = row.index + 1;
        }
        let rows = self.batch.rows_in(space).into_iter().map(|row| self.batch.rows[row as usize]);
        self.launcher
            .upload(&Vec::from_iter(rows.map(|row| [row.sequence as u32, row.index, lengths[row.sequence], end(&row)])))
    }

    /// `Mask` in `attention.cu`. Keys are listed from the same depth as in WGSL.
    fn mask_params(&self, mask: Mask) -> [u32; 3] {
        let is_listed = self.batch.depth() >= sparse_from(self.test.attention, mask.bound);
        let width = self.values[mask.flags.0].len() as u32 / self.rows.max(1);
        [mask.span, width, if is_listed { mask.bound } else { 0 }]
    }

    /// Whole heads, from their parts.
    fn queries(&self, parts: &[Heads<ValueId>], heads: u32, size: u32) -> Result<Buffer> {
        let mut whole = vec![0f32; (self.rows * heads * size) as usize];
        for (q, part) in parts.iter().filter_map(|part| Some((&self.values[part.q?.0], part))) {
            for (head, own) in whole.chunks_exact_mut(size as usize).zip(q.chunks_exact(part.size as usize)) {
                head[part.channel as usize..][..own.len()].copy_from_slice(own);
            }
        }
        self.launcher.upload(&whole)
    }
}
