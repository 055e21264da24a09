//! `weft tokenize`, `weft template` and `weft count`.

use super::io::{note, parse_json, print, read_file, read_stdin, say};
use crate::LoadOptions;
use crate::api::request::{PartSource, Request, RequestMessage, RequestPrompt};
use crate::engine::Part;
use crate::error::{Result, bail, ensure};
use crate::locate::locate;
use crate::text::{ChatTemplate, Conversation, Specials};
use clap::Args;
use serde_json::Value as Json;
use std::sync::Arc;

#[derive(Args)]
pub struct Tokenize {
    model: String,
}

impl Tokenize {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        let tokenizer = locate(&self.model, &options)?.open_text(&options).await?.tokenizer()?;
        say!("{}", Json::from(tokenizer.encode(&read_stdin()?, Specials::Parsed)))
    }
}

#[derive(Args)]
pub struct Template {
    /// A model, or a FILE.jinja
    model: String,
}

impl Template {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        let template = if self.model.to_lowercase().ends_with(".jinja") {
            ChatTemplate::new(&read_file(self.model.as_ref())?)?
        } else {
            ChatTemplate::of_model(&locate(&self.model, &options)?.open_text(&options).await?.container.metadata)?
        };
        template.notice.iter().for_each(|notice| note(format_args!("note: {notice}")));
        let request = parse_json(&read_stdin()?, "stdin")?;
        ensure!(request["messages"].is_array(), InvalidInput, "stdin has no \"messages\" array");
        let variables = match request["variables"].clone() {
            Json::Null => Default::default(),
            Json::Object(variables) => variables,
            _ => bail!(InvalidInput, "\"variables\" is not an object"),
        };
        print(template.render(request["messages"].clone(), request["tools"].clone(), variables)?)
    }
}

#[derive(Args)]
pub struct Count {
    model: String,
}

impl Count {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        let request = Request::chat(&parse_json(&read_stdin()?, "stdin")?)?;
        let opened = locate(&self.model, &options)?.open_text(&options).await?;
        let tokenizer = Arc::new(opened.tokenizer()?);
        let template = ChatTemplate::of_model(&opened.container.metadata)?;
        let mut messages = Vec::new();
        for prompt in request.prompts {
            let RequestPrompt::Messages(given) = prompt else { continue };
            for RequestMessage { mut message, content } in given {
                for part in content {
                    let PartSource::Text(text) = part else { bail!(Unsupported, "weft count takes no pictures") };
                    message.content.push(Part::Text(text));
                }
                messages.push(message.for_template()?);
            }
        }
        let has_calls = messages.iter().any(|message| message.get("tool_calls").is_some());
        let prompt =
            Conversation::new(&template, &tokenizer, request.options.request(), has_calls)?.prompt(messages)?;
        say!("{}", tokenizer.with_bos(tokenizer.encode_attributed(&prompt)).len())
    }
}
