//! `weft rerank`.

use super::flags::Lora;
use super::io::{say, stdin_lines};
use super::progress::count_bar;
use crate::error::{Result, ensure};
use crate::{LoadOptions, Ranked, RerankOptions};
use clap::Args;
use std::sync::Arc;

#[derive(Args)]
#[command(
    after_help = "Prints a JSON object for each document, best first: its index from 0, its logit, and a score from 0 to 1."
)]
pub struct Rerank {
    model: String,
    query: String,
    /// Without any, each line of stdin is a document
    documents: Vec<String>,
    /// Cut a query and a document that exceed the context, which is otherwise an error
    #[arg(long)]
    truncate: bool,
    /// What to judge by, for Qwen3-Reranker
    #[arg(long, value_name = "TEXT")]
    instruction: Option<String>,
}

impl Rerank {
    pub async fn run(mut self, options: LoadOptions, lora: &Lora) -> Result<()> {
        if self.documents.is_empty() {
            self.documents = stdin_lines().collect::<Result<_>>()?;
        }
        ensure!(!self.documents.is_empty(), InvalidInput, "there is no document to rank");
        let mut model = lora.load(&self.model, &options).await?;
        let bar = count_bar("ranking", self.documents.len());
        let options = RerankOptions {
            truncate: self.truncate,
            instruction: self.instruction,
            max_document_tokens: None,
            on_progress: Some(Arc::new(move |done, _| bar.set_position(done as u64))),
        };
        let ranked = model.rerank_with(&self.query, &self.documents, &options).await?;
        drop(options);
        // Debug formatting gives the shortest digits that read back as the same f32, and is valid JSON.
        let print = |Ranked { index, logit, score }| say!(r#"{{"index":{index},"logit":{logit:?},"score":{score:?}}}"#);
        ranked.into_iter().try_for_each(print)
    }
}
