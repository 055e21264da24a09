//! Tokens that are matched whole, before any splitting.

use std::collections::{BTreeSet, HashMap};

#[derive(Clone, Copy)]
pub struct Added {
    pub id: u32,
    pub length: usize,
    pub is_control: bool,
}

pub struct AddedTokens {
    by_text: HashMap<String, Added>,
    /// By first byte.
    lengths: Vec<BTreeSet<usize>>,
}

impl AddedTokens {
    pub fn new() -> Self {
        Self { by_text: HashMap::new(), lengths: vec![BTreeSet::new(); 256] }
    }

    pub fn insert(&mut self, text: &str, id: u32, is_control: bool) {
        if let Some(first) = text.bytes().next() {
            self.lengths[usize::from(first)].insert(text.len());
            self.by_text.entry(text.to_owned()).or_insert(Added { id, length: text.len(), is_control });
        }
    }

    pub fn text_of(&self, id: u32) -> Option<&str> {
        self.by_text.iter().find(|(_, added)| added.id == id).map(|(text, _)| text.as_str())
    }

    /// Those that `text` starts with, longest first.
    pub fn starting<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Added> + 'a {
        let lengths = text.bytes().take(1).flat_map(|first| self.lengths[usize::from(first)].iter().rev());
        lengths.filter_map(move |&length| self.by_text.get(text.get(..length)?).copied())
    }
}
