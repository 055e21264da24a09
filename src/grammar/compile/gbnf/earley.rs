//! An Earley parser whose sets of items are kept as the states of an automaton, with their transitions.
//!
//! Equal sets are one state. So within a long string the parser goes round a few states, and a step is one look-up.

use super::automaton::{Automaton, Edge, Node, RuleId};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Bounds the memory of a grammar that is very ambiguous.
const MAX_WORDS: usize = 32 << 20;

pub type StateId = u32;

/// The state from which no text goes on.
pub const DEAD: StateId = 0;
/// A transition that has not been taken yet.
const UNKNOWN: StateId = StateId::MAX;
/// As an item's origin: the state that has the item, and the start of the text.
const HERE: StateId = StateId::MAX;
const START: StateId = StateId::MAX - 1;

/// A place within a rule, and the state in which that rule began.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Item {
    node: Node,
    origin: StateId,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct State {
    /// Those that wait for a byte, a token or a rule, in order.
    items: Vec<Item>,
    may_end: bool,
}

pub struct Earley {
    pub automaton: Automaton,
    /// Bytes that no edge tells apart have the same class.
    classes: [u8; 256],
    class_count: usize,
    states: Vec<Arc<State>>,
    ids: HashMap<Arc<State>, StateId>,
    /// By state, and then by class.
    transitions: Vec<StateId>,
    words: usize,
}

impl Earley {
    /// With its first state.
    pub fn new(automaton: Automaton) -> (Self, StateId) {
        let mut starts_class = [false; 257];
        for edge in automaton.edges.iter().flatten() {
            if let Edge::Bytes(low, high, _) = *edge {
                starts_class[usize::from(low)] = true;
                starts_class[usize::from(high) + 1] = true;
            }
        }
        let mut classes = [0; 256];
        for byte in 1..256 {
            classes[byte] = classes[byte - 1] + u8::from(starts_class[byte]);
        }
        let root = Item { node: automaton.root, origin: START };
        let class_count = usize::from(classes[255]) + 1;
        let mut parser = Self {
            automaton,
            classes,
            class_count,
            states: Vec::new(),
            ids: HashMap::new(),
            transitions: Vec::new(),
            words: 0,
        };
        parser.intern(State::default());
        let first = parser.closure(vec![root]);
        (parser, first)
    }

    /// From then on, every new state is dead.
    pub fn is_exhausted(&self) -> bool {
        self.words > MAX_WORDS
    }

    pub fn may_end(&self, state: StateId) -> bool {
        self.states[state as usize].may_end
    }

    pub fn after_byte(&mut self, state: StateId, byte: u8) -> StateId {
        let place = state as usize * self.class_count + usize::from(self.classes[usize::from(byte)]);
        if self.transitions[place] == UNKNOWN {
            let items = self.advanced(state, |edge| match edge {
                Edge::Bytes(low, high, next) if (low..=high).contains(&byte) => Some(next),
                _ => None,
            });
            self.transitions[place] = self.closure(items);
        }
        self.transitions[place]
    }

    /// By the edges that take a token whole.
    pub fn after_token(&mut self, state: StateId, token: u32) -> StateId {
        let items = self.advanced(state, |edge| match edge {
            Edge::Tokens(set, next) if self.automaton.token_sets[set as usize].contains(token) => Some(next),
            _ => None,
        });
        self.closure(items)
    }

    pub fn edges(&self, state: StateId) -> impl Iterator<Item = Edge> {
        self.states[state as usize].items.iter().flat_map(|item| &self.automaton.edges[item.node as usize]).copied()
    }

    /// The items of a state, each moved along the edges that `follow` takes.
    fn advanced(&self, state: StateId, follow: impl Fn(Edge) -> Option<Node>) -> Vec<Item> {
        let mut moved = Vec::new();
        for item in &self.states[state as usize].items {
            let origin = if item.origin == HERE { state } else { item.origin };
            let nodes = self.automaton.edges[item.node as usize].iter().filter_map(|&edge| follow(edge));
            moved.extend(nodes.map(|node| Item { node, origin }));
        }
        moved
    }

    /// The state with these items, and with all that they predict and complete.
    fn closure(&mut self, mut open: Vec<Item>) -> StateId {
        if open.is_empty() || self.is_exhausted() {
            return DEAD;
        }
        let mut state = State::default();
        let mut seen = HashSet::new();
        // For each rule that begins here: where its callers go on, and whether it has ended here too.
        let mut begun = HashMap::<RuleId, (Vec<Item>, bool)>::new();
        while let Some(item) = open.pop() {
            if !seen.insert(item) {
                continue;
            }
            let edges = &self.automaton.edges[item.node as usize];
            for &edge in edges {
                match edge {
                    Edge::Empty(node) => open.push(Item { node, ..item }),
                    Edge::Bytes(..) | Edge::Tokens(..) => {}
                    Edge::Rule(rule, node) => {
                        let (callers, has_ended) = begun.entry(rule).or_default();
                        callers.push(Item { node, ..item });
                        open.extend(has_ended.then_some(Item { node, ..item }));
                        open.push(Item { node: rule, origin: HERE });
                    }
                    Edge::End(_) if item.origin == START => state.may_end = true,
                    Edge::End(rule) if item.origin == HERE => {
                        let (callers, has_ended) = begun.entry(rule).or_default();
                        *has_ended = true;
                        open.extend(callers.iter());
                    }
                    Edge::End(rule) => open.extend(self.advanced(item.origin, |edge| match edge {
                        Edge::Rule(called, next) if called == rule => Some(next),
                        _ => None,
                    })),
                }
            }
            if !matches!(edges.first(), None | Some(Edge::Empty(_) | Edge::End(_))) {
                state.items.push(item);
            }
        }
        state.items.sort_unstable();
        self.intern(state)
    }

    fn intern(&mut self, state: State) -> StateId {
        if let Some(&id) = self.ids.get(&state) {
            return id;
        }
        let id = self.states.len() as StateId;
        self.words += 2 * state.items.len() + self.class_count + 16;
        let state = Arc::new(state);
        self.states.push(state.clone());
        self.ids.insert(state, id);
        self.transitions.resize(self.states.len() * self.class_count, UNKNOWN);
        id
    }
}
