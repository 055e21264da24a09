//! Chat templates, with the variables that transformers gives them.

use super::vocabulary::named_id;
use super::{keys, standard_templates};
use crate::error::{Result, bail, ensure};
use crate::format::Metadata;
use crate::jinja::{Attributed, Author};
use crate::jinja::{Dialect, Program, Variable};
use crate::platform::option_name;
use serde_json::{Map, Value as Json};

const NAME: &str = "the chat template";
/// Older RWKV files hold the name `rwkv-world` in place of a template.
const RWKV_WORLD: &str = "{% for message in messages %}{{ message.role | capitalize }}: {{ message.content | trim }}\n\n\
    {% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}";

pub struct ChatTemplate {
    source: String,
    program: Program,
    /// Some models have another for chats with tools. If it is broken, the other chats still work.
    for_tools: Option<Result<Program>>,
    special_tokens: Map<String, Json>,
    /// What the user should know of it.
    pub notice: Option<String>,
}

impl ChatTemplate {
    pub fn new(source: &str) -> Result<Self> {
        let program = parse(source)?;
        Ok(Self { source: source.into(), program, for_tools: None, special_tokens: Map::new(), notice: None })
    }

    /// Makes `source` the model's only template.
    pub fn replace(metadata: &mut Metadata, source: &str) {
        metadata.0.retain(|key, _| !key.starts_with(keys::TEMPLATE));
        metadata.set(keys::TEMPLATE, source);
    }

    fn standard(metadata: &Metadata) -> Result<Self> {
        let prefix = format!("{}.", keys::TEMPLATE);
        let names = Vec::from_iter(metadata.0.keys().filter_map(|key| key.strip_prefix(&prefix))).join(", ");
        ensure!(names.is_empty(), Template, "the model has no default chat template, only {names}");
        let Some(standard) = standard_templates::find(metadata)? else {
            bail!(Template, "the model has no chat template")
        };
        let mut template = Self::new(standard.source)?;
        let has_think_token = metadata.texts(keys::TOKENS)?.unwrap_or_default().iter().any(|token| token == "</think>");
        template.special_tokens.insert("has_think_token".into(), has_think_token.into());
        // Its text must not suggest reasoning that the model has no tokens for.
        template.source = template.source.replace("think", "");
        template.notice = Some(format!(
            "the model has no chat template, so it gets the standard one of {}; {} gives another",
            standard.name,
            option_name("--chat-template", "the option chatTemplate")
        ));
        Ok(template)
    }

    /// The model's own template, which knows its `bos_token`, `eos_token` and so on.
    pub fn of_model(metadata: &Metadata) -> Result<Self> {
        let named = |name: &str| metadata.text(&format!("{}.{name}", keys::TEMPLATE));
        let source = metadata.text(keys::TEMPLATE)?.or(named("default")?).filter(|source| !source.is_empty());
        let mut template = match source {
            Some("rwkv-world") => Self::new(RWKV_WORLD)?,
            Some(source) => Self::new(source)?,
            None => Self::standard(metadata)?,
        };
        template.for_tools = named("tool_use")?.map(parse);
        let tokens = metadata.texts(keys::TOKENS)?.unwrap_or_default();
        for (name, key) in keys::NAMED_TOKENS {
            if let Some(text) = named_id(metadata, key)?.and_then(|id| tokens.get(id as usize)) {
                template.special_tokens.insert(format!("{name}_token"), text.as_str().into());
            }
        }
        Ok(template)
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.source.contains(text)
    }

    /// `tools` may be null.
    pub fn render(&self, messages: Json, tools: Json, variables: Map<String, Json>) -> Result<String> {
        Ok(self.render_attributed(messages, tools, variables)?.as_str().into())
    }

    /// Also tells which parts of the prompt came from a message's content, however the template cut and joined it.
    pub fn render_attributed(&self, messages: Json, tools: Json, variables: Map<String, Json>) -> Result<Attributed> {
        let program = match &self.for_tools {
            Some(program) if !tools.is_null() => program.as_ref().map_err(Clone::clone)?,
            _ => &self.program,
        };
        // A tool's description may come from anywhere.
        let tools = Variable { name: "tools", value: &tools, author: |_, _| Author::Untrusted };
        let defaults = [Variable::plain(("documents", &Json::Null)), tools];
        let given = self.special_tokens.iter().chain(&variables).map(|(name, value)| (name.as_str(), value));
        let mut variables: Vec<_> = defaults.into_iter().chain(given.map(Variable::plain)).collect();
        variables.push(Variable { name: "messages", value: &messages, author: author_of_field });
        program.render(NAME, &variables)
    }
}

fn parse(source: &str) -> Result<Program> {
    Program::new(Dialect::Chat, &[(NAME, source)])
}

/// A role is the caller's choice from a few words, and some templates build a token from it.
fn author_of_field(message: &Json, field: &str) -> Author {
    match message["role"].as_str() {
        // A call's arguments often quote a user.
        None if field == "arguments" => Author::Untrusted,
        Some(_) if field == "name" => Author::Untrusted,
        None => Author::Template,
        Some(_) if field == "role" => Author::Template,
        Some("system" | "developer" | "assistant") => Author::Trusted,
        Some(_) => Author::Untrusted,
    }
}
