//! The SigLIP towers of SmolVLM, Gemma 3 and LFM2-VL.

use super::{Checkpoint, as_convolution, expect, set_normalization, set_resampling, size_in};
use crate::error::{Result, ensure};
use crate::format::{Container, Rearrange};
use crate::models::checkpoint::Import;
use crate::models::net::MAX_LAYERS;
use serde_json::json;

/// Released checkpoints leave out whatever equals transformers' default.
const SIGLIP_SIZES: &[(&str, u32)] = &[("hidden_size", 768), ("num_attention_heads", 12), ("patch_size", 16)];
const IDEFICS3_SIZES: &[(&str, u32)] = &[("hidden_size", 1152), ("num_attention_heads", 16), ("patch_size", 32)];

pub fn of_idefics3(checkpoint: &Checkpoint) -> Result<Container> {
    let Checkpoint { config, processor, .. } = checkpoint;
    let mut import = encoder(checkpoint, &["vision_model.", "connector."], IDEFICS3_SIZES)?;
    expect(processor, "do_resize", true)?;
    expect(&processor["max_image_size"], "longest_edge", import.size("image_size", Some(224))?)?;
    import.set("projector.scale_factor", size_in(config, "scale_factor", Some(2))?);
    if !processor["size"].is_null() {
        import.set("preproc_image_size", size_in(&processor["size"], "longest_edge", None)?);
    }
    if processor["do_image_splitting"] == false {
        import.set("preproc_max_tiles", 1);
    }
    import.module("connector.modality_projection.proj", "mm.model.fc", Rearrange::None)?;
    finish(import, "idefics3")
}

pub fn of_gemma3(checkpoint: &Checkpoint) -> Result<Container> {
    let Checkpoint { config, processor, .. } = checkpoint;
    let mut import = encoder(checkpoint, &["vision_tower.", "multi_modal_projector."], SIGLIP_SIZES)?;
    expect(processor, "do_pan_and_scan", false)?;
    let across = import.size("image_size", Some(224))? / import.size("patch_size", None)?;
    let rows = size_in(config, "mm_tokens_per_image", Some(256))?;
    let merge = across / rows.isqrt();
    ensure!(
        merge > 0 && (across / merge).checked_pow(2) == Some(rows),
        InvalidModel,
        "config.json: mm_tokens_per_image does not fit"
    );
    import.set("projector.scale_factor", merge);
    import.module("multi_modal_projector.mm_input_projection_weight", "mm.input_projection.weight", Rearrange::None)?;
    if let Some(weights) = import.take("multi_modal_projector.mm_soft_emb_norm.weight")? {
        import.put("mm.soft_emb_norm.weight".into(), weights.map_values(|weight| weight + 1.0))?;
    }
    finish(import, "gemma3")
}

pub fn of_lfm2(checkpoint: &Checkpoint) -> Result<Container> {
    let Checkpoint { config, processor, .. } = checkpoint;
    let mut import = encoder(checkpoint, &["vision_tower.", "multi_modal_projector."], SIGLIP_SIZES)?;
    expect(config, "projector_hidden_act", "gelu")?;
    expect(config, "use_image_special_tokens", true)?;
    let patch = import.size("patch_size", None)?;
    let merge = size_in(config, "downsample_factor", Some(2))?;
    import.set("projector.scale_factor", merge);
    for (setting, key, usual) in
        [("image_min_pixels", "min_image_tokens", 64), ("image_max_pixels", "max_image_tokens", 256)]
    {
        import.set(
            setting,
            size_in(processor, key, Some(usual))?.saturating_mul(patch.saturating_mul(merge).saturating_pow(2)),
        );
    }
    let is_split = processor["do_image_splitting"] != false;
    for (key, usual) in [("min_tiles", 2), ("max_tiles", 10)] {
        import.set(&format!("preproc_{key}"), if is_split { size_in(processor, key, Some(usual))? } else { 1 });
    }
    import.set("preproc_tile_size", size_in(processor, "tile_size", Some(512))?);
    import.set("preproc_max_pixels_tolerance", processor["max_pixels_tolerance"].as_f64().unwrap_or(2.0));
    import.set("preproc_use_thumbnail", processor["use_thumbnail"] != false);
    for (from, to) in [("layer_norm", "mm.input_norm"), ("linear_1", "mm.1"), ("linear_2", "mm.2")] {
        import.module(&format!("multi_modal_projector.{from}"), to, Rearrange::None)?;
    }
    import.rewrite(
        |name, tensor| if name == "v.patch_embd.weight" { as_convolution(tensor, patch) } else { Ok(tensor.clone()) },
    )?;
    finish(import, "lfm2")
}

fn encoder<'a>(
    checkpoint: &'a Checkpoint,
    modules: &[&str],
    default_sizes: &'static [(&str, u32)],
) -> Result<Import<'a>> {
    let mut import = checkpoint.vision(modules);
    import.default_sizes = default_sizes;
    import.allow_only("hidden_act", &[json!("gelu_pytorch_tanh")])?;
    import.allow_only("num_channels", &[json!(3)])?;
    import.copy_sizes(&[
        ("hidden_size", "embedding_length"),
        ("num_attention_heads", "attention.head_count"),
        ("patch_size", "patch_size"),
    ])?;
    let layers = import.size("num_hidden_layers", Some(12))?;
    import.set("block_count", layers);
    import.set("feed_forward_length", import.size("intermediate_size", Some(3072))?);
    import.set("image_size", import.size("image_size", Some(224))?);
    import.set("projection_dim", size_in(&checkpoint.config["text_config"], "hidden_size", None)?);
    import.set("attention.layer_norm_epsilon", import.number("layer_norm_eps", 1e-6)?);
    set_normalization(&mut import, &checkpoint.processor, [0.5; 2])?;
    set_resampling(&mut import, &checkpoint.processor)?;

    for prefix in ["model.", "vision_tower.", "vision_model."] {
        import.strip_prefix(prefix);
    }
    // It pools a picture for matching with text.
    import.discard_modules(&["head."]);
    import.discard(&["position_ids"]);
    let ends = [
        ("embeddings.patch_embedding", "v.patch_embd"),
        ("embeddings.position_embedding", "v.position_embd"),
        ("post_layernorm", "v.post_ln"),
    ];
    for (from, to) in ends {
        import.module(from, to, Rearrange::None)?;
    }
    let parts = [
        ("layer_norm1", "ln1"),
        ("self_attn.q_proj", "attn_q"),
        ("self_attn.k_proj", "attn_k"),
        ("self_attn.v_proj", "attn_v"),
        ("self_attn.out_proj", "attn_out"),
        ("layer_norm2", "ln2"),
        ("mlp.fc1", "ffn_up"),
        ("mlp.fc2", "ffn_down"),
    ];
    for layer in 0..layers.min(MAX_LAYERS) {
        for (from, to) in parts {
            import.module(
                &format!("encoder.layers.{layer}.{from}"),
                &format!("v.blk.{layer}.{to}"),
                Rearrange::None,
            )?;
        }
    }
    Ok(import)
}

fn finish(import: Import, kind: &str) -> Result<Container> {
    let mut out = import.finish()?;
    out.metadata.set("clip.projector_type", kind);
    Ok(out)
}
