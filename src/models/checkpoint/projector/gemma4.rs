//! The vision tower of Gemma 4, and the audio tower of those that have one.

use super::{Checkpoint, as_convolution, expect, set_normalization, set_resampling, size_in};
use crate::error::Result;
use crate::format::{Container, Rearrange};
use crate::models::checkpoint::Import;
use crate::models::net::MAX_LAYERS;
use serde_json::{Value as Json, json};

const VISION_LAYER: [(&str, &str); 13] = [
    ("input_layernorm", "ln1"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.o_proj", "attn_out"),
    ("post_attention_layernorm", "attn_post_norm"),
    ("pre_feedforward_layernorm", "ln2"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("post_feedforward_layernorm", "ffn_post_norm"),
];

const AUDIO_LAYER: [(&str, &str); 22] = [
    ("feed_forward1.pre_layer_norm", "ffn_norm"),
    ("feed_forward1.ffw_layer_1", "ffn_up"),
    ("feed_forward1.ffw_layer_2", "ffn_down"),
    ("feed_forward1.post_layer_norm", "ffn_post_norm"),
    ("norm_pre_attn", "attn_pre_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.relative_k_proj", "attn_k_rel"),
    ("self_attn.per_dim_scale", "per_dim_scale.weight"),
    ("self_attn.post", "attn_out"),
    ("norm_post_attn", "attn_post_norm"),
    ("lconv1d.pre_layer_norm", "conv_norm"),
    ("lconv1d.linear_start", "conv_pw1"),
    ("lconv1d.depthwise_conv1d", "conv_dw"),
    ("lconv1d.conv_norm", "norm_conv"),
    ("lconv1d.linear_end", "conv_pw2"),
    ("feed_forward2.pre_layer_norm", "ffn_norm_1"),
    ("feed_forward2.ffw_layer_1", "ffn_up_1"),
    ("feed_forward2.ffw_layer_2", "ffn_down_1"),
    ("feed_forward2.post_layer_norm", "ffn_post_norm_1"),
    ("norm_out", "ln2"),
];

/// GGUF has no settings for these, and every released model has the same.
const FIXED_AUDIO_SETTINGS: [(&str, f64); 7] = [
    ("attention_chunk_size", 12.0),
    ("attention_context_left", 13.0),
    ("attention_context_right", 0.0),
    ("attention_logit_cap", 50.0),
    ("residual_weight", 0.5),
    ("gradient_clipping", 1e10),
    ("rms_norm_eps", 1e-6),
];
const FIXED_SPECTROGRAM_SETTINGS: [(&str, f64); 9] = [
    ("sampling_rate", 16_000.0),
    ("frame_length", 320.0),
    ("hop_length", 160.0),
    ("fft_length", 512.0),
    ("min_frequency", 0.0),
    ("max_frequency", 8000.0),
    ("preemphasis", 0.0),
    ("input_scale_factor", 1.0),
    ("mel_floor", 1e-3),
];

pub fn import(checkpoint: &Checkpoint) -> Result<Container> {
    let mut out = vision(checkpoint)?;
    out.metadata.set("clip.vision.projector_type", "gemma4v");
    if checkpoint.config["audio_config"].is_object() {
        let Container { metadata, tensors } = audio(checkpoint)?;
        out.metadata.0.extend(metadata.0);
        out.tensors.extend(tensors);
        out.metadata.set("clip.audio.projector_type", "gemma4a");
        out.metadata.set("clip.has_audio_encoder", true);
    }
    Ok(out)
}

fn vision(checkpoint: &Checkpoint) -> Result<Container> {
    let processor = &checkpoint.processor;
    let mut import = checkpoint.vision(&["vision_tower.", "embed_vision."]);
    import.default_sizes = &[("hidden_size", 768), ("num_hidden_layers", 16), ("num_attention_heads", 12)];
    import.allow_only("hidden_activation", &[json!("gelu_pytorch_tanh")])?;
    let patch = import.size("patch_size", Some(16))?;
    let merge = import.size("pooling_kernel_size", Some(3))?;
    let rows = size_in(processor, "max_soft_tokens", Some(280))?;
    import.set("patch_size", patch);
    import.set("projector.scale_factor", merge);
    import.set("image_max_pixels", rows.saturating_mul(patch.saturating_mul(merge).saturating_pow(2)));
    // llama.cpp wants one, and does not use it.
    import.set("image_size", 224);
    import.set("feed_forward_length", import.size("intermediate_size", Some(3072))?);
    import.set("rope.freq_base", import.config["rope_parameters"]["rope_theta"].as_f64().unwrap_or(100.0));
    let is_normalized = processor["do_normalize"] == true;
    set_normalization(&mut import, if is_normalized { processor } else { &Json::Null }, [0.0, 1.0])?;
    set_resampling(&mut import, processor)?;

    let ends = [
        ("patch_embedder.input_proj", "v.patch_embd"),
        ("patch_embedder.position_embedding_table", "v.position_embd.weight"),
        ("std_bias", "v.std_bias"),
        ("std_scale", "v.std_scale"),
        ("embed_vision.embedding_projection", "mm.input_projection"),
    ];
    tower(checkpoint, &mut import, ["vision_tower.", "encoder.layers", "v"], &ends, &VISION_LAYER)?;
    import.rewrite(
        |name, tensor| if name == "v.patch_embd.weight" { as_convolution(tensor, patch) } else { Ok(tensor.clone()) },
    )?;
    import.finish()
}

fn audio(checkpoint: &Checkpoint) -> Result<Container> {
    let extractor = &checkpoint.feature_extractor;
    let mut import = checkpoint.tower("audio_config", "clip.audio", &["audio_tower.", "embed_audio."]);
    import.default_sizes = &[("hidden_size", 1024), ("num_hidden_layers", 12), ("num_attention_heads", 8)];
    import.allow_only("hidden_act", &[json!("silu")])?;
    FIXED_AUDIO_SETTINGS.into_iter().try_for_each(|(key, value)| expect(import.config, key, value))?;
    FIXED_SPECTROGRAM_SETTINGS.into_iter().try_for_each(|(key, value)| expect(extractor, key, value))?;
    ["per_bin_mean", "per_bin_stddev"].into_iter().try_for_each(|key| expect(extractor, key, Json::Null))?;
    import.set("num_mel_bins", size_in(extractor, "feature_size", Some(128))?);
    import.set("feed_forward_length", import.size("hidden_size", None)?.saturating_mul(4));

    let ends = [
        ("subsample_conv_projection.layer0.conv", "a.conv1d.0"),
        ("subsample_conv_projection.layer0.norm", "a.conv1d.0.norm"),
        ("subsample_conv_projection.layer1.conv", "a.conv1d.1"),
        ("subsample_conv_projection.layer1.norm", "a.conv1d.1.norm"),
        ("subsample_conv_projection.input_proj_linear", "a.input_projection"),
        ("output_proj", "a.pre_encode.out"),
        ("embed_audio.embedding_projection", "mm.a.input_projection"),
    ];
    tower(checkpoint, &mut import, ["audio_tower.", "layers", "a"], &ends, &AUDIO_LAYER)?;
    import.rewrite(|name, tensor| match name {
        _ if name.ends_with("per_dim_scale.weight") => tensor.map_values(|x| x.max(0.0) + (-x.abs()).exp().ln_1p()),
        // GGUF drops the middle axis of a convolution's taps.
        _ if name.ends_with("conv_dw.weight") => tensor.pick_rows(0..tensor.rows()),
        _ => Ok(tensor.clone()),
    })?;
    import.finish()
}

/// What both towers have. `letter` starts the names of their tensors in GGUF.
fn tower(
    checkpoint: &Checkpoint,
    import: &mut Import,
    [prefix, layers, letter]: [&str; 3],
    ends: &[(&str, &str)],
    parts: &[(&str, &str)],
) -> Result<()> {
    import.copy_sizes(&[
        ("hidden_size", "embedding_length"),
        ("num_hidden_layers", "block_count"),
        ("num_attention_heads", "attention.head_count"),
    ])?;
    import.set("projection_dim", size_in(&checkpoint.config["text_config"], "hidden_size", None)?);
    import.set("attention.layer_norm_epsilon", import.number("rms_norm_eps", 1e-6)?);
    import.strip_prefix("model.");
    import.strip_prefix(prefix);
    import.rename(|name| name.replace(".linear.weight", ".weight"));
    for (from, to) in ends {
        import.module(from, to, Rearrange::None)?;
    }
    for layer in 0..import.size("num_hidden_layers", None)?.min(MAX_LAYERS) {
        for (from, to) in parts {
            for bound in ["", ".input_min", ".input_max", ".output_min", ".output_max"] {
                let (from, to) =
                    (format!("{layers}.{layer}.{from}{bound}"), format!("{letter}.blk.{layer}.{to}{bound}"));
                import.module(&from, &to, Rearrange::None)?;
            }
        }
    }
    Ok(())
}
