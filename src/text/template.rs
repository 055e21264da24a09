//! Chat templates, in the Jinja environment that transformers sets up.

use super::python;
use crate::error::{Error, Result, error};
use crate::format::Metadata;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind};
use serde_json::{Map, Value as Json};

/// Bounds the work of one rendering. Real templates need a few hundred instructions a message.
const MAX_INSTRUCTIONS: u64 = 50_000_000;
const NAME: &str = "chat template";
/// Older RWKV files hold the name `rwkv-world` in place of a template.
const RWKV_WORLD: &str = "{% for message in messages %}{{ message.role | capitalize }}: {{ message.content | trim }}\n\n\
    {% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}";

pub struct ChatTemplate {
    environment: Environment<'static>,
}

impl ChatTemplate {
    pub fn new(source: &str) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failure)?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(MAX_INSTRUCTIONS));
        environment.add_filter("tojson", python::tojson);
        environment.add_function("strftime_now", python::strftime_now);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        // Jinja reads every line ending of a template as a line feed.
        let source = without_generation_tags(&source.replace("\r\n", "\n").replace('\r', "\n"));
        environment.add_template_owned(NAME, source).map_err(failure)?;
        Ok(Self { environment })
    }

    /// The model's own template, which knows its `bos_token` and `eos_token`.
    pub fn of_model(metadata: &Metadata) -> Result<Self> {
        let source =
            metadata.text("tokenizer.chat_template")?.map(|text| if text == "rwkv-world" { RWKV_WORLD } else { text });
        let mut template = Self::new(source.ok_or_else(|| error!(Template, "the model has no chat template"))?)?;
        let tokens = metadata.texts("tokenizer.ggml.tokens")?.unwrap_or_default();
        for name in ["bos_token", "eos_token"] {
            if let Some(text) =
                metadata.int(&format!("tokenizer.ggml.{name}_id"))?.and_then(|id| tokens.get(id as usize))
            {
                template.environment.add_global(name, text.clone());
            }
        }
        Ok(template)
    }

    /// `tools` may be null.
    pub fn render(&self, messages: Json, tools: Json, variables: Map<String, Json>) -> Result<String> {
        let mut context = Map::from_iter([("documents".to_owned(), Json::Null), ("tools".to_owned(), tools)]);
        context.extend(variables);
        context.insert("messages".into(), messages);
        self.environment.get_template(NAME).and_then(|template| template.render(Serde(&context))).map_err(failure)
    }
}

fn failure(cause: minijinja::Error) -> Error {
    let line = cause.line().map_or(String::new(), |line| format!(" at line {line}"));
    match (cause.kind(), cause.detail()) {
        (ErrorKind::OutOfFuel, _) => error!(Template, "the chat template ran past {MAX_INSTRUCTIONS} instructions"),
        (ErrorKind::InvalidOperation, Some(detail)) => error!(Template, "the chat template failed{line}: {detail}"),
        (kind, detail) => error!(Template, "the chat template failed{line}: {kind}. {}", detail.unwrap_or_default()),
    }
}

/// `{% generation %}` only marks text for training, so a block that always runs stands in for it.
fn without_generation_tags(source: &str) -> String {
    let rewrite = |after_opening: &str| {
        let tag = after_opening.split("%}").next().unwrap_or_default();
        match tag.trim_matches(|c: char| c.is_whitespace() || c == '-' || c == '+') {
            "generation" => after_opening.replacen("generation", "if true", 1),
            "endgeneration" => after_opening.replacen("endgeneration", "endif", 1),
            _ => after_opening.to_owned(),
        }
    };
    let mut parts = source.split("{%");
    parts.next().map(String::from).into_iter().chain(parts.map(rewrite)).collect::<Vec<_>>().join("{%")
}
