//! The vision tower within Ollama's file of a Qwen model, seen as a projector (`mmproj`) file.

use crate::error::{Result, ensure, error};
use crate::format::{Array, Container, Value};
use crate::models::checkpoint::split_frames;
use crate::models::towers;

/// Parts of Ollama's tensor names, and llama.cpp's.
const RENAMED: [(&str, &str); 11] = [
    ("v.pos_embed.", "v.position_embd."),
    ("v.patch_embed.", "v.patch_embd."),
    ("v.merger.norm.", "v.post_ln."),
    ("v.merger.linear_fc1.", "mm.0."),
    ("v.merger.linear_fc2.", "mm.2."),
    (".mlp.linear_fc1.", ".ffn_up."),
    (".mlp.linear_fc2.", ".ffn_down."),
    (".linear_fc1.", ".fc1."),
    (".linear_fc2.", ".fc2."),
    (".norm1.", ".ln1."),
    (".norm2.", ".ln2."),
];

/// Ollama's settings, each with llama.cpp's name for it.
const SETTINGS: [(&str, &str); 11] = [
    ("embedding_length", "projection_dim"),
    ("vision.block_count", "block_count"),
    ("vision.embedding_length", "embedding_length"),
    ("vision.attention.head_count", "attention.head_count"),
    ("vision.attention.layer_norm_epsilon", "attention.layer_norm_epsilon"),
    ("vision.patch_size", "patch_size"),
    ("vision.spatial_merge_size", "spatial_merge_size"),
    ("vision.image_mean", "image_mean"),
    ("vision.image_std", "image_std"),
    ("vision.shortest_edge", "image_min_pixels"),
    ("vision.longest_edge", "image_max_pixels"),
];

/// Whether a language model's file also holds a vision tower.
pub fn has_projector(file: &Container) -> bool {
    file.tensors.contains_key("token_embd.weight") && file.tensors.keys().any(|name| name.starts_with("v."))
}

pub fn projector(file: &Container) -> Result<Container> {
    let family = file.metadata.text("general.architecture")?.unwrap_or_default();
    ensure!(
        family.starts_with("qwen") && towers::of_family(family).is_some(),
        Unsupported,
        "the vision tower of {family} is not supported within Ollama's file; name an mmproj file"
    );
    let key = |setting: &str| format!("{family}.{setting}");
    let base = file.metadata.float(&key("vision.rope.freq_base"))?.unwrap_or(10_000.0);
    ensure!(base == 10_000.0, Unsupported, "{} = {base} is not supported", key("vision.rope.freq_base"));

    let mut out = Container::default();
    let deepstack = file.metadata.ints(&key("vision.deepstack_visual_indexes"))?.unwrap_or_default();
    for (name, tensor) in file.tensors.iter().filter(|(name, _)| name.starts_with("v.") || name.starts_with("mm.")) {
        let mut name = RENAMED.iter().fold(name.clone(), |name, (theirs, ours)| name.replace(theirs, ours));
        for (place, layer) in deepstack.iter().enumerate() {
            name = name.replace(&format!("v.deepstack_merger.{place}."), &format!("v.deepstack.{layer}."));
        }
        out.tensors.insert(name, tensor.clone());
    }

    let metadata = &mut out.metadata;
    metadata.set("general.architecture", "clip");
    metadata.set("clip.projector_type", "qwen3vl_merger");
    metadata.set("clip.vision.attention.layer_norm_epsilon", 1e-6);
    for setting in ["clip.vision.image_mean", "clip.vision.image_std"] {
        metadata.set(setting, Value::Array(Array::Floats(vec![0.5; 3])));
    }
    for (theirs, ours) in SETTINGS {
        if let Some(value) = file.metadata.0.get(&key(theirs)) {
            metadata.set(format!("clip.vision.{ours}"), value.clone());
        }
    }
    if let Some(up) = out.tensors.get("v.blk.0.ffn_up.weight") {
        metadata.set("clip.vision.feed_forward_length", up.rows());
    }
    let patch = metadata.int("clip.vision.patch_size")?;
    let patch = patch.ok_or_else(|| error!(InvalidModel, "metadata {} is missing", key("vision.patch_size")))?;
    split_frames(&mut out, patch)?;
    Ok(out)
}
