//! Puts text with authors of its own into a prompt, at places that the template chooses.

use crate::jinja::Attributed;
use crate::platform::random_bits;

pub struct Placeholders {
    /// No message can know it. A template leaves it as it is, whether it trims, escapes or splits the text around it.
    mark: String,
    texts: Vec<Attributed>,
}

impl Placeholders {
    pub fn new() -> Self {
        Self { mark: format!("weft{:x}x", random_bits()), texts: Vec::new() }
    }

    /// What to put in a message in place of `text`.
    pub fn add(&mut self, text: Attributed) -> String {
        self.texts.push(text);
        format!("{0}{1}{0}", self.mark, self.texts.len() - 1)
    }

    pub fn fill(&self, rendered: Attributed) -> Attributed {
        if self.texts.is_empty() {
            return rendered;
        }
        let mut prompt = Attributed::default();
        for (part, author) in rendered.parts(0..rendered.as_str().len()) {
            for (index, piece) in part.split(&self.mark).enumerate() {
                match piece.parse().ok().filter(|_| index % 2 == 1).and_then(|at: usize| self.texts.get(at)) {
                    Some(text) => prompt.extend(text, text.as_str().len()),
                    None => prompt.push(piece, author),
                }
            }
        }
        prompt
    }
}
