use crate::support::*;
use serde_json::json;
use std::sync::Arc;
use weft_llm::internals::format::{Container, DType, PIECE_BYTES, Rearrange, Tensor, gguf, gguf_write, quantize};
use weft_llm::internals::random::Random;
use weft_llm::{Backend, LoadOptions};

fn bytes_of(container: &Container) -> Vec<u8> {
    let mut bytes = Vec::new();
    block_on(gguf_write::write(container, &mut bytes, |_| {})).unwrap();
    bytes
}

fn parse(bytes: Vec<u8>) -> weft_llm::Result<Container> {
    block_on(gguf::read(Arc::new(bytes)))
}

fn values(tensor: &Tensor) -> Vec<f32> {
    block_on(tensor.read_values()).unwrap()
}

#[test]
fn blocks_decode_and_encode_as_in_gguf_py() {
    let tensors = open(&fixture("blocks.gguf"), &LoadOptions::default()).unwrap().container.tensors;
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.block_values() > 1) {
        let name = dtype.to_string();
        assert_close(&values(&tensors[&name]), &values(&tensors[&format!("{name}.decoded")]), 1e-13, &name);
    }
    for dtype in [DType::Q8_0, DType::Q4_0, DType::F16, DType::BF16] {
        let theirs = block_on(tensors[&format!("floats.{dtype}")].read_rows(0..2)).unwrap();
        assert_eq!(quantize::encode(dtype, &values(&tensors["floats"])).unwrap(), theirs, "{dtype}");
    }
}

#[test]
fn quantising_does_not_hide_a_nan_or_an_overflow() {
    for dtype in [DType::Q8_0, DType::Q4_0, DType::F16] {
        for bad in [f32::NAN, 1e30] {
            let mut block = [1.0; 32];
            block[5] = bad;
            assert_mentions(quantize::encode(dtype, &block).unwrap_err(), "NaN or a value too large");
        }
    }
}

#[test]
fn a_written_file_reads_back_the_same() {
    for name in FIXTURES {
        let (original, bytes) = (container(name), bytes_of(&container(name)));
        let copy = parse(bytes.clone()).unwrap();
        assert!(
            original.metadata.0.keys().eq(copy.metadata.0.keys()) && original.tensors.keys().eq(copy.tensors.keys())
        );
        original.tensors.iter().for_each(|(name, tensor)| assert_eq!(values(tensor), values(&copy.tensors[name])));
        assert_eq!(bytes_of(&copy), bytes);
    }
}

#[test]
fn rearranged_tensors_are_read_in_bounded_pieces() {
    let (columns, rows) = (1030, 1200);
    let stored: Vec<f32> = (0..columns * rows).map(|at| at as f32).collect();
    for rearrange in [Rearrange::Transpose, Rearrange::InterleaveHalves(6)] {
        let tensor =
            Tensor::from_values(&[columns as u64, rows as u64], &stored).unwrap().rearranged(rearrange).unwrap();
        let pieces: Vec<_> =
            tensor.pieces(0..tensor.rows(), 16).map(|rows| block_on(tensor.read_rows(rows)).unwrap()).collect();
        assert!(pieces.len() > 1 && pieces.iter().all(|piece| piece.len() <= PIECE_BYTES));
        for (at, value) in bytemuck::pod_collect_to_vec::<u8, f32>(&pieces.concat()).into_iter().enumerate() {
            let (row, column) = match rearrange {
                Rearrange::Transpose => (at % rows, at / rows),
                _ => (at / columns / 6 * 6 + [0, 3, 1, 4, 2, 5][at / columns % 6], at % columns),
            };
            assert_eq!(value, stored[row * columns + column]);
        }
    }
}

#[test]
fn what_is_not_a_whole_gguf_file_is_named() {
    let whole = bytes_of(&container("gpt2"));
    let patched = |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
    for (bytes, cause) in [
        (Vec::new(), "empty"),
        (b"\n<!DOCTYPE html><html>".to_vec(), "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "LFS"),
        (b"PK\x03\x04 a zip file".to_vec(), "not a GGUF"),
        (patched(4, &[0, 0, 0, 3]), "big-endian"),
        (patched(4, &[9]), "version 9"),
        (patched(8, &[0xff; 8]), "the limit is"),
    ] {
        assert_mentions(parse(bytes).err().unwrap(), cause);
    }
    for length in (1..whole.len() - 32).step_by(997) {
        assert_mentions(parse(whole[..length].to_vec()).err().unwrap(), "truncated");
    }
}

#[test]
fn a_damaged_header_gives_an_error_or_finite_logits() {
    let whole = bytes_of(&container("llama"));
    let data: u64 = container("llama").tensors.values().map(Tensor::bytes).sum();
    let (mut random, mut refused) = (Random::new(1), 0);
    for round in 0..600 {
        let mut bytes = whole.clone();
        // The settings stand at the start of the header, and the tensor list at its end.
        let offset = random.below(if round % 2 == 0 { 800 } else { 2000 }) as usize;
        bytes[if round % 2 == 0 { offset } else { whole.len() - data as usize - offset }] = random.bits() as u8;
        let model = parse(bytes).and_then(|container| load_container(container, &on(Backend::Cpu)));
        match model.and_then(|mut model| block_on(model.logits(&[1, 2, 3]))) {
            Ok(logits) => assert!(logits.concat().iter().all(|logit| logit.is_finite())),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 300, "{refused}");
}

#[test]
fn a_gguf_file_in_shards_loads_and_a_missing_shard_is_named() {
    let (folder, mut first) = (tempfile::tempdir().unwrap(), container("qwen3"));
    let second = Container { tensors: first.tensors.split_off("blk.1"), ..Container::default() };
    let path = |shard: u32| folder.path().join(format!("m-0000{shard}-of-00002.gguf"));
    // The writer drops this key, so it is written under another name of the same length.
    first.metadata.set("SPLIT.count", 2);
    let mut bytes = bytes_of(&first);
    let at = bytes.windows(5).position(|window| window == b"SPLIT").unwrap();
    bytes[at..at + 5].copy_from_slice(b"split");
    std::fs::write(path(1), bytes).unwrap();
    assert_mentions(open(&path(1), &LoadOptions::default()).err().unwrap(), "m-00002-of-00002.gguf was not found");
    std::fs::write(path(2), bytes_of(&second)).unwrap();
    let actual = logits(&path(1), &on(Backend::Cpu), &ids(&expected("qwen3")["input"]));
    assert_close(&actual, &read_npy(fixture("qwen3").join("logits.npy")), 1e-5, "shards");
}

#[test]
fn a_checkpoint_may_have_an_index_a_byte_order_mark_and_crlf() {
    let folder = copy_of("llama");
    let path = |name: &str| folder.path().join(name);
    std::fs::rename(path("model.safetensors"), path("part.safetensors")).unwrap();
    let index = |file: &str| json!({ "weight_map": { "lm_head.weight": file } }).to_string();
    std::fs::write(path("model.safetensors.index.json"), index("part.safetensors")).unwrap();
    for name in ["config.json", "tokenizer.json", "chat_template.jinja"] {
        let text = std::fs::read_to_string(path(name)).unwrap();
        std::fs::write(path(name), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    let mut model = load(folder.path(), &on(Backend::Cpu));
    let answer = block_on(model.chat(&crate::generation::question(), &greedy(24)).unwrap().text()).unwrap();
    assert_eq!(answer, expected("llama")["answers"]["greedy"]["text"]);

    std::fs::write(path("model.safetensors.index.json"), index("../part.safetensors")).unwrap();
    assert_mentions(open(folder.path(), &LoadOptions::default()).err().unwrap(), "outside its folder");
}

#[test]
fn a_truncated_checkpoint_is_named() {
    let folder = copy_of("qwen2");
    let whole = std::fs::read(folder.path().join("model.safetensors")).unwrap();
    for length in [4, 100, whole.len() / 2, whole.len() - 1] {
        std::fs::write(folder.path().join("model.safetensors"), &whole[..length]).unwrap();
        assert_mentions(open(folder.path(), &LoadOptions::default()).err().unwrap(), "truncated");
    }
}
