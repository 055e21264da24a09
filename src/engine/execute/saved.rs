//! Moves a sequence's state between the backend and its saved form.

use super::Runner;
use crate::engine::cache::Sequence;
use crate::engine::cache::saved::{self, Contents, Header, Target, raw_rows};
use crate::error::Result;
use crate::graph::Pool;

impl Runner {
    /// The sequence as bytes, with a `note` for whoever loads it.
    pub async fn save(&mut self, sequence: &Sequence, fingerprint: u64, note: &[u8]) -> Result<Vec<u8>> {
        self.compute_to(sequence, self.cache[sequence].tokens.len().saturating_sub(1)).await?;
        let state = &self.cache[sequence];
        // Without an earlier checkpoint, a template that rewrites the last answer would make the next turn start from
        // nothing.
        let is_earlier = |rows: usize| rows < state.rows && state.resumable(rows) == rows;
        let checkpoint = state.next_start().filter(|checkpoint| is_earlier(checkpoint.rows));
        let window = state.divergence.filter(|&rows| !state.is_recurrent && is_earlier(rows));
        let earlier = checkpoint.map(|checkpoint| checkpoint.rows).or(window).unwrap_or(0);
        let (tokens, raw) = raw_rows::encode(&state.tokens, &self.raw);
        let contents = Contents { tokens: &tokens, note, raw: &raw, earlier };
        let (header, mut bytes) = saved::begin(&contents, self.kv, fingerprint, &self.size)?;

        let backend = &mut self.graphs.language;
        backend.read_rows(Pool::Full, &state.pages, state.rows, &mut bytes).await?;
        for checkpoint in [checkpoint, state.checkpoints.last()].into_iter().flatten() {
            bytes.extend_from_slice(bytemuck::cast_slice(&backend.read_slot(checkpoint.slot).await?));
        }
        for rows in [header.earlier, header.rows()] {
            let (places, held) = header.window(&self.size, rows);
            backend.read_rows(Pool::Ring, state.ring.get(places).unwrap_or_default(), held, &mut bytes).await?;
        }
        saved::seal(&mut bytes);
        Ok(bytes)
    }

    /// Refuses saved state of `size` bytes that is not of this model, or not whole.
    pub fn check_saved(&self, header: &Header, size: u64, fingerprint: u64) -> Result<()> {
        let graph = self.graphs.language.graph();
        header.check(size, &Target { fingerprint, context: self.context, graph, size: &self.size })
    }

    /// Replaces the sequence, and returns the note. Nothing changes until all of `bytes` has been checked.
    pub async fn restore<'a>(&mut self, sequence: &Sequence, fingerprint: u64, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let header = Header::read(bytes, bytes.len() as u64)?;
        self.check_saved(&header, bytes.len() as u64, fingerprint)?;
        let body = header.body(bytes, &self.size)?;
        self.check_is_decoder()?;
        self.forget_unheld_rows();
        let tokens = raw_rows::decode(body.tokens, body.raw, self.vocabulary, &mut self.raw)?;
        let convert = |rows| saved::convert(rows, header.kv().unwrap_or_default(), self.kv);
        let cache = convert(body.cache)?;
        let windows = [convert(body.windows[0])?, convert(body.windows[1])?];

        // From here on, a failure or a dropped future leaves the new tokens with less state, to be computed again.
        let earlier = header.earlier as usize;
        let last = header.rows() as usize;
        self.cache[sequence].set_tokens(&tokens, 0, &[if earlier > 0 { earlier } else { last }]);
        self.choose_rope(sequence);
        self.cache.reserve(sequence, last)?;
        self.graphs.language.write_rows(Pool::Full, &self.cache[sequence].pages, last, &cache).await?;
        for (rows, window) in [earlier, last].into_iter().zip(windows).filter(|(_, window)| !window.is_empty()) {
            let (places, held) = header.window(&self.size, rows as u32);
            self.cache.reserve_ring(sequence, rows..rows)?;
            self.graphs.language.write_rows(Pool::Ring, &self.cache[sequence].ring[places], held, &window).await?;
        }
        for (rows, values) in [earlier, last].into_iter().zip(body.slots).filter(|(rows, _)| *rows > 0) {
            self.restore_checkpoint(sequence, rows, &bytemuck::pod_collect_to_vec(values)).await?;
        }
        Ok(body.note)
    }
}
