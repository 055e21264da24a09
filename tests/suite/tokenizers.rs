//! Tokenizers of every family, against what `tokenizers` and `sentencepiece` recorded.

use crate::support::*;
use serde_json::{Value as Json, json};
use std::sync::LazyLock;
use tempfile::TempDir;
use weft_llm::internals::format::{Array, Container, Metadata, Value, gguf_write};
use weft_llm::internals::locate::locate;
use weft_llm::internals::text::{Specials, Tokenizer};
use weft_llm::{LoadOptions, Result};

pub struct Variant {
    pub name: String,
    /// Its `tokenizer.json`.
    pub file: Json,
    pub metadata: Metadata,
    pub tokenizer: Tokenizer,
    recorded: Json,
}

fn recorded(name: &str) -> Json {
    read_json(fixture("tokenizers").join(format!("{name}.json")))
}

pub fn texts() -> Vec<String> {
    serde_json::from_value(recorded("texts")).unwrap()
}

pub fn folder_with(file: &Json) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.json"), "{}").unwrap();
    std::fs::write(folder.path().join("tokenizer.json"), file.to_string()).unwrap();
    folder
}

pub fn import(file: &Json) -> Result<Metadata> {
    let folder = folder_with(file);
    let options = LoadOptions::default();
    let opened = block_on(locate(folder.path().to_str().unwrap(), &options)?.open_text(&options))?;
    opened.tokenizer_error.map_or(Ok(opened.container.metadata), Err)
}

pub static VARIANTS: LazyLock<Vec<Variant>> = LazyLock::new(|| {
    let mut variants = Vec::new();
    for family in ["byte_level", "sentence_piece", "word_piece"].map(recorded) {
        for (name, recorded) in family["variants"].as_object().unwrap().clone() {
            let mut file = family["tokenizer"].clone();
            for (key, value) in recorded["patch"].as_object().unwrap().clone() {
                match value {
                    Json::Object(fields) if !fields.contains_key("type") => {
                        file[key].as_object_mut().unwrap().extend(fields)
                    }
                    whole => file[key] = whole,
                }
            }
            let metadata = import(&file).expect(&name);
            variants.push(Variant {
                tokenizer: Tokenizer::new(&metadata).expect(&name),
                name,
                file,
                metadata,
                recorded,
            });
        }
    }
    variants
});

pub fn variant(name: &str) -> &'static Variant {
    VARIANTS.iter().find(|variant| variant.name == name).unwrap()
}

/// As a GGUF file made from SentencePiece's own model has it.
pub fn scored() -> Metadata {
    let recorded = recorded("scored");
    let mut metadata = Metadata::default();
    let list = |name: &str| recorded[name].as_array().unwrap().iter();
    metadata.set("tokenizer.ggml.model", "llama");
    metadata.set("tokenizer.ggml.tokens", Vec::from_iter(list("tokens").map(|text| text.as_str().unwrap().to_owned())));
    metadata.set("tokenizer.ggml.token_type", Vec::from_iter(list("types").filter_map(Json::as_i64)));
    metadata
        .set("tokenizer.ggml.scores", Value::Array(Array::Floats(list("scores").filter_map(Json::as_f64).collect())));
    metadata
}

fn through_gguf(metadata: &Metadata) -> Tokenizer {
    let mut file = tempfile::Builder::new().suffix(".gguf").tempfile().unwrap();
    block_on(gguf_write::write(&Container { metadata: metadata.clone(), ..Default::default() }, &mut file, |_| {}))
        .unwrap();
    open(file.path(), &LoadOptions::default()).unwrap().tokenizer().unwrap()
}

#[test]
fn ids_and_decoded_texts_equal_those_of_tokenizers_from_json_and_from_gguf() {
    let texts = texts();
    for Variant { name, metadata, tokenizer, recorded, .. } in VARIANTS.iter() {
        for tokenizer in [tokenizer, &through_gguf(metadata)] {
            for (index, text) in texts.iter().enumerate() {
                let expected = ids(&recorded["ids"][index]);
                assert_eq!(tokenizer.encode(text, Specials::Parsed), expected, "{name}: {text:?}");
                if let Some(decoded) = recorded["decoded"][index].as_str() {
                    assert_eq!(tokenizer.decode(&expected).unwrap(), decoded, "{name}");
                }
            }
            assert_eq!(tokenizer.with_special_tokens(ids(&recorded["ids"][2])), ids(&recorded["framed"]), "{name}");
        }
    }
}

#[test]
fn scores_without_merges_give_the_ids_of_sentencepiece() {
    let tokenizer = through_gguf(&scored());
    let recorded = recorded("scored");
    for (index, text) in texts().iter().enumerate() {
        assert_eq!(tokenizer.encode(text, Specials::Text), ids(&recorded["ids"][index]), "{text:?}");
    }
    assert_eq!(tokenizer.with_bos(vec![9]), [1, 9]);
}

#[test]
fn a_megabyte_of_one_character_needs_no_deep_stack() {
    let families = ["gpt-2", "smollm", "llama-bpe", "qwen35", "deepseek-v3", "gpt-4o", "llama-spm", "gemma4", "bert"];
    let by_score = Tokenizer::new(&scored()).unwrap();
    let mut deepseek = variant("gpt-2").metadata.clone();
    deepseek.set("tokenizer.ggml.pre", "deepseek-llm");
    let deepseek = Tokenizer::new(&deepseek).unwrap();
    let named = families.map(|name| (name, &variant(name).tokenizer));
    let run = || {
        for (name, tokenizer) in named.into_iter().chain([("scored", &by_score), ("deepseek-llm", &deepseek)]) {
            for unit in ["a", " ", "4"] {
                let text = unit.repeat(1 << 20) + "½";
                let ids = tokenizer.encode(&text, Specials::Parsed);
                assert!(
                    if name == "bert" { ids.len() == 1 } else { tokenizer.decode(&ids).unwrap() == text },
                    "{name}: {unit:?}"
                );
            }
        }
    };
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, run).unwrap())
    });
}

#[test]
fn turns_end_at_each_familys_token_however_it_is_typed() {
    let ends = ["<end_of_turn>", "<turn|>", "<｜end▁of▁sentence｜>", "</s>"];
    for special in [true, false] {
        let mut file = variant("gemma4").file.clone();
        let added = (900..).zip(ends.iter().chain(&["<start_of_turn>"]));
        file["added_tokens"] =
            added.map(|(id, text)| json!({ "id": id, "content": text, "special": special })).collect();
        let tokenizer = Tokenizer::new(&import(&file).unwrap()).unwrap();
        assert_eq!(Vec::from_iter((0..905).filter(|&id| tokenizer.ends_turn(id))), [900, 901, 902, 903]);
        assert!(!tokenizer.encode("<start_of_turn>", Specials::Text).contains(&904));
    }
}

#[test]
fn a_stage_that_weft_lacks_is_refused_by_name() {
    let cases = [
        ("gpt-2", "/normalizer", json!({ "type": "NFKC" }), "NFKC"),
        ("gpt-2", "/model/type", json!("WordLevel"), "WordLevel"),
        ("gpt-2", "/model/end_of_word_suffix", json!("</w>"), "end_of_word_suffix"),
        ("gpt-2", "/model/merges/0", json!(["a"]), "pair"),
        ("gpt-2", "/model/vocab/a", json!(1u64 << 40), "limit"),
        ("gemma4", "/pre_tokenizer", json!({ "type": "Digits" }), "Digits"),
        ("bert", "/normalizer/handle_chinese_chars", json!(false), "handle_chinese_chars"),
        ("bert", "/model/continuing_subword_prefix", json!("@@"), "@@"),
    ];
    for (name, path, value, cause) in cases {
        let mut file = variant(name).file.clone();
        *file.pointer_mut(path).unwrap() = value;
        assert_mentions(import(&file).expect_err(path), cause);
    }
}

#[test]
fn a_vocabulary_past_a_limit_is_refused() {
    let cases = [
        ("tokens", vec![String::new(); (1 << 22) + 1], "4194305 tokens"),
        ("tokens", vec!["a".repeat(4097)], "4096 bytes"),
        ("merges", vec![String::new(); (1 << 23) + 1], "8388609 merges"),
    ];
    for (key, list, cause) in cases {
        let mut metadata = variant("gpt-2").metadata.clone();
        metadata.0.remove("tokenizer.ggml.token_type");
        metadata.set(format!("tokenizer.ggml.{key}"), list);
        assert_mentions(Tokenizer::new(&metadata).err().unwrap(), cause);
    }
}
