//! Shortened seeded checkpoints with the metadata of popular releases, against transformers and tokenizers.

use crate::state::exact;
use crate::support::*;
use crate::tokenizers::folder_with;
use serde_json::{Value as Json, json};
use weft_llm::Backend;
use weft_llm::internals::text::{Specials, Tokenizer};

/// The weights that scripts/recorders/released_shapes.py draws.
fn seeded_safetensors(shapes: &Json) -> Vec<u8> {
    let mut shapes = Vec::from_iter(shapes.as_object().unwrap());
    shapes.sort_by_key(|(name, _)| *name);
    let mut header = json!({});
    let mut values = Vec::<f32>::new();
    for (name, shape) in shapes {
        let start = values.len() as u32;
        let end = start + ids(shape).iter().product::<u32>();
        let centre = if ids(shape).len() == 1 { 0.5 } else { 0.0 };
        values.extend((start..end).map(|index| {
            let mixed = index.wrapping_mul(0x9E37_79B1);
            let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x85EB_CA6B);
            ((mixed >> 24) as f32 - 128.0) / 1024.0 + centre
        }));
        header[name] = json!({ "dtype": "F32", "shape": shape, "data_offsets": [4 * start, 4 * end] });
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), bytemuck::cast_slice(&values)].concat()
}

#[test]
fn released_configs_names_and_tokenizer_settings_give_transformers_results() {
    let files = Vec::from_iter(std::fs::read_dir(fixture("released_shapes")).unwrap().map(|file| file.unwrap().path()));
    assert_eq!(files.len(), 12);
    for file in files {
        let name = file.file_name().unwrap().to_str().unwrap();
        let case = read_json(&file);
        let vocabulary = fixture("tokenizers").join(format!("{}.json", case["vocabulary"].as_str().unwrap()));
        let mut tokenizer = read_json(vocabulary)["tokenizer"].take();
        tokenizer.as_object_mut().unwrap().extend(case["steps"].as_object().unwrap().clone());
        let folder = folder_with(&tokenizer);
        std::fs::write(folder.path().join("config.json"), case["config"].to_string()).unwrap();
        std::fs::write(folder.path().join("model.safetensors"), seeded_safetensors(&case["tensors"])).unwrap();

        let options = exact(Backend::Cpu);
        let opened = open(folder.path(), &options).expect(name);
        assert!(opened.tokenizer_error.is_none(), "{name}: {:?}", opened.tokenizer_error);
        let tokenizer = Tokenizer::new(&opened.container.metadata).expect(name);
        assert_eq!(tokenizer.encode(case["text"].as_str().unwrap(), Specials::Parsed), ids(&case["ids"]), "{name}");

        let input = Vec::from_iter((0..case["length"].as_u64().unwrap() as u32).map(|index| 3 + index * index % 251));
        let logits = block_on(load_container(opened.container, &options).expect(name).logits(&input)).unwrap();
        let wanted = serde_json::from_value::<Vec<f32>>(case["logits"].clone()).unwrap();
        assert_close(&logits.last().unwrap()[..32], &wanted, 1e-7, name);
    }
}
