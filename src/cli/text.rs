//! `weft tokenize` and `weft template`.

use super::io::{parse_json, print, read_file, read_stdin, say};
use crate::LoadOptions;
use crate::error::{Result, bail, ensure};
use crate::locate::locate;
use crate::text::{ChatTemplate, Specials};
use clap::Args;
use serde_json::Value as Json;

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
