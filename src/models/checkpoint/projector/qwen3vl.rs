//! The tower of Qwen3-VL and Qwen3.5.

use super::{Checkpoint, set_normalization};
use crate::error::{Result, bail, ensure};
use crate::format::{Container, Rearrange};
use crate::models::checkpoint::Import;
use serde_json::{Value as Json, json};

const PATCHES: &str = "v.patch_embd.weight";

pub fn import(checkpoint: &Checkpoint) -> Result<Container> {
    let mut import = checkpoint.vision(&["visual."]);
    settings(&mut import, &checkpoint.processor)?;
    let patch = import.size("patch_size", None)?;
    let mut out = modules(import)?;
    split_frames(&mut out, patch)?;
    out.metadata.set("clip.projector_type", "qwen3vl_merger");
    Ok(out)
}

fn settings(import: &mut Import, processor: &Json) -> Result<()> {
    import.allow_only("hidden_act", &[json!("gelu_pytorch_tanh")])?;
    import.allow_only("temporal_patch_size", &[json!(2)])?;
    import.allow_only("rope_parameters", &[json!({ "rope_theta": 10_000.0, "rope_type": "axial" })])?;
    import.copy_sizes(&[
        ("hidden_size", "embedding_length"),
        ("depth", "block_count"),
        ("intermediate_size", "feed_forward_length"),
        ("num_heads", "attention.head_count"),
        ("out_hidden_size", "projection_dim"),
        ("patch_size", "patch_size"),
        ("spatial_merge_size", "spatial_merge_size"),
    ])?;
    let side = import.size("num_position_embeddings", None)?.isqrt();
    import.set("image_size", side.saturating_mul(import.size("patch_size", None)?));
    import.set("attention.layer_norm_epsilon", 1e-6);
    set_normalization(import, processor, [0.5; 2])?;
    for (key, edge) in [("min_pixels", "shortest_edge"), ("max_pixels", "longest_edge")] {
        if let Some(pixels) = processor[key].as_u64().or(processor["size"][edge].as_u64()) {
            import.set(&format!("image_{key}"), pixels.min(u32::MAX.into()) as u32);
        }
    }
    Ok(())
}

fn modules(mut import: Import) -> Result<Container> {
    import.rename(|name| name.rsplit("visual.").next().unwrap_or(name).into());
    import.discard(&["inv_freq"]);
    let layers = import.size("depth", None)?.min(1024);
    let mut moves = Vec::new();
    moves.extend(
        [
            ("patch_embed.proj", "v.patch_embd"),
            ("pos_embed", "v.position_embd"),
            ("merger.norm", "v.post_ln"),
            ("merger.linear_fc1", "mm.0"),
            ("merger.linear_fc2", "mm.2"),
        ]
        .map(|(from, to)| (from.to_owned(), to.to_owned())),
    );
    let deepstack = import.config["deepstack_visual_indexes"].as_array().cloned().unwrap_or_default();
    import.set("is_deepstack_layers", Vec::from_iter((0..layers).map(|layer| deepstack.contains(&layer.into()))));
    for layer in 0..layers {
        let parts = [
            ("norm1", "ln1"),
            ("attn.qkv", "attn_qkv"),
            ("attn.proj", "attn_out"),
            ("norm2", "ln2"),
            ("mlp.linear_fc1", "ffn_up"),
            ("mlp.linear_fc2", "ffn_down"),
        ];
        moves.extend(parts.map(|(from, to)| (format!("blocks.{layer}.{from}"), format!("v.blk.{layer}.{to}"))));
        if let Some(at) = deepstack.iter().position(|listed| *listed == layer) {
            let parts = [("norm", "norm"), ("linear_fc1", "fc1"), ("linear_fc2", "fc2")];
            let names =
                |(from, to)| (format!("deepstack_merger_list.{at}.{from}"), format!("v.deepstack.{layer}.{to}"));
            moves.extend(parts.map(names));
        }
    }
    for (from, to) in &moves {
        import.module(from, to, Rearrange::None)?;
    }
    import.finish()
}

/// GGUF has the patch convolution's two frames as two tensors.
pub fn split_frames(container: &mut Container, patch: u32) -> Result<()> {
    let Some(both) = container.tensors.remove(PATCHES) else { bail!(InvalidModel, "tensor {PATCHES} is missing") };
    let width = match both.shape[..] {
        [_, _, 2, 3, width] => width,
        // A GGUF file has four dimensions at most.
        [_, _, 2, planes] if planes.is_multiple_of(3) => planes / 3,
        _ => bail!(InvalidModel, "tensor {PATCHES} has shape {:?}", both.shape),
    };
    ensure!(both.shape[..2] == [patch; 2], InvalidModel, "tensor {PATCHES} does not fit patches of {patch}");
    for (frame, name) in [PATCHES.to_owned(), format!("{PATCHES}.1")].into_iter().enumerate() {
        let rows = (0..both.rows()).filter(|row| row / patch % 2 == frame as u32);
        container.tensors.insert(name, both.pick_rows(rows)?.reshaped(&[patch, patch, 3, width])?);
    }
    Ok(())
}
