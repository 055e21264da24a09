//! The towers of SmolVLM, Gemma 3, LFM2-VL and Gemma 4, through a chat. `vision.rs` has Qwen's.

use crate::state::{EQUAL, exact, rows_of};
use crate::support::*;
use serde_json::Value as Json;
use std::path::Path;
use weft_llm::{Audio, Backend, Image, LoadOptions, Message, Model, Part};

const NAMES: [&str; 5] = ["idefics3", "gemma3", "lfm2", "gemma4", "gemma4-large"];
const FIRST_ROW_ID: u32 = 1 << 31;

fn recorded(name: &str) -> Json {
    expected("towers")["models"][name].take()
}

fn question(name: &str, model: &mut Model) -> [Message; 1] {
    let path = |file: &Json| fixture("towers").join(file.as_str().unwrap());
    let part = |part: &Json| match part {
        Json::String(text) => Part::Text(text.clone()),
        _ if part["image"].is_null() => {
            Part::Audio(block_on(model.encode_audio(&Audio::open(path(&part["audio"])).unwrap())).unwrap())
        }
        _ => Part::Image(block_on(model.encode_image(&Image::open(path(&part["image"])).unwrap())).unwrap()),
    };
    [Message::user_parts(recorded(name)["content"].as_array().unwrap().iter().map(part).collect())]
}

fn check(name: &str, variant: &str, path: &Path, options: &LoadOptions) {
    let what = format!("{name}, {variant}, on {:?} with {:?}", options.backend, options.mmproj);
    let mut model = load(path, options);
    let messages = question(name, &mut model);
    let mut generation = model.chat(&messages, &greedy(1)).unwrap();
    block_on(generation.text()).unwrap();
    let length = generation.usage().prompt_tokens as usize;
    drop(generation);
    let tokens = model.tokens()[..length].to_vec();
    let layout = Json::from_iter(tokens.iter().map(|&token| if token >= FIRST_ROW_ID { -1 } else { i64::from(token) }));
    assert_eq!(layout, recorded(name)["chats"][variant]["tokens"], "{what}");

    let stride = expected("towers")["row_stride"].as_u64().unwrap() as usize;
    let logits = block_on(model.logits(&tokens)).unwrap().into_iter().rev().step_by(stride).flatten();
    let wanted = read_npy(fixture("towers").join(name).join(format!("{variant}.npy")));
    assert_close(&Vec::from_iter(logits), &wanted, 1e-5, &what);
}

#[test]
fn checkpoints_match_transformers() {
    for name in NAMES {
        for backend in [Backend::Cpu, Backend::Gpu] {
            check(name, "usual", &fixture("towers").join(name), &exact(backend));
        }
    }
}

#[test]
fn llama_cpps_projectors_match_transformers() {
    let folder = tempfile::tempdir().unwrap();
    for name in NAMES {
        let model = folder.path().join(format!("{name}.gguf"));
        run(weft().arg("convert").arg(fixture("towers").join(name)).arg(&model).arg("--quant=F32")).ok();
        let mut options = exact(Backend::Cpu);
        options.mmproj = Some(fixture("towers").join(format!("{name}.gguf")).to_str().unwrap().into());
        // The converter leaves out that this one has 70 rows of 6 by 6 pixels.
        options.image_pixels = name.starts_with("gemma4").then_some(70 * 36);
        check(name, "usual", &model, &options);
    }
}

#[test]
fn the_limit_of_pixels_and_the_processors_settings_decide_the_tiles() {
    let mut options = exact(Backend::Cpu);
    options.image_pixels = Some(recorded("idefics3")["chats"]["one-tile"]["pixels"].as_u64().unwrap() as u32);
    check("idefics3", "one-tile", &fixture("towers/idefics3"), &options);
    for (name, variant) in [("idefics3", "one-tile"), ("lfm2", "tiles")] {
        let folder = copy_of(&format!("towers/{name}"));
        let path = folder.path().join("processor_config.json");
        let mut settings = read_json(&path);
        let changes = recorded(name)["chats"][variant]["processor"].take();
        settings["image_processor"].as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        std::fs::write(path, settings.to_string()).unwrap();
        check(name, variant, folder.path(), &exact(Backend::Cpu));
    }
}

#[test]
fn a_chat_is_reused_and_its_state_is_restored() {
    for name in NAMES {
        let mut model = load(&fixture("towers").join(name), &exact(Backend::Cpu));
        let mut answer = || {
            let messages = question(name, &mut model);
            let mut generation = model.chat(&messages, &endless(3)).unwrap();
            (block_on(generation.text()).unwrap(), generation.usage())
        };
        let [(cold, _), (warm, usage)] = [answer(), answer()];
        assert_eq!(cold, warm, "{name}");
        assert!(usage.prompt_tokens - usage.cached_tokens < 30, "{name}: {usage:?}");

        let saved = block_on(model.save_state()).unwrap();
        let wanted = block_on(model.append(&[4])).unwrap();
        let mut other = load_on_shared_device(container(&format!("towers/{name}")), &exact(Backend::Cpu));
        block_on(other.load_state(&saved)).unwrap();
        let goes_on = |model: &mut Model| assert_close(&block_on(model.append(&[4])).unwrap(), &wanted, EQUAL, name);
        assert_eq!(rows_of(&mut other, goes_on), 2);
    }
}
