//! Cuts an answer into its reasoning, its text and its tool calls. The reader and the matcher each follow a copy.

use super::harmony;
use super::markers::Markers;
use super::thinking::Thinking;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    /// Reasoning may yet begin.
    Start,
    /// That of one of Harmony's messages.
    Header,
    Reasoning,
    Text,
    /// From the trigger, which is part of it, to the end.
    Calls,
}

#[derive(Default)]
pub struct Layout {
    pub markers: Markers,
    pub thinking: Option<&'static Thinking>,
    /// For an answer in Harmony's messages, the section that it starts in.
    pub harmony: Option<Section>,
    /// The prompt has opened the reasoning.
    pub starts_reasoning: bool,
    pub triggers: Vec<Vec<u8>>,
    /// Calls cannot follow text.
    pub calls_come_first: bool,
    /// A grammar holds from the first byte of the text, so no white space is dropped.
    pub is_constrained: bool,
    /// That grammar has the reasoning in it, and so holds from the first byte of the answer.
    pub parses_reasoning: bool,
}

#[derive(Clone)]
pub struct Sections {
    pub layout: Arc<Layout>,
    pub section: Section,
    open: Vec<u8>,
    close: Vec<u8>,
    /// What usually follows the last marker. It is dropped if it comes next.
    skipped_prefix: &'static str,
    /// The start of a marker, or white space that goes if a marker follows. In the reasoning it is also all from a
    /// trigger on, which is calls if the turn ends there.
    held: Vec<u8>,
    awaits_calls: bool,
}

impl Sections {
    pub fn new(layout: Layout) -> Self {
        let markers = layout.thinking.map(|thinking| [thinking.open, thinking.close]);
        let [open, close] = markers.unwrap_or_default().map(|marker| layout.markers.of_markup(marker));
        let section = match layout.thinking {
            Some(_) if layout.starts_reasoning => Section::Reasoning,
            Some(_) => Section::Start,
            None => layout.harmony.unwrap_or(Section::Text),
        };
        let awaits_calls = !layout.triggers.is_empty();
        Self { layout: Arc::new(layout), section, open, close, skipped_prefix: "", held: Vec::new(), awaits_calls }
    }

    pub fn held(&self) -> &[u8] {
        &self.held
    }

    /// What `out` is given does not depend on how the bytes were cut.
    pub fn push(&mut self, bytes: &[u8], out: &mut dyn FnMut(Section, &[u8])) {
        self.held.extend(bytes);
        match self.layout.harmony {
            Some(_) => while self.advance_in_harmony(out) {},
            None => while self.skip_prefix() && self.advance(out) {},
        }
    }

    pub fn finish(&mut self, out: &mut dyn FnMut(Section, &[u8])) {
        let held = std::mem::take(&mut self.held);
        match self.section {
            Section::Header if self.layout.markers.printed(&held) != held => {}
            // A header with no marker is the text of a model that has left the format.
            Section::Start | Section::Header => out(Section::Text, &held),
            section => out(section, &held),
        }
    }

    /// The places in [`Self::held`] where a trigger stands within the reasoning.
    pub fn triggers_in_reasoning(&self) -> impl Iterator<Item = usize> {
        let length = if self.section == Section::Reasoning { self.held.len() } else { 0 };
        (0..length).filter(|&at| self.layout.triggers.iter().any(|trigger| self.held[at..].starts_with(trigger)))
    }

    /// Ends the reasoning at one of those places.
    pub fn start_calls(&mut self, at: usize, out: &mut dyn FnMut(Section, &[u8])) {
        out(self.section, self.held.drain(..at).as_slice().trim_ascii_end());
        self.section = Section::Calls;
    }

    /// The missing ends of markers that have begun, and after which a grammar takes over.
    pub fn awaited(&self) -> Vec<&[u8]> {
        if self.layout.harmony.is_some() {
            let triggers = self.layout.triggers.iter().filter(|_| self.section == Section::Header);
            let ends = triggers.flat_map(|trigger| (1..trigger.len()).map(|length| trigger.split_at(length)));
            return ends.filter(|(begun, _)| self.held.ends_with(begun)).map(|(_, rest)| rest).collect();
        }
        let markers = match self.section {
            Section::Reasoning if self.layout.is_constrained => std::slice::from_ref(&self.close),
            Section::Start | Section::Text if self.awaits_calls => &self.layout.triggers,
            _ => &[],
        };
        let held = self.held.trim_ascii_start();
        // What may be calls can come before the marker that closes the reasoning.
        let first = if self.section == Section::Reasoning { held.len().saturating_sub(self.close.len()) } else { 0 };
        let last = if self.section == Section::Reasoning { held.len() } else { held.len().min(1) };
        (first..last).flat_map(|at| markers.iter().filter_map(move |marker| marker.strip_prefix(&held[at..]))).collect()
    }

    /// Drops `skipped_prefix`. Returns false if more bytes are needed to tell whether it is there.
    fn skip_prefix(&mut self) -> bool {
        let prefix = self.skipped_prefix.as_bytes();
        if prefix.len() > self.held.len() && prefix.starts_with(&self.held) {
            return false;
        }
        let newlines = || self.held.iter().zip(prefix).take_while(|pair| *pair == (&b'\n', &b'\n')).count();
        self.held.drain(..if self.held.starts_with(prefix) { prefix.len() } else { newlines() });
        self.skipped_prefix = "";
        true
    }

    /// [`Self::advance`] for Harmony's messages.
    fn advance_in_harmony(&mut self, out: &mut dyn FnMut(Section, &[u8])) -> bool {
        let markers = &self.layout.markers;
        let find = |marker| harmony::find(&self.held, &markers.of_markup(marker));
        let (next, end) = match self.section {
            Section::Header => {
                let message = find(harmony::MESSAGE);
                let header = &self.held[..message.unwrap_or(self.held.len())];
                match (self.layout.triggers.iter().find_map(|trigger| harmony::find(header, trigger)), message) {
                    // The trigger stays, as the start of the calls.
                    (Some(at), _) => (Section::Calls, at),
                    (None, Some(at)) if harmony::is_of_reasoning(header, markers) => (Section::Reasoning, at + 1),
                    (None, Some(at)) => (Section::Text, at + 1),
                    (None, None) => return false,
                }
            }
            section => {
                let end = find(harmony::END).filter(|_| section != Section::Calls);
                out(section, &self.held[..end.unwrap_or(self.held.len())]);
                end.map_or((section, self.held.len()), |at| (Section::Header, at + 1))
            }
        };
        self.held.drain(..end);
        std::mem::replace(&mut self.section, next) != next
    }

    /// Gives `out` the bytes up to the next marker. Returns whether another section has begun.
    fn advance(&mut self, out: &mut dyn FnMut(Section, &[u8])) -> bool {
        let layout = &*self.layout;
        let held = &self.held;
        let first = if layout.is_constrained { 0 } else { held.len() - held.trim_ascii_start().len() };
        let (markers, last) = match self.section {
            Section::Start => (std::slice::from_ref(&self.open), first),
            Section::Reasoning => (std::slice::from_ref(&self.close), held.len()),
            Section::Text if self.awaits_calls => {
                (&layout.triggers[..], if layout.calls_come_first { first } else { held.len() })
            }
            section => {
                out(section, &std::mem::take(&mut self.held));
                return false;
            }
        };
        let found = (first..=last).find_map(|at| {
            let whole = markers.iter().find(|marker| held[at..].starts_with(marker)).map(Vec::len);
            (whole.is_some() || markers.iter().any(|marker| marker.starts_with(&held[at..]))).then_some((at, whole))
        });
        let Some((at, whole)) = found else {
            // Only a marker that must come first can be ruled out.
            self.awaits_calls &= self.section == Section::Start;
            self.section = Section::Text;
            return true;
        };
        let may_be_call = |&from: &usize| {
            let rest = &held[from..];
            layout.triggers.iter().any(|trigger| rest.starts_with(trigger) || trigger.starts_with(rest))
        };
        let is_open = self.section == Section::Reasoning && whole.is_none();
        let at = if is_open { (0..at).find(may_be_call).unwrap_or(at) } else { at };
        let before = held[..at].trim_ascii_end().len();
        out(self.section, &held[..before]);
        let Some(length) = whole else {
            self.held.drain(..before);
            return false;
        };
        match self.section {
            Section::Start => {
                self.section = Section::Reasoning;
                self.skipped_prefix = layout.thinking.map_or("", |thinking| thinking.label);
                self.held.drain(..at + length);
            }
            Section::Reasoning => {
                self.section = Section::Text;
                self.skipped_prefix = layout.thinking.map_or("", |thinking| thinking.gap);
                self.held.drain(..at + length);
            }
            Section::Header | Section::Text | Section::Calls => {
                self.section = Section::Calls;
                self.skipped_prefix = "";
                // The trigger stays, as the start of the calls.
                self.held.drain(..at);
            }
        }
        true
    }
}
