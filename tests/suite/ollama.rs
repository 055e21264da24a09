//! Files as Ollama's converter writes them give what llama.cpp's do.

use crate::answers::with_tokens;
use crate::state::exact;
use crate::support::*;
use crate::tokenizers::scored;
use weft_llm::internals::format::{Container, Metadata, Tensor, Value};
use weft_llm::internals::locate::locate;
use weft_llm::internals::models;
use weft_llm::internals::text::{Specials, Tokenizer};
use weft_llm::{Backend, Image, Row};

fn logits_of(container: Container) -> Vec<f32> {
    assert_eq!(models::build(&container).unwrap().unused, [""; 0]);
    let mut model = load_container(container, &exact(Backend::Cpu)).unwrap();
    block_on(model.logits(&Vec::from_iter(3..40))).unwrap().concat()
}

fn edited(family: &str, removed: &[&str], added: &[(&str, Value)]) -> Container {
    let mut file = container(family);
    for setting in removed {
        file.metadata.0.remove(&format!("{family}.{setting}"));
    }
    for (setting, value) in added {
        file.metadata.set(format!("{family}.{setting}"), value.clone());
    }
    file
}

fn rename_tensors(file: &mut Container, change: impl Fn(&str) -> String) {
    file.tensors = file.tensors.iter().map(|(name, tensor)| (change(name), tensor.clone())).collect();
}

#[test]
fn gemma3_gets_its_bases_its_stretch_and_no_cap() {
    const ROPE: [&str; 5] =
        ["rope.freq_base", "rope.freq_base_swa", "rope.scaling.type", "rope.scaling.factor", "final_logit_softcapping"];
    let stated = |global: f64, local: f64, factor: f64| {
        let settings = [(ROPE[0], global.into()), (ROPE[1], local.into()), (ROPE[3], factor.into())];
        logits_of(edited("gemma3", &ROPE, &settings))
    };
    let small = [("rope.global.freq_base", 5e4), ("rope.local.freq_base", 300.0), ("final_logit_softcapping", 30.0)];
    assert!(
        logits_of(edited("gemma3", &ROPE, &small.map(|(key, value)| (key, value.into())))) == stated(5e4, 300.0, 1.0)
    );

    let long =
        [("context_length", 131_072.into()), ("mm.tokens_per_image", 256.into()), ("vision.block_count", 27.into())];
    let mut large = edited("gemma3", &[&ROPE[..], &["attention.layer_norm_rms_epsilon"]].concat(), &long);
    for name in ["v.blk.0.attn_q.weight", "mm.mm_soft_emb_norm.weight"] {
        large.tensors.insert(name.into(), Tensor::from_values(&[1], &[1.0]).unwrap());
    }
    assert!(logits_of(large) == stated(1e6, 1e4, 8.0) && stated(1e6, 1e4, 8.0) != stated(1e6, 1e4, 1.0));
}

#[test]
fn other_names_of_tensors_settings_and_families_are_understood() {
    let mut lfm2 = edited("lfm2", &[], &[("feed_forward_length", 12_288.into())]);
    rename_tensors(&mut lfm2, |name| name.replace("token_embd_norm", "output_norm"));

    let sections = Value::from(
        container("qwen35").metadata.ints("qwen35.rope.dimension_sections").unwrap().unwrap()[..3].to_vec(),
    );
    let added = [
        ("mrope_sections", sections.clone()),
        ("rope.mrope_section", sections),
        ("rope.mrope_interleaved", true.into()),
        ("image_token_id", 7.into()),
    ];
    let mut qwen35 = edited("qwen35", &["rope.dimension_sections"], &added);
    rename_tensors(&mut qwen35, |name| name.replace("ssm_dt.bias", "ssm_dt"));

    let mut glm = container("deepseek2");
    glm.metadata.0 =
        glm.metadata.0.into_iter().map(|(key, value)| (key.replace("deepseek2.", "glm4moelite."), value)).collect();
    glm.metadata.set("general.architecture", "glm4moelite");

    let moe = edited("qwen3moe", &[], &[("norm_top_k_prob", true.into())]);
    for (family, file) in [("lfm2", lfm2), ("qwen35", qwen35), ("deepseek2", glm), ("qwen3moe", moe)] {
        assert!(logits_of(file) == logits_of(container(family)), "{family}");
    }
}

#[test]
fn an_unread_setting_is_harmless_only_by_its_exact_name() {
    for setting in ["rope.other.freq_base", "expert_novelty", "ssm.novelty", "attention.head_count_novelty"] {
        let file = edited("llama", &[], &[(setting, 2.into()), ("expert_used_count", 0.into())]);
        assert_eq!(models::build(&file).unwrap().unused, [format!("llama.{setting}")]);
    }
}

#[test]
fn tokenizers_take_their_familys_defaults_and_a_list_of_end_tokens() {
    let encode =
        |metadata: &Metadata| Tokenizer::new(metadata).unwrap().encode("<s>user\nWe 1234</s>a", Specials::Parsed);
    for (family, adds_space) in [("gemma3", false), ("gemma4", false), ("llama", true)] {
        let mut metadata = scored();
        metadata.set("general.architecture", family);
        let found = encode(&metadata);
        for stated in [false, true] {
            metadata.set("tokenizer.ggml.add_space_prefix", stated);
            assert_eq!(found == encode(&metadata), stated == adds_space, "{family}");
        }
    }

    let mut metadata = container("qwen3").metadata;
    metadata.set("tokenizer.ggml.pre", "default");
    assert!(Tokenizer::new(&metadata).is_err());
    with_tokens(&mut metadata, &[("<|start_header_id|> <|eot_id|>", 3)]);
    let found = encode(&metadata);
    metadata.set("tokenizer.ggml.pre", "llama-bpe");
    assert_eq!(found, encode(&metadata));

    metadata.set("tokenizer.ggml.eos_token_ids", vec![2i64, 77]);
    assert!(Tokenizer::new(&metadata).unwrap().ends_turn(77));
}

#[test]
fn the_vision_tower_within_a_models_file_takes_pictures() {
    let options = exact(Backend::Cpu);
    let location = locate(fixture("qwen3vl").to_str().unwrap(), &options).unwrap();
    let tower = block_on(location.open_projector(&options)).unwrap();
    let mut file = edited("qwen3vl", &["n_deepstack_layers"], &[]);
    for (key, value) in &tower.metadata.0 {
        let key = key
            .replace("clip.", "qwen3vl.")
            .replace("image_min_pixels", "shortest_edge")
            .replace("image_max_pixels", "longest_edge");
        if key.starts_with("qwen3vl.vision.") && !key.ends_with("projection_dim") && !key.ends_with("_layers") {
            file.metadata.set(key, value.clone());
        }
    }
    let layers = (0..8).filter(|layer| tower.tensors.contains_key(&format!("v.deepstack.{layer}.norm.weight")));
    let layers = Vec::from_iter(layers);
    file.metadata.set("qwen3vl.vision.deepstack_visual_indexes", layers.clone());
    for (name, tensor) in tower.tensors.iter().filter(|(name, _)| !name.starts_with("v.patch_embd.weight")) {
        let names = "position_embd pos_embed patch_embd patch_embed post_ln merger.norm mm.0 v.merger.linear_fc1 mm.2 v.merger.linear_fc2 \
                     ffn_up mlp.linear_fc1 ffn_down mlp.linear_fc2 .fc .linear_fc .ln .norm";
        let mut name =
            Vec::from_iter(names.split(' ')).chunks(2).fold(name.clone(), |name, pair| name.replace(pair[0], pair[1]));
        for (place, layer) in layers.iter().enumerate() {
            name = name.replace(&format!("deepstack.{layer}."), &format!("deepstack_merger.{place}."));
        }
        if !name.contains("attn_qkv") {
            file.tensors.insert(name, tensor.clone());
            continue;
        }
        let all = values(tensor);
        for (part, third) in ["attn_q", "attn_k", "attn_v"].into_iter().zip(all.chunks(all.len() / 3)) {
            let mut shape = Vec::from_iter(tensor.shape.iter().map(|&size| u64::from(size)));
            *shape.last_mut().unwrap() /= 3;
            file.tensors.insert(name.replace("attn_qkv", part), Tensor::from_values(&shape, third).unwrap());
        }
    }
    let frames = ["v.patch_embd.weight", "v.patch_embd.weight.1"].map(|name| values(&tower.tensors[name]));
    let [patch, _, _, width] = tower.tensors["v.patch_embd.weight"].shape[..] else { panic!("it has four dimensions") };
    let planes = frames[0].chunks(patch.pow(2) as usize).zip(frames[1].chunks(patch.pow(2) as usize));
    let both = Vec::from_iter(planes.flat_map(|(first, second)| [first, second].concat()));
    let shape = [patch, patch, 2, 3 * width].map(u64::from);
    file.tensors.insert("v.patch_embed.weight".into(), Tensor::from_values(&shape, &both).unwrap());

    let folder = tempfile::tempdir().unwrap();
    let blob = folder.path().join("sha256-0123");
    std::fs::write(&blob, bytes_of(&file)).unwrap();
    let [actual, wanted] = [blob, fixture("qwen3vl")].map(|path| {
        let mut model = load(&path, &options);
        let image = block_on(model.encode_image(&Image::open(fixture("vision").join("wide.png")).unwrap())).unwrap();
        block_on(model.logits_of(&[Row::Token(5), Row::Image(image), Row::Token(6)])).unwrap().concat()
    });
    assert_close(&actual, &wanted, 1e-10, "a picture");
}
