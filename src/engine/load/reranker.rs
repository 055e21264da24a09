//! How a model scores a document for a query, as far as its files say.

use super::Pooling;
use crate::error::{Result, bail, ensure};
use crate::format::Container;
use crate::graph::{Graph, Output};
use crate::models::retrieval::{is_named, keys};
use crate::text::Tokenizer;

/// The prompt that Qwen3-Reranker was trained on.
const QWEN3_TEMPLATE: &str = "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query \
    and the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n\
    <Instruct>: {instruction}\n<Query>: {query}\n<Document>: {document}<|im_end|>\n\
    <|im_start|>assistant\n<think>\n\n</think>\n\n";
pub const QWEN3_INSTRUCTION: &str = "Given a web search query, retrieve relevant passages that answer the query";
/// GGUF's `pooling_type` of a reranker.
const RANK: u32 = 4;

#[derive(Clone)]
pub struct Reranker {
    pub pooling: Pooling,
    pub output: Output,
    /// The column of the output that speaks for a document, and any that speaks against it.
    pub columns: (usize, Option<usize>),
    /// A decoder's prompt, with `{query}`, `{document}` and perhaps `{instruction}`.
    pub template: Option<String>,
    /// Nothing but its family suggests that the model was trained for this.
    pub is_guessed: bool,
}

impl Reranker {
    pub fn of(model: &Container, graph: &Graph, tokenizer: &Tokenizer) -> Result<Self> {
        let family = model.metadata.text("general.architecture")?.unwrap_or_default();
        let labels = graph.has_output(Output::Scores).then(|| graph.output_width(Some(Output::Scores)));
        if let Some(labels @ 3..) = labels {
            bail!(Unsupported, "this model sorts texts into {labels} classes, so it is no reranker");
        }
        if !graph.is_encoder() {
            return Self::of_decoder(model, family, labels, tokenizer);
        }
        ensure!(
            labels.is_some() || !model.tensors.contains_key("cls.output.weight"),
            Unsupported,
            "this file lacks the reranker's pooler, which llama.cpp's converter drops, so its scores would be wrong; \
             use the checkpoint, or convert that with weft convert"
        );
        ensure!(labels.is_some(), Unsupported, "this is an embedding model with no scoring head, so it is no reranker");
        // llama.cpp's first files of ModernBERT do not say, and are of a model that takes the mean.
        let stated = model.metadata.int(&format!("{family}.classifier.pooling_type"))?;
        let takes_mean = stated.map_or(family == "modern-bert", |stated| stated == 1);
        Ok(Self {
            pooling: if takes_mean { Pooling::Mean } else { Pooling::First },
            output: Output::Scores,
            columns: if labels == Some(2) { (1, Some(0)) } else { (0, None) },
            template: None,
            is_guessed: false,
        })
    }

    fn of_decoder(model: &Container, family: &str, labels: Option<u32>, tokenizer: &Tokenizer) -> Result<Self> {
        let metadata = &model.metadata;
        let own_template = metadata.text("tokenizer.chat_template.rerank")?.filter(|_| labels.is_some());
        let answers = ["yes", "no"].map(|word| tokenizer.encode_text(word)).concat();
        let stated_answers = metadata.ints(keys::ANSWER_TOKENS)?;
        let has_answers = answers.len() == 2
            && stated_answers.is_none_or(|stated| stated.iter().copied().eq(answers.iter().map(|&id| i64::from(id))));
        let is_qwen3 =
            family == "qwen3" && tokenizer.marker("<|im_start|>").is_some() && (has_answers || labels.is_some());
        ensure!(
            is_qwen3 || own_template.is_some(),
            Unsupported,
            "this model writes text, and is no reranker that Weft knows (those are cross-encoders and Qwen3-Reranker)"
        );
        let yes_comes_first = metadata
            .texts(&format!("{family}.classifier.output_labels"))?
            .is_some_and(|names| names.first().is_some_and(|name| name == "yes"));
        let (output, columns) = match labels {
            None => (Output::Logits, (answers[0] as usize, Some(answers[1] as usize))),
            Some(1) => (Output::Scores, (0, None)),
            Some(_) if yes_comes_first => (Output::Scores, (0, Some(1))),
            Some(_) => (Output::Scores, (1, Some(0))),
        };
        let is_stated = metadata.int(&format!("{family}.pooling_type"))? == Some(RANK) || stated_answers.is_some();
        let template =
            own_template.map_or(QWEN3_TEMPLATE.into(), |own| own.replace(QWEN3_INSTRUCTION, "{instruction}"));
        Ok(Self {
            pooling: Pooling::Last,
            output,
            columns,
            template: Some(template),
            is_guessed: !is_stated && !is_named(model, "rerank"),
        })
    }
}
