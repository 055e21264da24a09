//! The tokenizer of a model with random weights.

use crate::format::Metadata;
use crate::text::byte_level::SPELLING;
use crate::text::keys::{self, token_type};

const PICTURE_TOKENS: [&str; 3] = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"];
const TEMPLATE: &str = "{% for message in messages %}{{ message.content }}\n{% endfor %}";
const TEMPLATE_WITH_PICTURES: &str = "{% for message in messages %}{% if message.content is string %}{{ message.content }}\
    {% else %}{% for part in message.content %}\
    {{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}\
    {% endfor %}{% endif %}{{ '\\n' }}{% endfor %}";

/// The bytes, an end token, and made-up words up to `size`. Qwen3-VL's last tokens are those of a picture.
pub fn describe_synthetic(size: u32, metadata: &mut Metadata) {
    let mut tokens: Vec<String> = SPELLING.map(String::from).into();
    tokens.extend(["<|endoftext|>", "Ġt", "he", "Ġthe"].map(String::from));
    tokens.extend((tokens.len() as u32..size).map(|id| format!("Ġw{id}")));
    let mut types = vec![token_type::NORMAL; tokens.len()];
    types[256] = token_type::CONTROL;
    let takes_pictures = matches!(metadata.text("general.architecture"), Ok(Some("qwen3vl")));
    if takes_pictures {
        let first = tokens.len() - PICTURE_TOKENS.len();
        tokens[first..].clone_from_slice(&PICTURE_TOKENS.map(String::from));
        types[first..].fill(token_type::CONTROL);
    }
    metadata.set(keys::MODEL, "gpt2");
    metadata.set(keys::PRE, "gpt-2");
    metadata.set(keys::TOKENS, tokens);
    metadata.set(keys::TYPES, types);
    metadata.set(keys::token_id("bos"), 256);
    metadata.set(keys::token_id("eos"), 256);
    metadata.set(keys::MERGES, Vec::from(["Ġ t", "h e", "Ġt he"].map(String::from)));
    metadata.set(keys::TEMPLATE, if takes_pictures { TEMPLATE_WITH_PICTURES } else { TEMPLATE });
}
