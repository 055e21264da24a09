//! The tokens that a GBNF grammar allows.

use super::super::Result;
use super::automaton::{Automaton, Edge};
use super::earley::{DEAD, Earley, StateId};
use llguidance::toktrie::{Recognizer, SimpleVob, TokEnv};
use std::collections::HashMap;

const MAX_KEPT_MASKS: usize = 64;
const MAX_FORCED_BYTES: usize = 4096;

pub struct Matcher {
    vocabulary: TokEnv,
    parser: Earley,
    /// A token may fit both as a token and by its bytes, so there can be several.
    states: Vec<StateId>,
    masks: HashMap<StateId, SimpleVob>,
}

/// Follows the vocabulary's trie with the parser.
struct Walk<'a> {
    parser: &'a mut Earley,
    path: Vec<StateId>,
}

impl Recognizer for Walk<'_> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let next = self.parser.after_byte(self.path[self.path.len() - 1], byte);
        self.path.extend((next != DEAD).then_some(next));
        next != DEAD
    }

    fn pop_bytes(&mut self, count: usize) {
        self.path.truncate(self.path.len() - count);
    }

    fn collapse(&mut self) {}

    fn trie_finished(&mut self) {}
}

impl Matcher {
    pub fn new(source: &str, vocabulary: TokEnv) -> Result<Self> {
        let trie = vocabulary.tok_trie();
        let token_named = |name: &str| {
            let special = [&[0xFF], name.as_bytes()].concat();
            trie.token_id_at_bytes(&special).or_else(|| trie.token_id_at_bytes(name.as_bytes()))
        };
        let (parser, first) = Earley::new(Automaton::new(source, &token_named)?);
        Ok(Self { vocabulary, parser, states: vec![first], masks: HashMap::new() })
    }

    /// Those that the grammar names one by one.
    pub fn named_tokens(&self) -> Vec<u32> {
        let ranges = self.parser.automaton.token_sets.iter().flat_map(|set| &set.ranges);
        ranges.filter(|range| range.start() == range.end()).map(|range| *range.start()).collect()
    }

    pub fn mask(&mut self) -> Result<Vec<u32>> {
        if self.masks.len() > MAX_KEPT_MASKS {
            self.masks.clear();
        }
        let mut mask = self.vocabulary.tok_trie().alloc_token_set();
        for state in self.states.clone() {
            if !self.masks.contains_key(&state) {
                let own = self.mask_of(state);
                self.masks.insert(state, own);
            }
            mask.or(&self.masks[&state]);
        }
        self.check_memory().map(|()| mask.as_slice().to_vec())
    }

    fn mask_of(&mut self, state: StateId) -> SimpleVob {
        let trie = self.vocabulary.tok_trie();
        let mut mask = trie.alloc_token_set();
        trie.add_bias(&mut Walk { parser: &mut self.parser, path: vec![state] }, &mut mask, &[]);
        for edge in self.parser.edges(state) {
            if let Edge::Tokens(set, _) = edge {
                let set = &self.parser.automaton.token_sets[set as usize];
                let usable = (0..trie.vocab_size() as u32).filter(|&id| set.contains(id) && !trie.token(id).is_empty());
                usable.for_each(|id| mask.allow_token(id));
            }
        }
        mask.set(trie.eos_token() as usize, self.parser.may_end(state));
        mask
    }

    /// Whether all of them fit.
    pub fn consume(&mut self, tokens: &[u32]) -> Result<bool> {
        for &token in tokens {
            let bytes = self.vocabulary.tok_trie().token(token);
            let mut states = Vec::new();
            for &state in &self.states {
                states.push(self.parser.after_token(state, token));
                states.push(bytes.iter().fold(state, |state, &byte| self.parser.after_byte(state, byte)));
            }
            states.retain(|&state| state != DEAD);
            states.sort_unstable();
            states.dedup();
            self.states = states;
        }
        self.check_memory().map(|()| !self.states.is_empty())
    }

    /// The tokens that must come next, which count as consumed.
    pub fn take_forced(&mut self) -> Result<Vec<u32>> {
        let [mut state] = self.states[..] else { return Ok(Vec::new()) };
        let mut bytes = Vec::new();
        while let Some(byte) = self.only_byte(state).filter(|_| bytes.len() < MAX_FORCED_BYTES) {
            bytes.push(byte);
            state = self.parser.after_byte(state, byte);
        }
        let mut tokens = if bytes.is_empty() { Vec::new() } else { self.vocabulary.tokenize_bytes(&bytes) };
        // The model may have a token that runs on past the forced text.
        if self.parser.edges(state).next().is_some() {
            tokens.pop();
        }
        self.consume(&tokens).map(|_| tokens)
    }

    fn only_byte(&self, state: StateId) -> Option<u8> {
        let mut only = None;
        for edge in self.parser.edges(state) {
            match edge {
                Edge::Bytes(low, high, _) if low == high && *only.get_or_insert(low) == low => {}
                Edge::Bytes(..) | Edge::Tokens(..) => return None,
                _ => {}
            }
        }
        only.filter(|_| !self.parser.may_end(state))
    }

    fn check_memory(&self) -> Result<()> {
        if self.parser.is_exhausted() { Err("the grammar is too ambiguous to follow".into()) } else { Ok(()) }
    }
}
