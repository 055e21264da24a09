//! The ops whose state lives in slots.

use super::Builder;
use crate::error::{Result, ensure};
use crate::graph::*;

/// What the recurrence kernels can hold in registers and workgroup memory.
const MAX_RECURRENT_HEAD_SIZE: u32 = 128;
const MAX_TAPS: u32 = 16;
const MAX_NGRAM: usize = 8;
const MAX_NGRAM_HEADS: usize = 64;

impl Builder<'_> {
    /// Declares a history and convolves over it. `weight` is laid out as [`Convolution`] says.
    pub fn convolve(&mut self, x: ValueId, weight: WeightId, taps: u32) -> Result<ValueId> {
        ensure!((2..=MAX_TAPS).contains(&taps), Unsupported, "a convolution has 2 to {MAX_TAPS} taps, not {taps}");
        let Shape { space, width: channels } = self.shape(x);
        let length = self.columns(weight);
        let fits = space == Space::Tokens && self.rows(weight) == 1 && length.is_multiple_of(taps * channels);
        ensure!(fits, InvalidModel, "tensor {} does not fit its input", self.weights[weight.0].name);
        let history = self.declare(State::History { rows: taps - 1, width: channels });
        let convolution = Convolution { taps, channels, weight, history };
        Ok(self.push(Op::Convolve { x, convolution }, Shape { space, width: length / taps }))
    }

    /// Declares a matrix for each head and runs the recurrence over them.
    pub fn recur(&mut self, streams: Streams<ValueId>, recurrence: Recurrence) -> Result<ValueId> {
        let Recurrence { rule, heads, head_size, norm, .. } = recurrence;
        let key_size = recurrence.key_size();
        for size in [head_size, key_size] {
            ensure!(
                (4..=MAX_RECURRENT_HEAD_SIZE).contains(&size) && size.is_multiple_of(4),
                Unsupported,
                "recurrent heads have a multiple of 4 channels, up to {MAX_RECURRENT_HEAD_SIZE}, not {size}"
            );
        }
        ensure!((1..=4096).contains(&heads), Unsupported, "a recurrence has 1 to 4096 heads, not {heads}");
        let width = recurrence.width();
        let widths = streams.map(|x| self.width(x));
        let shared = |own: u32, size| own > 0 && own.is_multiple_of(size) && heads.is_multiple_of(own / size);
        ensure!(
            shared(widths.q, key_size) && shared(widths.k, key_size) && shared(widths.v, head_size),
            InvalidModel,
            "{heads} recurrent heads cannot share {} key heads and {} value heads",
            widths.k / key_size,
            widths.v / head_size
        );
        let fits_rule = match (rule, widths.rate, widths.erase) {
            (Rule::Delta { epsilon }, Some(rate), None) => {
                epsilon > 0.0 && rate == heads && [heads, width].contains(&widths.log_decay)
            }
            (Rule::Linear { .. }, None, None) => widths.log_decay == width,
            (Rule::Rwkv7 { bonus }, Some(rate), Some(erase)) => {
                [rate, erase, widths.log_decay, bonus.map_or(width, |bonus| self.columns(bonus))] == [width; 4]
            }
            (Rule::Mamba2 { skip, .. }, Some(rate), None) => {
                [rate, widths.log_decay, self.columns(skip)] == [heads; 3] && norm.is_none()
            }
            _ => false,
        };
        let fits_norm = norm.is_none_or(|Norm { size, epsilon, weight, bias, .. }| {
            let lengths = [weight, bias.unwrap_or(weight)].map(|vector| self.columns(vector));
            size == head_size && epsilon >= 0.0 && (lengths == [size; 2] || lengths == [width; 2])
        });
        let on_tokens = streams.iter().all(|x| self.shape(*x).space == Space::Tokens);
        let fits = fits_rule && fits_norm && on_tokens && widths.gate.is_none_or(|gate| gate == width);
        ensure!(fits, InvalidModel, "the inputs of a recurrence do not fit");
        let state = self.declare(State::Matrices { heads, key_size, head_size });
        Ok(self.push(Op::Recurrence { streams, recurrence, state }, Shape { space: Space::Tokens, width }))
    }

    /// Pools blocks of `rows` rows as [`Summary`] says. `gates` come with their bias.
    pub fn summarize(
        &mut self,
        x: ValueId,
        gates: Option<(ValueId, WeightId)>,
        rows: u32,
        overlaps: bool,
    ) -> Result<ValueId> {
        let shape = self.shape(x);
        let halves = 1 + u32::from(overlaps);
        let fits_gates =
            |(gates, bias)| self.shape(gates) == shape && rows.checked_mul(shape.width) == Some(self.columns(bias));
        let fits = shape.space == Space::Tokens
            && rows > 0
            && shape.width.is_multiple_of(halves)
            && gates.is_none_or(fits_gates);
        ensure!(fits, InvalidModel, "the inputs of a compressor do not fit");
        let state = self.declare(State::History { rows: 3, width: shape.width });
        let (gates, bias) = gates.unzip();
        let summary = Summary { rows, overlaps, bias, state };
        Ok(self.push(Op::Summarize { x, gates, summary }, Shape { width: shape.width / halves, ..shape }))
    }

    /// The rows of `table` that each row's last tokens hash to, side by side.
    pub fn gather_ngrams(&mut self, table: WeightId, ngrams: NGrams) -> Result<ValueId> {
        let tokens = ngrams.multipliers.len();
        let heads = ngrams.heads.len();
        ensure!(
            (2..=MAX_NGRAM).contains(&tokens) && (1..=MAX_NGRAM_HEADS).contains(&heads),
            Unsupported,
            "n-grams have 2 to {MAX_NGRAM} tokens, and up to {MAX_NGRAM_HEADS} heads"
        );
        let fits = |head: &NGramHead| {
            let is_within = head.first_row.saturating_add(head.rows) <= self.rows(table).min(1 << 31);
            head.rows > 0 && is_within && (1..=tokens).contains(&(head.tokens as usize))
        };
        ensure!(
            ngrams.heads.iter().all(fits),
            InvalidModel,
            "the n-gram heads do not fit {}",
            self.weights[table.0].name
        );
        let state = self.declare(State::History { rows: tokens as u32 - 1, width: 1 });
        let list = self.push(Op::Hash { ngrams, state }, Shape { space: Space::Tokens, width: heads as u32 });
        Ok(self.gather(table, GatherIndex::Listed(list)))
    }
}
