//! A grammar's rules as automata over bytes, whose edges may also take a token or a whole rule.

use super::super::Result;
use super::syntax::{self, Expression, Set};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use regex_syntax::utf8::Utf8Sequences;
use std::collections::HashMap;

/// A count in braces writes its item out that often.
const MAX_NODES: usize = 1 << 21;

pub type Node = u32;
pub type RuleId = u32;

#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Empty(Node),
    /// From the first byte to the second.
    Bytes(u8, u8, Node),
    /// By the place of their set.
    Tokens(u32, Node),
    Rule(RuleId, Node),
    /// The rule is complete.
    End(RuleId),
}

#[derive(Default)]
pub struct Automaton {
    /// By node. A rule starts at the node that has its own number.
    pub edges: Vec<Vec<Edge>>,
    pub token_sets: Vec<Set>,
    pub root: RuleId,
}

struct Builder<'a> {
    automaton: Automaton,
    ids: HashMap<&'a str, RuleId>,
    token_named: &'a dyn Fn(&str) -> Option<u32>,
    /// The rule that is being built, and the node at which it is complete.
    current: (RuleId, Node),
}

impl Automaton {
    pub fn new(source: &str, token_named: &dyn Fn(&str) -> Option<u32>) -> Result<Self> {
        let rules = syntax::rules(source)?;
        // As in llama.cpp, the last definition of a name counts.
        let ids = HashMap::from_iter(rules.iter().zip(0..).map(|((name, _), id)| (*name, id)));
        let automaton = Self { edges: vec![Vec::new(); rules.len()], ..Self::default() };
        let mut builder = Builder { automaton, ids, token_named, current: (0, 0) };
        for ((_, body), id) in rules.iter().zip(0..) {
            let end = builder.node([Edge::End(id)])?;
            builder.current = (id, end);
            let start = builder.before(body, end)?;
            builder.automaton.edges[id as usize].push(Edge::Empty(start));
        }
        Ok(Self { root: builder.id_of("root")?, ..builder.automaton })
    }
}

impl Builder<'_> {
    fn id_of(&self, name: &str) -> Result<RuleId> {
        self.ids.get(name).copied().ok_or_else(|| format!("there is no rule named {name}"))
    }

    fn node(&mut self, edges: impl IntoIterator<Item = Edge>) -> Result<Node> {
        let nodes = &mut self.automaton.edges;
        nodes.push(Vec::from_iter(edges));
        if nodes.len() > MAX_NODES {
            Err("its repetitions make it too large".into())
        } else {
            Ok(nodes.len() as Node - 1)
        }
    }

    /// A node from which the expression leads to `next`.
    fn before(&mut self, expression: &Expression, next: Node) -> Result<Node> {
        match expression {
            Expression::Text(text) => {
                text.bytes().try_rfold(next, |next, byte| self.node([Edge::Bytes(byte, byte, next)]))
            }
            Expression::Class(class) => self.class(class, next),
            Expression::Rule(name) => match self.id_of(name)? {
                // A rule that ends in itself is a loop, which the parser follows without a stack.
                rule if (rule, next) == self.current => Ok(rule),
                rule => self.node([Edge::Rule(rule, next)]),
            },
            Expression::Tokens(set) => self.tokens(set.clone(), next),
            &Expression::NamedToken { name, is_negated } => {
                let id = (self.token_named)(name).ok_or_else(|| format!("{name} is not one token of this model"))?;
                self.tokens(Set { ranges: vec![id..=id], is_negated }, next)
            }
            Expression::Sequence(items) => items.iter().try_rfold(next, |next, item| self.before(item, next)),
            Expression::Choice(options) => {
                let starts = options.iter().map(|option| self.before(option, next).map(Edge::Empty));
                let starts = starts.collect::<Result<Vec<_>>>()?;
                self.node(starts)
            }
            Expression::Repeat { item, least, most } => self.repeat(item, *least, *most, next),
        }
    }

    fn repeat(&mut self, item: &Expression, least: u32, most: Option<u32>, next: Node) -> Result<Node> {
        let mut start = next;
        if let Some(most) = most {
            for _ in least..most {
                let once = self.before(item, start)?;
                start = self.node([Edge::Empty(once), Edge::Empty(next)])?;
            }
        } else {
            start = self.node([Edge::Empty(next)])?;
            let again = self.before(item, start)?;
            self.automaton.edges[start as usize].push(Edge::Empty(again));
        }
        for _ in 0..least {
            // An item that adds no node must still count against the limit.
            let once = self.before(item, start)?;
            start = if once == start { self.node([Edge::Empty(once)])? } else { once };
        }
        Ok(start)
    }

    fn tokens(&mut self, set: Set, next: Node) -> Result<Node> {
        self.automaton.token_sets.push(set);
        self.node([Edge::Tokens(self.automaton.token_sets.len() as u32 - 1, next)])
    }

    fn class(&mut self, class: &Set, next: Node) -> Result<Node> {
        let character = |code: &u32| char::from_u32(*code).unwrap_or_default();
        let ranges = class.ranges.iter().filter(|range| !range.is_empty());
        let mut characters = ClassUnicode::new(
            ranges.map(|range| ClassUnicodeRange::new(character(range.start()), character(range.end()))),
        );
        if class.is_negated {
            characters.negate();
        }
        let mut firsts = Vec::new();
        for sequence in characters.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end())) {
            let [first, rest @ ..] = sequence.as_slice() else { continue };
            let after =
                rest.iter().try_rfold(next, |next, bytes| self.node([Edge::Bytes(bytes.start, bytes.end, next)]))?;
            firsts.push(Edge::Bytes(first.start, first.end, after));
        }
        self.node(firsts)
    }
}
