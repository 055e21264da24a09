//! What a file holds that its graph never read. Whatever is known to change the result is refused.

use super::net::Net;
use crate::error::{Result, bail};
use crate::format::{Array, Container, Value};
use std::collections::HashSet;

/// Settings that change the maths unless they are 0 or false.
const NEUTRAL_AT_ZERO: &str = "activation.situ_beta attention.clamp_kqv attention.kv_lora_rank attention.max_alibi_bias \
    attention.indexer.top_k attention.q_lora_rank attention.qk_clip attention.shared_kv_layers attention.sliding_window \
    attention.temperature_scale attn_logit_softcapping expert_count final_logit_softcapping \
    final_logit_sigmoid_capping rope.scaling.yarn_log_multiplier rope.section_order swiglu_clamp swin_norm \
    use_parallel_residual";
/// Those for which 1 or true changes nothing either.
const NEUTRAL_AT_ONE: &str = "attention.output_scale attention.value_scale embedding_scale hyper_connection.count \
    logit_scale loop.count num_loops residual_scale rope.scaling.alpha";
/// Settings that describe the model, or that matter only with another one which is read or refused.
const HARMLESS: &str = "attention.compress_rope_freq_base attention.decay_lora_rank attention.gate_lora_rank \
    attention.head_count attention.head_count_kv attention.iclr_lora_rank attention.indexer.head_count \
    attention.indexer.key_length attention.indexer.types attention.key_length attention.key_length_mla \
    attention.key_length_swa attention.layer_norm_epsilon attention.layer_norm_rms_epsilon \
    attention.sliding_window_pattern attention.temperature_length attention.value_length attention.value_length_mla \
    attention.value_length_swa attention.value_residual_mix_lora_rank classifier.activation \
    classifier.output_labels classifier.pooling_type dense_2_feat_in dense_2_feat_out dense_3_feat_in dense_3_feat_out \
    embedding_length_out expert_feed_forward_length \
    expert_gating_func expert_group_count expert_group_used_count expert_shared_count expert_shared_feed_forward_length \
    expert_used_count expert_weights_norm expert_weights_scale feed_forward_length normalize_embeddings pooling_type \
    rescale_every_n_layers rope.dimension_count rope.dimension_count_swa rope.dimension_sections rope.freq_base \
    rope.freq_base_swa rope.scaling.finetuned rope.scaling.mscale \
    rope.scaling.original_context_length rope.scaling.yarn_attn_factor \
    rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow rope.scaling.yarn_ext_factor ssm.conv_kernel \
    ssm.group_count ssm.inner_size ssm.state_size ssm.time_step_rank tensor_data_layout time_decay_extra_dim \
    token_shift_count vocab_size";
/// Those of the towers that Ollama keeps in a model's file. The language model does not depend on them.
const OF_TOWERS: &str = "audio.attention.head_count audio.attention.layer_norm_epsilon audio.block_count \
    audio.conv_kernel_size audio.embedding_length audio.feed_forward_length image_token_id mm.tokens_per_image \
    vision.attention.head_count vision.attention.layer_norm_epsilon vision.block_count vision.deepstack_visual_indexes \
    vision.embedding_length vision.feed_forward_length vision.image_mean vision.image_size vision.image_std \
    vision.longest_edge vision.num_channels vision.patch_size vision.projector.scale_factor vision.rope.freq_base \
    vision.shortest_edge vision.spatial_merge_size vision.temporal_patch_size vision_end_token_id vision_start_token_id";

/// The names of the settings and tensors that are ignored without being known as harmless.
pub fn unused(net: &Net, container: &Container) -> Result<Vec<String>> {
    let mut unused = Vec::new();
    for (key, setting, value) in net.unread_settings() {
        let is_among = |list: &str| list.split(' ').any(|known| known == setting);
        let is_neutral = match setting {
            "attention.causal" => *value == Value::Bool(true),
            "hidden_activation" => matches!(value, Value::Text(name) if ["silu", "swish", "swiglu"].contains(&&**name)),
            _ if is_among(NEUTRAL_AT_ZERO) => is_all(value, 0.0),
            _ if is_among(NEUTRAL_AT_ONE) => is_all(value, 0.0) || is_all(value, 1.0),
            _ => {
                if !is_among(HARMLESS) && !is_among(OF_TOWERS) {
                    unused.push(key.to_owned());
                }
                true
            }
        };
        if !is_neutral {
            bail!(Unsupported, "the setting {key} = {value} changes the model's maths, and is not supported");
        }
    }
    let used: HashSet<_> = net.graph.weight_names().collect();
    // The scale of an input is for engines that quantise activations.
    let is_harmless = |name: &str| name.ends_with(".input_scale") || net.ignored.iter().any(|at| name.starts_with(at));
    for name in container.tensors.keys().filter(|name| !used.contains(name.as_str()) && !is_harmless(name)) {
        if name.strip_suffix(".scale").is_some_and(|stem| used.contains(&*format!("{stem}.weight"))) {
            bail!(Unsupported, "tensor {name} scales a weight that is not a projection, which is not supported");
        }
        unused.push(name.clone());
    }
    Ok(unused)
}

fn is_all(value: &Value, number: f64) -> bool {
    match value {
        Value::Int(int) => *int as f64 == number,
        Value::Float(float) => *float == number,
        Value::Bool(flag) => f64::from(*flag) == number,
        Value::Array(Array::Ints(ints)) => ints.iter().all(|&int| int as f64 == number),
        Value::Array(Array::Floats(floats)) => floats.iter().all(|&float| float == number),
        _ => false,
    }
}

/// The notice that names what [`unused`] found, or `None` if it found nothing.
pub fn warning(unused: &[String]) -> Option<String> {
    let named = unused.iter().take(4).map(|name| name.escape_debug().to_string()).collect::<Vec<_>>();
    let rest = if unused.len() > 4 { format!(" and {} more", unused.len() - 4) } else { String::new() };
    (!named.is_empty()).then(|| {
        format!("ignoring what the model does not use, which may make its results wrong: {}{rest}", named.join(", "))
    })
}
