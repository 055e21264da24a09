//! Attention over caches of keys and values, and the masks that make it sparse.

use super::{StateId, ValueId, WeightId};

/// Rows in a page of a cache.
pub const PAGE_ROWS: u32 = 64;

/// A sequence has a page table for each kind of cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    /// It keeps every row.
    Full,
    /// For sliding windows. Its pages are used again once their rows have left the window. A model with cross-attention
    /// has no windows, and keeps its encoder's rows here.
    Ring,
}

/// A KV cache: what a layer keeps of each row, in pages. To rewind is to forget the last entries, as far as the pool
/// keeps the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cache {
    pub heads: u32,
    pub key_size: u32,
    pub values: Values,
    pub reach: Reach,
    /// An entry stands for this many rows, a power of two. The last of them stores it, in that row's page.
    pub stride: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values {
    /// Stored after the keys, and as large.
    Own,
    /// The first so many channels of the key, as in latent attention. An indexer has none.
    Leading(u32),
}

impl Cache {
    pub fn plain(heads: u32, key_size: u32, reach: Reach) -> Self {
        Self { heads, key_size, values: Values::Own, reach, stride: 1 }
    }

    /// One key for all heads, which is also their value.
    pub fn latent(key_size: u32, value_size: u32) -> Self {
        Self { values: Values::Leading(value_size), ..Self::plain(1, key_size, Reach::Causal) }
    }

    pub fn value_size(&self) -> u32 {
        if let Values::Leading(size) = self.values { size } else { self.key_size }
    }

    /// 2 if values are stored, and otherwise 1.
    pub fn halves(&self) -> u32 {
        1 + u32::from(self.values == Values::Own)
    }

    /// The numbers in an entry: all keys, then all values.
    pub fn entry_values(&self) -> usize {
        (self.halves() * self.heads) as usize * self.key_size as usize
    }

    /// The entries that a page has room for.
    pub fn page_entries(&self) -> u32 {
        (PAGE_ROWS / self.stride).max(1)
    }

    /// How many entries each page holds, after `rows` rows.
    pub fn filled(&self, rows: usize) -> impl Iterator<Item = usize> + use<> {
        let stride = self.stride as usize;
        let page = PAGE_ROWS as usize;
        (0..rows).step_by(page).map(move |first| rows.min(first + page) / stride - first / stride)
    }
}

/// The keys that a row attends to: causal, sliding-window, bidirectional or cross-attention.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reach {
    /// Its own, and all before it.
    #[default]
    Causal,
    /// The last so many of those.
    Window(u32),
    /// All of its sequence, which must then be whole in the batch.
    Bidirectional,
    /// Those of a whole sequence that are at most so far from it, on either side.
    Around(u32),
    /// The so many rows of an encoder-decoder's encoder, which this step or an earlier one has stored.
    Cross(u32),
}

impl Reach {
    pub fn window(self) -> Option<u32> {
        if let Self::Window(window) = self { Some(window) } else { None }
    }

    pub fn encoder_rows(self) -> Option<u32> {
        if let Self::Cross(rows) = self { Some(rows) } else { None }
    }

    /// Whether rows attend to later ones.
    pub fn is_bidirectional(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Around(_))
    }

    pub fn pool(self) -> Pool {
        if matches!(self, Self::Window(_) | Self::Cross(_)) { Pool::Ring } else { Pool::Full }
    }
}

/// Some channels of each query head, and of the keys and values that each row stores in a cache.
#[derive(Clone, Copy, Debug)]
pub struct Heads<T> {
    pub q: Option<T>,
    pub k: Option<T>,
    pub v: Option<T>,
    pub cache: StateId,
    /// The first of the channels, and how many.
    pub channel: u32,
    pub size: u32,
}

impl<T> Heads<T> {
    pub fn new(q: Option<T>, k: Option<T>, cache: StateId, size: u32) -> Self {
        Self { q, k, v: None, cache, channel: 0, size }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.q, &self.k, &self.v].into_iter().flatten()
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Heads<U> {
        let [q, k, v] = [self.q, self.k, self.v].map(|input| input.map(&mut change));
        Heads { q, k, v, cache: self.cache, channel: self.channel, size: self.size }
    }
}

/// The caches of these parts, each once.
pub fn caches_of<T>(parts: &[Heads<T>]) -> Vec<StateId> {
    let mut caches = Vec::from_iter(parts.iter().map(|part| part.cache));
    caches.dedup();
    caches
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// With none, the op only stores keys and values.
    pub heads: u32,
    pub scale: f32,
    /// Attention sinks: for each head, the score of a further key whose value is zero.
    pub sinks: Option<WeightId>,
    /// It applies to the last cache. A row that is left with no key gives zeros.
    pub mask: Option<Mask>,
    /// A soft cap: a score becomes `cap · tanh(score / cap)`.
    pub cap: Option<f32>,
    pub bias: Option<RelativeBias>,
    /// A row of a picture also attends to the later rows of that picture.
    pub sees_whole_pictures: bool,
}

impl Attention {
    /// The builder counts the heads.
    pub fn scaled(scale: f32) -> Self {
        Self { heads: 0, scale, sinks: None, mask: None, cap: None, bias: None, sees_whole_pictures: false }
    }
}

/// What is added to a score, by how far the key is after the query. Each head needs keys of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RelativeBias {
    /// One vector: for each head, a number for each distance from `-max_distance` to `max_distance`.
    pub table: WeightId,
    /// Keys that are further away count as this far.
    pub max_distance: u32,
}

impl RelativeBias {
    pub fn head_values(&self) -> u32 {
        2 * self.max_distance + 1
    }
}

/// Which entries of a cache each row reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mask {
    /// Positive for each run of `span` entries that is read. A last run that is not whole is always read.
    pub flags: ValueId,
    pub span: u32,
    /// The most entries that a row is expected to read. A row with more is slower, and still right.
    pub bound: u32,
}
