//! Text that remembers who wrote each part of it, so that a message cannot inject special tokens into a prompt.

use std::ops::Range;

/// From the most trusted to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    /// A template, or the caller of a raw completion. It can spell any token.
    Template,
    /// A system or assistant message. It can spell markers that print, such as `<think>`, but no control token.
    Trusted,
    /// A user or a tool. It can spell neither.
    Untrusted,
}

#[derive(Clone, Debug, Default)]
pub struct Attributed {
    text: String,
    /// Where each author's run ends.
    runs: Vec<(usize, Author)>,
}

impl Attributed {
    pub fn new(text: &str, author: Author) -> Self {
        let mut new = Self::default();
        new.push(text, author);
        new
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn push(&mut self, text: &str, author: Author) {
        self.text.push_str(text);
        match self.runs.last_mut() {
            Some((end, last)) if *last == author => *end = self.text.len(),
            _ if text.is_empty() => {}
            _ => self.runs.push((self.text.len(), author)),
        }
    }

    /// Appends the first `length` bytes of another.
    pub fn extend(&mut self, other: &Self, length: usize) {
        other.parts(0..length).for_each(|(part, author)| self.push(part, author));
    }

    /// The runs within `range`.
    pub fn parts(&self, range: Range<usize>) -> impl Iterator<Item = (&str, Author)> {
        let mut start = range.start;
        self.runs[self.runs.partition_point(|run| run.0 <= range.start)..].iter().map_while(move |&(end, author)| {
            let part = start..end.min(range.end);
            start = end;
            (!part.is_empty()).then(|| (&self.text[part], author))
        })
    }

    pub fn least_trusted(&self, range: Range<usize>) -> Author {
        self.parts(range).map(|part| part.1).max().unwrap_or(Author::Template)
    }
}
