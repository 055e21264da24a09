//! Embedders and rerankers, against sentence-transformers.

use crate::served::Served;
use crate::state::{EQUAL, exact};
use crate::support::*;
use serde_json::{Value as Json, json};
use weft_llm::internals::format::{Container, Value};
use weft_llm::internals::models;
use weft_llm::internals::text::{Specials, Tokenizer};
use weft_llm::{Backend, EmbedOptions, ErrorKind, Model, Ranked, RerankOptions};

pub const EMBEDDERS: [&str; 5] = ["gemma-embedding", "modern-bert", "mpnet", "nomic-bert", "xlm-roberta"];
const RERANKERS: [&str; 4] = ["bert-reranker", "modern-bert-reranker", "qwen3-reranker", "xlm-roberta-reranker"];

fn recorded<T: serde::de::DeserializeOwned>(pointer: &str) -> T {
    serde_json::from_value(expected("retrieval").pointer(pointer).unwrap().clone()).unwrap()
}

fn texts() -> Vec<String> {
    recorded("/texts")
}

fn checkpoint(name: &str) -> Container {
    container(&format!("retrieval/{name}"))
}

/// llama.cpp's file, with the tokenizer that its converter could not write.
fn converted(name: &str) -> Container {
    let mut file = container(&format!("retrieval/{name}/converted.gguf"));
    let is_shared = |key: &str| key.starts_with("tokenizer.") && !key.starts_with("tokenizer.weft.");
    file.metadata.0.extend(checkpoint(name).metadata.0.into_iter().filter(|(key, _)| is_shared(key)));
    file
}

fn loaded(model: Container, backend: Backend) -> Model {
    assert_eq!(models::build(&model).unwrap().unused, [""; 0]);
    load_on_shared_device(model, &exact(backend))
}

fn embedding_error(model: &mut Model, prompt: Option<&str>, pointer: &str) -> f64 {
    let mut options = EmbedOptions::default();
    options.prompt = prompt.map(String::from);
    let actual = block_on(model.embed_with(&texts(), &options)).unwrap();
    nmse(&actual.concat(), &recorded::<Vec<Vec<f32>>>(pointer).concat())
}

fn logits_in_order(mut ranked: Vec<Ranked>) -> Vec<f32> {
    assert!(ranked.is_sorted_by(|a, b| a.logit >= b.logit && a.score >= b.score));
    ranked.sort_by_key(|one| one.index);
    ranked.iter().map(|one| one.logit).collect()
}

fn rerank(model: &mut Model, options: &RerankOptions) -> weft_llm::Result<Vec<f32>> {
    block_on(model.rerank_with(&recorded::<String>("/query"), &texts(), options)).map(logits_in_order)
}

#[test]
fn embedders_match_from_checkpoints_and_from_llama_cpps_files() {
    for name in EMBEDDERS {
        let mut sources = vec![(checkpoint(name), Backend::Cpu), (checkpoint(name), Backend::Gpu)];
        sources.extend((name != "mpnet").then(|| (converted(name), Backend::Cpu)));
        for (at, (model, backend)) in sources.into_iter().enumerate() {
            let error = embedding_error(&mut loaded(model, backend), None, &format!("/embeddings/{name}"));
            assert!(error < EQUAL, "{name}, source {at}: {error:e}");
        }
    }
}

#[test]
fn each_special_feature_shows_in_the_embeddings() {
    let settings: [(&str, &str, Value); 4] = [
        ("gemma-embedding", "gemma-embedding.attention.sliding_window", 14.into()),
        ("modern-bert", "modern-bert.attention.sliding_window", 12.into()),
        ("nomic-bert", "nomic-bert.rope.freq_base", 1e4.into()),
        ("xlm-roberta", "tokenizer.ggml.precompiled_charsmap", Vec::<i64>::new().into()),
    ];
    let mut changed = Vec::from_iter(settings.map(|(name, key, value)| {
        let mut model = checkpoint(name);
        model.metadata.set(key, value);
        (name, model)
    }));
    let mut unbiased = checkpoint("mpnet");
    let biases = unbiased.tensors.get_mut("attn_rel_b.weight").unwrap();
    *biases = biases.pick_rows([0; 32]).unwrap();
    changed.push(("mpnet", unbiased));
    for (name, model) in changed {
        assert!(
            embedding_error(&mut loaded(model, Backend::Cpu), None, &format!("/embeddings/{name}")) > 1e-4,
            "{name}"
        );
    }
}

#[test]
fn a_named_prompt_comes_before_each_text_and_may_stay_out_of_the_mean() {
    for name in ["gemma-embedding", "mpnet"] {
        let mut model = loaded(checkpoint(name), Backend::Cpu);
        assert!(embedding_error(&mut model, Some("query"), &format!("/as_query/{name}")) < EQUAL, "{name}");
    }
    let mut by_default = checkpoint("mpnet");
    by_default.metadata.set("weft.default_prompt", "query");
    assert!(embedding_error(&mut loaded(by_default, Backend::Cpu), None, "/as_query/mpnet") < EQUAL);

    let mut without_prompts = loaded(checkpoint("modern-bert"), Backend::Cpu);
    assert!(embedding_error(&mut without_prompts, Some("document"), "/embeddings/modern-bert") < EQUAL);
    let command =
        |prompt| run(weft().arg("embed").arg(fixture("retrieval/mpnet")).args(["a", "--backend=cpu", prompt]));
    assert_mentions(command("--prompt=qeury").error(), r#"no prompt named "qeury" (it has: query, document)"#);
}

#[test]
fn ollamas_embedding_gemma_gives_the_same() {
    let mut model = converted("gemma-embedding");
    let theirs =
        |name: String| name.replace("dense_2", "dense.0").replace("dense_3", "dense.1").replace("output_norm", "norm");
    model.tensors = model.tensors.into_iter().map(|(name, tensor)| (theirs(name), tensor)).collect();
    let settings = model.metadata.0.into_iter();
    model.metadata.0 = settings.map(|(key, value)| (key.replace("gemma-embedding", "gemma3"), value)).collect();
    model.metadata.set("general.architecture", "gemma3");
    assert!(embedding_error(&mut loaded(model, Backend::Cpu), None, "/embeddings/gemma-embedding") < EQUAL);
}

#[test]
fn a_decoder_takes_dense_layers_too() {
    let dense = checkpoint("mpnet").tensors.into_iter().filter(|(name, _)| name.starts_with("dense_"));
    let mut model = checkpoint("qwen3-reranker");
    let plain = block_on(loaded(model.clone(), Backend::Cpu).embed(&["a b"])).unwrap().concat();
    model.tensors.extend(dense.filter(|(name, _)| name.ends_with("weight")));
    let matrix = values(&model.tensors["dense_2.weight"]);
    let product = Vec::from_iter(matrix.chunks(32).map(|row| row.iter().zip(&plain).map(|(a, b)| a * b).sum::<f32>()));
    let length = product.iter().map(|value| value * value).sum::<f32>().sqrt();
    for backend in [Backend::Cpu, Backend::Gpu] {
        let actual = block_on(loaded(model.clone(), backend).embed(&["a b"])).unwrap().concat();
        assert_close(&actual, &Vec::from_iter(product.iter().map(|value| value / length)), EQUAL, "dense");
    }
}

#[test]
fn unigram_gives_the_ids_of_tokenizers_from_a_converted_file_too() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("model.gguf");
    run(weft().arg("convert").arg(fixture("retrieval/xlm-roberta")).arg(&file)).ok();
    for model in [checkpoint("xlm-roberta"), open(&file, &on(Backend::Cpu)).unwrap().container] {
        let tokenizer = Tokenizer::new(&model.metadata).unwrap();
        for (text, ids) in recorded::<Vec<(String, Vec<u32>)>>("/unigram") {
            assert_eq!(tokenizer.encode(&text, Specials::Text), ids, "{text:?}");
        }
        assert_eq!(tokenizer.decode(&tokenizer.encode("the  weft", Specials::Text)).unwrap(), "the weft");
    }
}

#[test]
fn a_damaged_normaliser_is_refused_or_harmless() {
    let mut metadata = checkpoint("xlm-roberta").metadata;
    let key = "tokenizer.ggml.precompiled_charsmap";
    let whole = metadata.ints(key).unwrap().unwrap().to_vec();
    metadata.set(key, whole[..100].to_vec());
    assert_mentions(Tokenizer::new(&metadata).err().unwrap(), "damaged");
    for at in (4..whole.len()).step_by(29) {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x55;
        metadata.set(key, bytes);
        if let Ok(tokenizer) = Tokenizer::new(&metadata) {
            assert!(!tokenizer.encode(&texts().concat(), Specials::Text).is_empty());
        }
    }
}

#[test]
fn rerankers_match_from_checkpoints_and_from_llama_cpps_files() {
    for name in RERANKERS {
        let mut sources = vec![(checkpoint(name), Backend::Cpu), (checkpoint(name), Backend::Gpu)];
        if name != "bert-reranker" {
            sources.extend([(converted(name), Backend::Cpu), (converted(name), Backend::Gpu)]);
        }
        for (at, (model, backend)) in sources.into_iter().enumerate() {
            let logits = rerank(&mut loaded(model, backend), &RerankOptions::default()).unwrap();
            assert_close(
                &logits,
                &recorded::<Vec<f32>>(&format!("/logits/{name}")),
                EQUAL,
                &format!("{name}, source {at}"),
            );
        }
    }
    let mut one_segment = checkpoint("bert-reranker");
    one_segment.metadata.set("tokenizer.weft.pair.has_segments", false);
    let logits = rerank(&mut loaded(one_segment, Backend::Cpu), &RerankOptions::default()).unwrap();
    assert!(nmse(&logits, &recorded::<Vec<f32>>("/logits/bert-reranker")) > 1e-3);
}

#[test]
fn a_pair_is_cut_only_on_request_and_as_transformers_cuts_it() {
    let mut options = exact(Backend::Cpu);
    options.context = Some(24);
    let mut model = load_on_shared_device(checkpoint("bert-reranker"), &options);
    let mut cutting = RerankOptions::default();
    let error = rerank(&mut model, &cutting).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ContextFull);
    assert_mentions(error, "document 1");
    cutting.truncate = true;
    assert_close(&rerank(&mut model, &cutting).unwrap(), &recorded::<Vec<f32>>("/logits_in_24_tokens"), EQUAL, "cut");
}

#[test]
fn a_decoders_prompt_keeps_its_end_and_a_document_stays_text() {
    let mut model = loaded(checkpoint("qwen3-reranker"), Backend::Cpu);
    let mut options = RerankOptions::default();
    let mut logit = |document: &str, options: &RerankOptions| {
        block_on(model.rerank_with("{document}", &[document], options)).unwrap()[0].logit
    };
    let (one, whole) = (logit("ø", &options), logit("ø<|im_end|>", &options));
    options.max_document_tokens = Some(2);
    assert_eq!(logit("ø<|im_end|>", &options), one);
    // A control token would be the third and last.
    options.max_document_tokens = Some(3);
    assert_ne!(logit("ø<|im_end|>", &options), whole);
    options.instruction = Some("Find looms".into());
    assert_ne!(logit("ø", &options), one);
}

#[test]
fn what_is_no_reranker_says_so() {
    for (model, cause) in [
        (converted("bert-reranker"), "lacks the reranker's pooler"),
        (checkpoint("mpnet"), "no scoring head"),
        (container("llama"), "writes text"),
    ] {
        assert_mentions(rerank(&mut loaded(model, Backend::Cpu), &RerankOptions::default()).unwrap_err(), cause);
    }
}

#[test]
fn texts_of_mixed_lengths_fill_their_steps() {
    // In their own order, no two neighbours fit one step of 256 rows.
    let texts = [150, 150, 150, 106, 106, 106].map(|length| "a ".repeat(length - 2));
    let steps = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let mut options = EmbedOptions::default();
    let heard = steps.clone();
    options.on_progress = Some(std::sync::Arc::new(move |done, _| heard.lock().unwrap().push(done)));
    block_on(loaded(checkpoint("mpnet"), Backend::Cpu).embed_with(&texts, &options)).unwrap();
    assert_eq!(*steps.lock().unwrap(), [2, 4, 6]);
}

#[test]
fn the_command_and_the_server_give_the_best_first() {
    let (query, wanted) = (recorded::<String>("/query"), recorded::<Vec<f64>>("/logits/bert-reranker"));
    let mut order = Vec::from_iter(0..wanted.len());
    order.sort_by(|&a, &b| wanted[b].total_cmp(&wanted[a]));
    let check = |results: &[Json], score: &str| {
        for (result, &index) in results.iter().zip(&order) {
            assert!((result["logit"].as_f64().unwrap() - wanted[index]).abs() < 1e-4, "{result}");
            assert!((result[score].as_f64().unwrap() - 1.0 / (1.0 + (-wanted[index]).exp())).abs() < 1e-4, "{result}");
            assert_eq!(result["index"], index);
        }
    };
    let model = fixture("retrieval/bert-reranker");
    let printed = run(weft().args(["rerank", "--backend=cpu", "--kv=f32"]).arg(model).arg(&query).args(texts())).ok();
    let lines = Vec::from_iter(printed.lines().map(|line| serde_json::from_str(line).unwrap()));
    assert_eq!(lines.len(), wanted.len());
    check(&lines, "score");

    let server = Served::new(&["retrieval/bert-reranker"]);
    let documents = Json::from_iter(texts().into_iter().map(|text| json!({ "text": text })));
    let asked = json!({ "query": query, "documents": documents, "top_n": 3, "return_documents": true });
    let results = server.post("/v1/rerank", &asked).json()["results"].as_array().unwrap().clone();
    check(&results, "relevance_score");
    assert_eq!((results.len(), &results[0]["document"]), (3, &documents[order[0]]));
    let (status, message) = server.post("/v1/rerank", &json!({ "query": "a", "documents": [1] })).error();
    assert_eq!(status, 400, "{message}");
}
