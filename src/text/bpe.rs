//! Byte-level byte-pair encoding.

use crate::error::{Result, error};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// GPT-2's vocabularies spell each byte as one visible character.
pub fn byte_spelling() -> [char; 256] {
    let mut hidden = 0;
    std::array::from_fn(|byte| {
        if matches!(byte, 33..=126 | 161..=172 | 174..) {
            return char::from(byte as u8);
        }
        hidden += 1;
        char::from_u32(255 + hidden).unwrap_or_default()
    })
}

pub struct Bpe {
    /// Some vocabularies lack bytes that valid text never or hardly holds.
    byte_ids: [Option<u32>; 256],
    /// By pair of ids: the merge's rank and its result.
    merges: HashMap<(u32, u32), (u32, u32)>,
}

#[derive(Clone, Copy)]
struct Symbol {
    id: u32,
    previous: usize,
    next: usize,
}

/// The id of a symbol that has been merged into its left neighbour.
const MERGED: u32 = u32::MAX;

impl Bpe {
    pub fn new(tokens: &[String], merges: &[String]) -> Result<Self> {
        let ids: HashMap<&str, u32> = tokens.iter().map(String::as_str).zip(0..tokens.len() as u32).rev().collect();
        let mut table = HashMap::with_capacity(merges.len());
        for (rank, merge) in (0..).zip(merges) {
            let (left, right) =
                merge.split_once(' ').ok_or_else(|| error!(InvalidModel, "merge {merge:?} is no pair"))?;
            if let [Some(left), Some(right), Some(both)] =
                [left, right, &[left, right].concat()].map(|text| ids.get(text))
            {
                table.entry((*left, *right)).or_insert((rank, *both));
            }
        }
        let byte_ids = byte_spelling().map(|spelled| ids.get(spelled.encode_utf8(&mut [0; 4]) as &str).copied());
        Ok(Self { byte_ids, merges: table })
    }

    /// Merges by rank, leftmost first, in O(n log n).
    pub fn encode(&self, piece: &[u8], out: &mut Vec<u32>) {
        let ids = piece.iter().filter_map(|&byte| self.byte_ids[usize::from(byte)]);
        let symbol = |(at, id): (usize, u32)| Symbol { id, previous: at.wrapping_sub(1), next: at + 1 };
        let mut symbols: Vec<_> = ids.enumerate().map(symbol).collect();
        let merge_at = |symbols: &[Symbol], at: usize| {
            let left = symbols.get(at)?;
            self.merges.get(&(left.id, symbols.get(left.next)?.id)).copied()
        };
        let candidate = |symbols: &[Symbol], at| merge_at(symbols, at).map(|(rank, _)| Reverse((rank, at)));
        let mut queue: BinaryHeap<_> = (0..symbols.len()).filter_map(|at| candidate(&symbols, at)).collect();
        while let Some(Reverse((rank, at))) = queue.pop() {
            // An earlier merge may have taken either symbol.
            let Some((_, id)) = merge_at(&symbols, at).filter(|merge| merge.0 == rank) else { continue };
            let right = symbols[at].next;
            let next = symbols[right].next;
            symbols[right].id = MERGED;
            (symbols[at].id, symbols[at].next) = (id, next);
            if let Some(following) = symbols.get_mut(next) {
                following.previous = at;
            }
            queue.extend([symbols[at].previous, at].into_iter().filter_map(|at| candidate(&symbols, at)));
        }
        out.extend(symbols.iter().map(|symbol| symbol.id).filter(|&id| id != MERGED));
    }
}
