//! Chat templates.
#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::json;
use weft_llm::internals::text::ChatTemplate;

fuzz_target!(|data: &[u8]| {
    let messages = json!([{ "role": "system", "content": "Be brief." }, { "role": "user", "content": " Héllo\n" }]);
    let tools = json!([{ "name": "add", "parameters": { "a": 1.5, "b": [true, null] } }]);
    let template = ChatTemplate::new(&String::from_utf8_lossy(data));
    let _ = template.and_then(|template| template.render(messages, tools, Default::default()));
});
