//! Lets a model use a calculator: `cargo run --release --example tools -- [MODEL] [QUESTION]`.

use serde_json::{Value, json};
use weft_llm::{FinishReason, GenerateOptions, LoadOptions, Message, Model, Tool};

const MAX_ROUNDS: usize = 4;

/// The arguments always fit the tool's schema.
fn calculate(arguments: &Value) -> f64 {
    let [a, b] = ["a", "b"].map(|name| arguments[name].as_f64().unwrap_or(f64::NAN));
    match arguments["operation"].as_str() {
        Some("add") => a + b,
        Some("subtract") => a - b,
        Some("multiply") => a * b,
        _ => a / b,
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().unwrap_or("Qwen/Qwen2.5-0.5B-Instruct".into());
    let mut messages = vec![Message::user(arguments.next().unwrap_or("What is 1234 times 5678?".into()))];

    let mut options = GenerateOptions::default();
    options.temperature = 0.0;
    options.max_tokens = Some(300);
    options.reasoning = Some(false);
    let parameters = json!({
        "type": "object",
        "properties": {
            "operation": { "type": "string", "enum": ["add", "subtract", "multiply", "divide"] },
            "a": { "type": "number" },
            "b": { "type": "number" },
        },
        "required": ["operation", "a", "b"],
    });
    options.tools = vec![Tool::new("calculate", "Does arithmetic on two numbers.", parameters)];

    pollster::block_on(async {
        let mut model = Model::load(&name, &LoadOptions::default()).await?;
        for _ in 0..MAX_ROUNDS {
            let (mut answer, mut message) = (model.chat(&messages, &options)?, Message::assistant(""));
            while let Some(piece) = answer.next_piece().await? {
                message.push(piece);
            }
            if answer.finish_reason() != Some(FinishReason::ToolCalls) {
                println!("{}", message.text());
                return Ok(());
            }
            messages.push(message.clone());
            for call in message.tool_calls() {
                let result = calculate(&serde_json::from_str(&call.arguments)?);
                println!("{}({}) = {result}", call.name, call.arguments);
                messages.push(Message::tool_result(call, result.to_string()));
            }
        }
        Err(format!("there was no answer after {MAX_ROUNDS} rounds of calls").into())
    })
}
