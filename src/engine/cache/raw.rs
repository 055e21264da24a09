//! Rows that are not tokens: embeddings, and the rows of images and of audio.
//!
//! In a sequence each has a stand-in id, which is the same for the same values. So prefixes are compared, forked and
//! rewound as plain tokens are.

use crate::error::{Result, bail, ensure, error};
use crate::graph::{Batch, Input};
use crate::models::towers::PositionRule;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};
use twox_hash::XxHash64;

pub const FIRST_STAND_IN: u32 = 1 << 31;

/// One row of a model's input, or all the rows of an image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Row {
    /// A token's id.
    Token(u32),
    /// Values in place of a token's embedding, as many as the model is wide.
    Embedding(Vec<f32>),
    /// From [`Model::encode_image`](crate::Model::encode_image).
    Image(EncodedImage),
    /// From [`Model::encode_audio`](crate::Model::encode_audio).
    Audio(EncodedAudio),
}

/// A recording as a model hears it. Clones share its memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedAudio(pub(crate) EncodedImage);

impl EncodedAudio {
    /// How many rows of the context it takes.
    pub fn rows(&self) -> u32 {
        self.0.rows()
    }
}

/// An image as a model reads it. Clones share its memory.
#[derive(Clone)]
pub struct EncodedImage(pub(crate) Arc<Block>);

impl EncodedImage {
    /// How many rows of the context it takes.
    pub fn rows(&self) -> u32 {
        self.0.rows()
    }
}

impl PartialEq for EncodedImage {
    fn eq(&self, other: &Self) -> bool {
        self.0.digest == other.0.digest
    }
}

impl Eq for EncodedImage {}

impl fmt::Debug for EncodedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EncodedImage({:?})", self.0.grid)
    }
}

/// Raw rows that belong together.
pub struct Block {
    /// Its height and width, which its rows fill line by line. A picture whose rows count as text does is one line, and
    /// audio is one column.
    pub grid: [u32; 2],
    /// A row that starts with a NaN is the token in its second place, such as one between the tiles of a picture.
    pub values: Vec<f32>,
    /// Names the picture that it was made from, or 0.
    pub source: u64,
    pub digest: u64,
}

impl Block {
    pub fn new(grid: [u32; 2], values: Vec<f32>, source: u64) -> Arc<Self> {
        let digest = XxHash64::oneshot(bytemuck::cast(grid), bytemuck::cast_slice(&values));
        Arc::new(Self { grid, values, source, digest })
    }

    pub fn rows(&self) -> u32 {
        self.grid[0] * self.grid[1]
    }

    /// The values that stand for a token in a block whose rows are so wide.
    pub fn token_row(token: u32, width: usize) -> impl Iterator<Item = f32> {
        [f32::NAN, token as f32].into_iter().chain(std::iter::repeat(0.0)).take(width)
    }

    fn token_at(&self, row: u32) -> Option<u32> {
        match self.values[row as usize * (self.values.len() / self.rows() as usize)..] {
            [first, token, ..] if first.is_nan() => Some(token as u32),
            _ => None,
        }
    }
}

pub struct RawRows {
    /// The values of a row.
    pub width: usize,
    /// By the stand-in id of the first row.
    blocks: BTreeMap<u32, Arc<Block>>,
    /// That id, by digest.
    firsts: HashMap<u64, u32>,
    position_rule: PositionRule,
    /// The image encoded last, which another request may want before any sequence holds it.
    pub latest: Weak<Block>,
}

impl RawRows {
    pub fn new(width: u32, position_rule: PositionRule) -> Self {
        Self {
            width: width as usize,
            blocks: BTreeMap::new(),
            firsts: HashMap::new(),
            position_rule,
            latest: Weak::new(),
        }
    }

    /// What a sequence has for a block: its stand-in ids, and its own tokens.
    pub fn tokens_of(&mut self, block: &Arc<Block>) -> Result<Vec<u32>> {
        Ok((0..).zip(self.insert(block)?).map(|(row, id)| block.token_at(row).unwrap_or(id)).collect())
    }

    /// The stand-in ids of a block's rows.
    pub fn insert(&mut self, block: &Arc<Block>) -> Result<Range<u32>> {
        let fits = block.values.len() == block.rows() as usize * self.width;
        ensure!(fits, InvalidInput, "the image was encoded for another model");
        let next = self.blocks.last_key_value().map_or(FIRST_STAND_IN, |(first, last)| first + last.rows());
        ensure!(next < u32::MAX - block.rows(), OutOfMemory, "there are too many raw rows");
        let first = *self.firsts.entry(block.digest).or_insert(next);
        self.blocks.entry(first).or_insert_with(|| block.clone());
        Ok(first..first + block.rows())
    }

    /// `own_width` is the model's. Where raw rows are wider, the rest may be left out.
    pub fn ids_of(&mut self, rows: &[Row], own_width: usize) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            match row {
                Row::Token(token @ FIRST_STAND_IN..) => bail!(InvalidInput, "token {token} is outside the vocabulary"),
                Row::Token(token) => ids.push(*token),
                Row::Image(image) | Row::Audio(EncodedAudio(image)) => ids.extend(self.tokens_of(&image.0)?),
                Row::Embedding(values) => {
                    let length = values.len();
                    let fits = self.width > 0 && [own_width, self.width].contains(&length);
                    ensure!(fits, InvalidInput, "row {index} has {length} values, and the model is {own_width} wide");
                    ensure!(
                        values.iter().all(|value| value.is_finite()),
                        InvalidInput,
                        "row {index} holds a NaN or an infinity"
                    );
                    let mut padded = values.clone();
                    padded.resize(self.width, 0.0);
                    ids.extend(self.insert(&Block::new([1, 1], padded, 0))?);
                }
            }
        }
        Ok(ids)
    }

    /// The block of a stand-in id, and which of its rows that is.
    pub fn find(&self, id: u32) -> Option<(&Arc<Block>, u32)> {
        let (first, block) = self.blocks.range(..=id).next_back()?;
        (id - first < block.rows()).then(|| (block, id - first))
    }

    pub fn image(&self, is_wanted: impl Fn(&Block) -> bool) -> Option<EncodedImage> {
        self.blocks.values().cloned().chain(self.latest.upgrade()).find(|block| is_wanted(block)).map(EncodedImage)
    }

    /// Forgets the blocks that none of these ids belongs to.
    pub fn keep(&mut self, ids: impl Iterator<Item = u32>) {
        if !self.blocks.is_empty() {
            let held: HashSet<_> = ids.filter_map(|id| Some(id - self.find(id)?.1)).collect();
            self.blocks.retain(|first, _| held.contains(first));
            self.firsts.retain(|_, first| held.contains(first));
        }
    }

    /// Gives a step through `tokens` its raw rows, and the positions that follow from the images so far.
    pub fn complete(&self, batch: &mut Batch, tokens: &[u32]) -> Result<()> {
        if self.blocks.is_empty() {
            return Ok(());
        }
        let mut positions = self.positions(tokens).skip(batch.rows.first().map_or(0, |row| row.index as usize));
        let depth = batch.depth();
        for row in &mut batch.rows {
            if self.position_rule == PositionRule::Grid {
                row.position = positions.next().unwrap_or_default();
            }
            row.picture_end =
                self.picture_around(tokens, row.index as usize).map_or(0, |rows| depth.min(rows.end as u32));
            if let Input::Token(id @ FIRST_STAND_IN..) = row.input {
                let (block, within) =
                    self.find(id).ok_or_else(|| error!(InvalidInput, "{id} stands for no raw row"))?;
                row.input = Input::Raw((batch.raw.len() / self.width) as u32);
                batch.raw.extend(&block.values[within as usize * self.width..][..self.width]);
            }
        }
        Ok(())
    }

    /// The places among `tokens` of the picture that this place is in.
    pub fn picture_around(&self, tokens: &[u32], place: usize) -> Option<Range<usize>> {
        let (block, within) = self.find(*tokens.get(place)?).filter(|(block, _)| block.grid[1] > 1)?;
        Some(place.saturating_sub(within as usize)..tokens.len().min(place + (block.rows() - within) as usize))
    }

    /// Text goes on from the highest position so far, and after `tokens` it never ends.
    fn positions(&self, tokens: &[u32]) -> impl Iterator<Item = [u32; 3]> {
        let mut next = 0;
        let mut start = 0;
        let mut before = 0;
        tokens.iter().copied().chain(std::iter::repeat(0)).map(move |id| {
            let (within, columns) = self.find(id).map_or((0, 1), |(block, within)| (within, block.grid[1]));
            if within == 0 || before + 1 != id {
                start = next;
            }
            let position = self.position_rule.offsets(within, columns).map(|offset| start + offset);
            next = next.max(position[1].max(position[2]) + 1);
            before = id;
            position
        })
    }
}
