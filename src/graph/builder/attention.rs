//! Caches, and the ops that read them.

use super::Builder;
use crate::error::{Result, bail, ensure};
use crate::graph::*;

/// What the attention kernels can hold in 16 KiB of workgroup memory, and in registers.
const MAX_KEY_SIZE: u32 = 768;
const MAX_VALUE_SIZE: u32 = 512;
const MAX_STRIDE: u32 = 1024;

impl Builder<'_> {
    pub fn cache(&mut self, cache: Cache) -> Result<StateId> {
        let Cache { heads, key_size, stride, .. } = cache;
        for (size, limit) in [(cache.value_size(), MAX_VALUE_SIZE), (key_size, MAX_KEY_SIZE)] {
            ensure!(size <= limit, Unsupported, "heads of {size} are over the limit of {limit}");
        }
        ensure!(heads > 0 && key_size >= cache.value_size().max(1), InvalidModel, "attention inputs do not fit");
        ensure!(
            stride.is_power_of_two() && stride <= MAX_STRIDE,
            Unsupported,
            "a compression ratio is a power of two up to {MAX_STRIDE}, not {stride}"
        );
        // No later step needs the keys of a whole sequence, so such layers take turns in one cache.
        let shared =
            self.states.iter().position(|known| cache.reach.is_bidirectional() && *known == State::Cache(cache));
        Ok(shared.map_or_else(|| self.declare(State::Cache(cache)), StateId))
    }

    /// Declares a cache of keys and values, and attends over it.
    pub fn attention(&mut self, heads: [ValueId; 3], size: u32, scale: f32, reach: Reach) -> Result<ValueId> {
        self.masked_attention(heads, size, scale, reach, None)
    }

    pub fn masked_attention(
        &mut self,
        heads: [ValueId; 3],
        size: u32,
        scale: f32,
        reach: Reach,
        mask: Option<Mask>,
    ) -> Result<ValueId> {
        self.attention_with(heads, size, reach, Attention { mask, ..Attention::scaled(scale) })
    }

    pub fn attention_with(
        &mut self,
        [q, k, v]: [ValueId; 3],
        size: u32,
        reach: Reach,
        attention: Attention,
    ) -> Result<ValueId> {
        let cache = self.cache(Cache::plain(self.width(k) / size, size, reach))?;
        self.attend_with(vec![Heads { v: Some(v), ..Heads::new(Some(q), Some(k), cache, size) }], attention)
    }

    /// Declares a cache for cross-attention, and fills it from an encoder of so many rows.
    pub fn store(&mut self, [k, v]: [ValueId; 2], size: u32, rows: u32) -> Result<StateId> {
        let shape = self.shape(k);
        let fits = shape == self.shape(v) && shape.space == Space::Tokens && shape.width.is_multiple_of(size);
        ensure!(fits && rows > 0, InvalidModel, "attention inputs do not fit");
        let cache = self.cache(Cache::plain(shape.width / size, size, Reach::Cross(rows)))?;
        let parts = vec![Heads { v: Some(v), ..Heads::new(None, Some(k), cache, size) }];
        self.push(Op::Attention { parts, attention: Attention::scaled(1.0) }, Shape { width: 1, ..shape });
        Ok(cache)
    }

    /// Attends over the last cache that was declared with this reach.
    pub fn shared_attention(&mut self, q: ValueId, size: u32, reach: Reach, attention: Attention) -> Result<ValueId> {
        let Some(cache) = self.states.iter().rposition(|state| state.cache().is_some_and(|own| own.reach == reach))
        else {
            bail!(InvalidModel, "a layer shares keys and values, but no layer of its kind comes before it");
        };
        self.attend_with(vec![Heads::new(Some(q), None, StateId(cache), size)], attention)
    }

    pub fn attend(
        &mut self,
        parts: Vec<Heads<ValueId>>,
        scale: f32,
        sinks: Option<WeightId>,
        mask: Option<Mask>,
    ) -> Result<ValueId> {
        self.attend_with(parts, Attention { sinks, mask, ..Attention::scaled(scale) })
    }

    pub fn attend_with(&mut self, parts: Vec<Heads<ValueId>>, attention: Attention) -> Result<ValueId> {
        let Attention { sinks, mask, cap, bias, .. } = attention;
        let (heads, space, cache) = self.check_heads(&parts)?;
        ensure!(cap.is_none_or(|cap| cap.is_normal() && cap > 0.0), InvalidModel, "a soft cap is not positive");
        let fits_bias = |bias: RelativeBias| {
            let has_all_heads = self.columns(bias.table) == heads * bias.head_values();
            cache.reach.is_bidirectional() && cache.heads == heads && has_all_heads
        };
        ensure!(bias.is_none_or(fits_bias), InvalidModel, "the biases of relative positions do not fit");
        let last = self.cache_of(&parts[parts.len() - 1]);
        let fits_mask =
            |mask: Mask| self.shape(mask.flags).space == space && mask.span > 0 && last.reach == Reach::Causal;
        let fits = mask.is_none_or(fits_mask) && sinks.is_none_or(|sinks| self.columns(sinks) == heads);
        ensure!(fits && cache.value_size() > 0, InvalidModel, "attention inputs do not fit");
        let attention = Attention { heads, ..attention };
        Ok(self.push(Op::Attention { parts, attention }, Shape { space, width: heads * cache.value_size() }))
    }

    /// An indexer. It keeps a key for every `stride` rows, and flags the best `keep` of them.
    pub fn select(
        &mut self,
        [q, k]: [ValueId; 2],
        weights: Option<ValueId>,
        stride: u32,
        keep: u32,
    ) -> Result<ValueId> {
        let size = self.width(k);
        let heads = Heads::new(Some(q), Some(k), self.cache(Cache { stride, ..Cache::latent(size, 0) })?, size);
        let (count, space, _) = self.check_heads(&[heads])?;
        let fits = weights.is_none_or(|weights| self.shape(weights) == Shape { space, width: count });
        ensure!(fits && keep > 0, InvalidModel, "the inputs of an indexer do not fit");
        Ok(self.push(Op::Select { heads, weights, keep }, Shape { space, width: 1 }))
    }

    fn cache_of(&self, part: &Heads<ValueId>) -> Cache {
        self.states[part.cache.0].cache().expect("only a cache's id is given out")
    }

    /// The number of query heads, their space, and the first cache.
    fn check_heads(&self, parts: &[Heads<ValueId>]) -> Result<(u32, Space, Cache)> {
        let cache = self.cache_of(&parts[0]);
        let Some((q, size)) = parts.iter().find_map(|part| Some((part.q?, part.size))) else {
            bail!(InvalidModel, "attention has no queries");
        };
        let total: u32 = parts.iter().filter(|part| part.q.is_some()).map(|part| part.size).sum();
        ensure!(total == cache.key_size, InvalidModel, "heads of {total} cannot share key heads of {}", cache.key_size);
        let heads = self.width(q) / size;
        let space = self.shape(q).space;
        ensure!((1..=4096).contains(&heads), Unsupported, "attention has 1 to 4096 heads, not {heads}");
        ensure!(
            heads.is_multiple_of(cache.heads),
            InvalidModel,
            "{heads} heads cannot share {} key heads",
            cache.heads
        );
        for part in parts {
            let has = |x: Option<ValueId>, count: u32| {
                x.is_none_or(|x| self.shape(x) == Shape { space, width: count * part.size })
            };
            let is_alike = Cache { reach: cache.reach, stride: cache.stride, ..self.cache_of(part) } == cache;
            let stores =
                part.k.is_none() || (space == Space::Tokens && part.v.is_some() == (cache.values == Values::Own));
            let fits = has(part.q, heads) && has(part.k, cache.heads) && has(part.v, cache.heads) && is_alike && stores;
            ensure!(fits && part.channel + part.size <= cache.key_size, InvalidModel, "attention inputs do not fit");
            ensure!(part.channel.is_multiple_of(4), Unsupported, "a latent key has a multiple of 4 channels");
        }
        Ok((heads, space, cache))
    }
}
