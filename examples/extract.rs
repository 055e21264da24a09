//! Extracts a record that fits a schema: `cargo run --release --example extract -- [MODEL] [TEXT]`.

use serde_json::{Value, json};
use weft_llm::{FinishReason, Format, GenerateOptions, LoadOptions, Message, Model};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".into());
    let text = arguments.next().unwrap_or("Ada Lovelace, aged 36, lives in London.".into());

    let mut options = GenerateOptions::default();
    options.temperature = 0.0;
    options.max_tokens = Some(200);
    options.reasoning = Some(false);
    options.format = Some(Format::Schema(json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "maxLength": 40 },
            "age": { "type": "integer", "minimum": 0, "maximum": 150 },
            "city": { "type": "string", "maxLength": 40 },
        },
        "required": ["name", "age", "city"],
    })));
    // The schema limits what the model can write, but only the prompt tells it what is wanted.
    let messages = [Message::user(format!("{text}\n\nGive this person's name, age and city as JSON."))];

    pollster::block_on(async {
        let mut model = Model::load(&name, &LoadOptions::default()).await?;
        let mut answer = model.chat(&messages, &options)?;
        let written = answer.text().await?;
        if answer.finish_reason() == Some(FinishReason::Length) {
            return Err(format!("the answer was cut short: {written}").into());
        }
        println!("{:#}", serde_json::from_str::<Value>(&written)?);
        Ok(())
    })
}
