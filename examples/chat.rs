//! Asks a model one question: `cargo run --release --example chat -- [MODEL] [QUESTION]`.

use std::io::Write;
use weft_llm::{GenerateOptions, LoadOptions, Message, Model};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".into());
    let question = arguments.next().unwrap_or("What is the capital of France?".into());

    pollster::block_on(async {
        let mut model = Model::load(&name, &LoadOptions::default()).await?;
        let mut options = GenerateOptions::default();
        options.temperature = 0.0;
        options.max_tokens = Some(200);

        let mut answer = model.chat(&[Message::user(question)], &options)?;
        while let Some(text) = answer.next().await? {
            print!("{text}");
            std::io::stdout().flush()?;
        }
        println!();
        Ok(())
    })
}
