//! How well each of some documents answers a query.

use super::Model;
use crate::engine::execute::embedding::{Embedding, ProgressListener, Readout, Text};
use crate::engine::load::reranker::{QWEN3_INSTRUCTION, Reranker};
use crate::error::{Result, ensure};
use crate::jinja::{Attributed, Author};
use crate::text::{Specials, Tokenizer};

/// How to rerank. Start from `RerankOptions::default()` and set what you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RerankOptions {
    /// If the query and a document together exceed the context, the longer loses its end. By default it is an error.
    pub truncate: bool,
    /// Each document is cut to so many tokens.
    pub max_document_tokens: Option<u32>,
    /// What to judge by, for a model that takes an instruction.
    pub instruction: Option<String>,
    /// Called after each step with the number of documents that are done, and of all.
    pub on_progress: Option<ProgressListener>,
}

/// A document's result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// Its place among the documents that were given.
    pub index: usize,
    /// What the model gave.
    pub logit: f32,
    /// The sigmoid of the logit, from 0 to 1.
    pub score: f32,
}

impl Ranked {
    /// The best comes first, and of equal ones the earlier.
    pub(crate) fn all(logits: &[Vec<f32>]) -> Vec<Self> {
        let ranked = |(index, &logit): (_, &f32)| Self { index, logit, score: 1.0 / (1.0 + (-logit).exp()) };
        let mut all = Vec::from_iter(logits.iter().flatten().enumerate().map(ranked));
        all.sort_unstable_by(|a, b| b.logit.total_cmp(&a.logit).then(a.index.cmp(&b.index)));
        all
    }
}

impl Model {
    /// Scores each document for the query, and gives the best first. The model must be a reranker.
    pub async fn rerank(&mut self, query: &str, documents: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        self.rerank_with(query, documents, &RerankOptions::default()).await
    }

    /// [`Self::rerank`], with options.
    pub async fn rerank_with(
        &mut self,
        query: &str,
        documents: &[impl AsRef<str>],
        options: &RerankOptions,
    ) -> Result<Vec<Ranked>> {
        let scoring = self.scoring(self.pairs(query, documents, options)?, options)?;
        Ok(Ranked::all(&self.run_embedding(scoring).await?))
    }

    /// The query with each document.
    pub(crate) fn pairs(
        &self,
        query: &str,
        documents: &[impl AsRef<str>],
        options: &RerankOptions,
    ) -> Result<Vec<Text>> {
        let template = self.reranker.as_ref().map_err(Clone::clone)?.template.as_deref();
        let takes_instruction = template.is_some_and(|template| template.contains("{instruction}"));
        ensure!(takes_instruction || options.instruction.is_none(), InvalidInput, "this reranker takes no instruction");
        let tokenizer = self.tokenizer()?;
        let context = if options.truncate { self.context() as usize } else { usize::MAX };
        let most = options.max_document_tokens.map_or(usize::MAX, |most| most as usize);
        let query_tokens = tokenizer.encode(query, Specials::Text);
        let instruction = options.instruction.as_deref().unwrap_or(QWEN3_INSTRUCTION);
        let pair = |document: &str| match template {
            Some(template) => prompted(&tokenizer, template, [instruction, query, document], most, context).into(),
            None => {
                let mut document = tokenizer.encode(document, Specials::Text);
                document.truncate(most);
                let (tokens, second_segment) = tokenizer.pair(&query_tokens, &document, context);
                Text { tokens, second_segment, unpooled: 0 }
            }
        };
        Ok(documents.iter().map(|document| pair(document.as_ref())).collect())
    }

    pub(crate) fn scoring(&mut self, pairs: Vec<Text>, options: &RerankOptions) -> Result<Embedding> {
        const GUESSED: &str =
            "the model's files do not say that it is a reranker, so it is prompted as Qwen3-Reranker is";
        let Reranker { pooling, output, columns: (column, less), is_guessed, .. } = self.reranker.clone()?;
        self.tell(Vec::from_iter(is_guessed.then(|| GUESSED.into())), None);
        let readout = Readout::Logit { output, column, less };
        Embedding::new(&mut self.runner, pairs, pooling, readout, options.on_progress.clone())
    }
}

/// A decoder's prompt, of up to `context` tokens. What follows the document is never cut.
fn prompted(tokenizer: &Tokenizer, template: &str, texts: [&str; 3], most: usize, context: usize) -> Vec<u32> {
    let [instruction, query, document] = texts;
    let (head, tail) = template.split_once("{document}").unwrap_or((template, ""));
    let filled = |part: &str| {
        let mut text = Attributed::default();
        for piece in part.split_inclusive('}') {
            let given = [("{instruction}", instruction), ("{query}", query)];
            let found = given.into_iter().find_map(|(name, value)| Some((piece.strip_suffix(name)?, value)));
            let (markup, value) = found.unwrap_or((piece, ""));
            text.push(markup, Author::Template);
            text.push(value, Author::Untrusted);
        }
        text
    };
    let mut text = filled(head);
    let before = tokenizer.encode_attributed(&text).len();
    text.push(document, Author::Untrusted);
    let mut tokens = tokenizer.encode_attributed(&text);
    let last = tokenizer.encode_attributed(&filled(tail));
    tokens.truncate(before.saturating_add(most).min(context.saturating_sub(last.len())));
    [tokens, last].concat()
}
