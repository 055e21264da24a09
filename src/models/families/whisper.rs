//! Whisper: an encoder of 30 seconds of sound, and a decoder of text that attends to it.
//!
//! Reference: transformers' `whisper` model. llama.cpp has no such architecture, so the names in GGUF are Weft's own.

use super::Family;
use crate::error::{Result, bail, ensure};
use crate::format::{Rearrange, Tensor};
use crate::graph::{Cache, Expr, GatherIndex, Heads, NormKind, Output, Reach, StateId, Unary, ValueId};
use crate::models::checkpoint::Import;
use crate::models::net::{MAX_LAYERS, Net};
use crate::models::speech::{TAPS, keys, tap_columns};
use serde_json::{Value as Json, json};

pub const FAMILY: Family = Family::decoder("whisper", &["whisper"], build, import);

const MAX_ENCODER_ROWS: u32 = 2048;
const MAX_ALIGNMENT_HEADS: usize = 32;
/// The vocabulary of the English models is smaller.
const MULTILINGUAL_VOCABULARY: u32 = 51_865;

fn build(net: &mut Net) -> Result<ValueId> {
    let rows = net.size("encoder.context_length")?;
    ensure!(rows <= MAX_ENCODER_ROWS, Unsupported, "an encoder has up to {MAX_ENCODER_ROWS} rows, not {rows}");
    let size = head_size(net, keys::HEADS)?;
    let aligned = alignment_heads(net)?;
    // Decoding reads these.
    net.flag(keys::IS_MULTILINGUAL)?;
    net.int(keys::MAX_FIRST_TIMESTAMP)?;
    net.ints(keys::SUPPRESSED)?;
    net.ints(keys::SUPPRESSED_FIRST)?;

    let encoded = encoder(net, rows)?;
    let mut caches = Vec::new();
    let mut keys = Vec::new();
    for layer in 0..net.layers {
        let [k, v] = projections(net, &format!("blk.{layer}.cross_attn"), ["k", "v"], encoded)?;
        caches.push(net.graph.store([k, v], size, rows)?);
        keys.push(k);
    }
    add_heads_as_output(net, Output::AlignmentKeys, &keys, &aligned, size)?;
    net.graph.start_decoder();
    decoder(net, &caches, &aligned, size)
}

fn encoder(net: &mut Net, rows: u32) -> Result<ValueId> {
    let layers = net.size("encoder.block_count")?;
    ensure!(layers <= MAX_LAYERS, Unsupported, "{layers} layers are over the limit of {MAX_LAYERS}");
    let size = head_size(net, "encoder.attention.head_count")?;
    let hidden = net.size("encoder.feed_forward_length")?;
    let convolved = convolutions(net)?;
    let table = net.graph.weight("enc.position_embd.weight", net.width, Some(rows))?;
    let positions = net.graph.gather(table, GatherIndex::Position);
    let mut x = net.add(convolved, positions)?;
    // No later step needs these keys, so the layers take turns in one cache.
    let cache = net.graph.cache(Cache::plain(net.width / size, size, Reach::Cross(rows)))?;
    for layer in 0..layers {
        let block = format!("enc.blk.{layer}");
        x = self_attention(net, &block, x, cache, size)?;
        x = feed_forward(net, &block, x, hidden)?;
    }
    norm(net, "enc.output_norm", x)
}

/// Each convolution is a product with its taps' inputs side by side. The second has a stride of two frames, so a row
/// computes the first at its own frame and at both neighbours.
fn convolutions(net: &mut Net) -> Result<ValueId> {
    let bins = net.size(keys::MEL_BINS)?;
    ensure!(bins <= 512, Unsupported, "a spectrogram has up to 512 bins, not {bins}");
    let has_previous = net.graph.raw((TAPS + 2) * bins, 1);
    let name = "enc.conv1.weight";
    let kernel = net.graph.tensor(name, TAPS * bins, Some(net.width))?.pad_columns(tap_columns(bins))?;
    let kernel = net.graph.add_weight(name, kernel);
    let mut taps = Vec::new();
    for tap in 0..TAPS {
        let frames = net.graph.raw(tap * bins, tap_columns(bins));
        let activated = Expr::from(net.linear_with("enc.conv1", frames, kernel)?).then(Unary::ExactGelu);
        // The second convolution pads with zeros, and not with what the first would make of padding.
        let padded = if tap == 0 { activated * net.graph.spread(has_previous, net.width) } else { activated };
        taps.push(net.graph.map(padded)?);
    }
    let taps = net.graph.concat(taps);
    let convolved = net.linear("enc.conv2", taps, net.width)?;
    net.graph.map(Expr::from(convolved).then(Unary::ExactGelu))
}

fn decoder(net: &mut Net, cross_caches: &[StateId], aligned: &[[u32; 2]], size: u32) -> Result<ValueId> {
    let hidden = net.size("feed_forward_length")?;
    let tokens = net.embedding("token_embd", GatherIndex::Token, 1.0)?;
    let positions = net.embedding("position_embd", GatherIndex::Position, 1.0)?;
    let length = net.graph.tensor("position_embd.weight", net.width, None)?.rows();
    net.context_limit = Some((length, "its positions are learned"));
    let mut x = net.add(tokens, positions)?;
    let mut queries = Vec::new();
    for (layer, &cross_cache) in cross_caches.iter().enumerate() {
        let block = format!("blk.{layer}");
        let cache = net.graph.cache(Cache::plain(net.width / size, size, Reach::Causal))?;
        x = self_attention(net, &block, x, cache, size)?;
        let name = format!("{block}.cross_attn");
        let normed = norm(net, &format!("{name}_norm"), x)?;
        let [q] = projections(net, &name, ["q"], normed)?;
        x = attend(net, &name, x, Heads::new(Some(q), None, cross_cache, size))?;
        queries.push(q);
        x = feed_forward(net, &block, x, hidden)?;
    }
    add_heads_as_output(net, Output::AlignmentQueries, &queries, aligned, size)?;
    let selected = net.graph.select_rows(x);
    let normed = norm(net, "output_norm", selected)?;
    let vocabulary = net.graph.tensor("token_embd.weight", net.width, None)?.rows();
    net.linear(if net.graph.has("output.weight") { "output" } else { "token_embd" }, normed, vocabulary)
}

fn self_attention(net: &mut Net, block: &str, x: ValueId, cache: StateId, size: u32) -> Result<ValueId> {
    let name = format!("{block}.attn");
    let normed = norm(net, &format!("{name}_norm"), x)?;
    let [q, k, v] = projections(net, &name, ["q", "k", "v"], normed)?;
    attend(net, &name, x, Heads { v: Some(v), ..Heads::new(Some(q), Some(k), cache, size) })
}

/// `x` plus what the heads attend to.
fn attend(net: &mut Net, name: &str, x: ValueId, heads: Heads<ValueId>) -> Result<ValueId> {
    let attended = net.graph.attend(vec![heads], (heads.size as f32).powf(-0.5), None, None)?;
    let mixed = net.linear(&format!("{name}_output"), attended, net.width)?;
    net.add(x, mixed)
}

fn feed_forward(net: &mut Net, block: &str, x: ValueId, hidden: u32) -> Result<ValueId> {
    let [up, down] = ["up", "down"].map(|part| format!("{block}.ffn_{part}"));
    let normed = norm(net, &format!("{block}.ffn_norm"), x)?;
    let fed = net.two_layers([&up, &down], normed, [hidden, net.width], Unary::ExactGelu)?;
    net.add(x, fed)
}

fn projections<const N: usize>(net: &mut Net, name: &str, parts: [&str; N], x: ValueId) -> Result<[ValueId; N]> {
    let mut projected = [x; N];
    for (projected, part) in projected.iter_mut().zip(parts) {
        *projected = net.linear(&format!("{name}_{part}"), x, net.width)?;
    }
    Ok(projected)
}

fn norm(net: &mut Net, name: &str, x: ValueId) -> Result<ValueId> {
    net.norm(name, x, NormKind::Layer, net.width)
}

fn head_size(net: &Net, setting: &str) -> Result<u32> {
    let heads = net.size(setting)?;
    ensure!(net.width.is_multiple_of(heads), InvalidModel, "{heads} heads do not fit a width of {}", net.width);
    Ok(net.width / heads)
}

/// The layer and the head of each. A distilled model may still list its teacher's, and then takes its last layers'.
fn alignment_heads(net: &Net) -> Result<Vec<[u32; 2]>> {
    let heads = net.size(keys::HEADS)?;
    let listed = net.ints("alignment_heads")?.unwrap_or_default().as_chunks::<2>().0;
    let exists = |[layer, head]: &[i64; 2]| (0..net.layers.into()).contains(layer) && (0..heads.into()).contains(head);
    if (1..=MAX_ALIGNMENT_HEADS).contains(&listed.len()) && listed.iter().all(exists) {
        return Ok(listed.iter().map(|pair| pair.map(|number| number as u32)).collect());
    }
    let upper = (net.layers / 2..net.layers).rev().flat_map(|layer| (0..heads).map(move |head| [layer, head]));
    Ok(upper.take(MAX_ALIGNMENT_HEADS).collect())
}

fn add_heads_as_output(net: &mut Net, name: Output, by_layer: &[ValueId], heads: &[[u32; 2]], size: u32) -> Result<()> {
    let mut parts = Vec::new();
    for &[layer, head] in heads {
        let own = net.graph.slice(by_layer[layer as usize], head * size, size)?;
        parts.push(net.graph.select_rows(own));
    }
    let output = net.graph.concat(parts);
    net.graph.outputs.push((name, output));
    Ok(())
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.allow_only("activation_function", &[json!("gelu")])?;
    checkpoint.allow_only("scale_embedding", &[json!(false)])?;
    checkpoint.default_sizes = &[("num_mel_bins", 80), ("max_source_positions", 1500), ("max_target_positions", 448)];
    checkpoint.copy_sizes(&[
        ("d_model", keys::WIDTH),
        ("decoder_layers", "block_count"),
        ("decoder_attention_heads", keys::HEADS),
        ("decoder_ffn_dim", "feed_forward_length"),
        ("max_target_positions", "context_length"),
        ("num_mel_bins", keys::MEL_BINS),
        ("encoder_layers", "encoder.block_count"),
        ("encoder_attention_heads", "encoder.attention.head_count"),
        ("encoder_ffn_dim", "encoder.feed_forward_length"),
        ("max_source_positions", "encoder.context_length"),
    ])?;
    checkpoint.set("attention.layer_norm_epsilon", 1e-5);
    import_decoding(checkpoint)?;

    checkpoint.strip_prefix("model.");
    checkpoint.rename(|name| name.replace("proj_out.", "lm_head."));
    checkpoint.embeddings("decoder.embed_tokens", true)?;
    for (half, prefix) in [("encoder", "enc."), ("decoder", "")] {
        checkpoint.module(&format!("{half}.embed_positions"), &format!("{prefix}position_embd"), Rearrange::None)?;
        checkpoint.module(&format!("{half}.layer_norm"), &format!("{prefix}output_norm"), Rearrange::None)?;
        for layer in 0..checkpoint.size(&format!("{half}_layers"), None)?.min(MAX_LAYERS) {
            import_layer(checkpoint, &format!("{half}.layers.{layer}"), &format!("{prefix}blk.{layer}"))?;
        }
    }
    for name in ["conv1", "conv2"] {
        if let Some(kernel) = checkpoint.take(&format!("encoder.{name}.weight"))? {
            checkpoint.put(format!("enc.{name}.weight"), taps_side_by_side(&kernel))?;
        }
        checkpoint.module(&format!("encoder.{name}"), &format!("enc.{name}"), Rearrange::None)?;
    }
    Ok(())
}

/// Older checkpoints have these settings in `config.json`.
fn import_decoding(checkpoint: &mut Import) -> Result<()> {
    let config = checkpoint.config;
    let setting = |key: &str| config["generation_config"].get(key).unwrap_or(&config[key]);
    let is_large = checkpoint.size("vocab_size", None)? >= MULTILINGUAL_VOCABULARY;
    checkpoint.set(keys::IS_MULTILINGUAL, setting("is_multilingual").as_bool().unwrap_or(is_large));
    for key in [keys::SUPPRESSED, keys::SUPPRESSED_FIRST, "alignment_heads"] {
        let numbers = numbers_in(setting(key));
        if !numbers.is_empty() {
            checkpoint.set(key, numbers);
        }
    }
    if let Some(index) = setting(keys::MAX_FIRST_TIMESTAMP).as_u64() {
        checkpoint.set(keys::MAX_FIRST_TIMESTAMP, index.min(u32::MAX.into()) as u32);
    }
    Ok(())
}

fn numbers_in(json: &Json) -> Vec<i64> {
    json.as_array().map_or_else(|| Vec::from_iter(json.as_i64()), |items| items.iter().flat_map(numbers_in).collect())
}

fn import_layer(checkpoint: &mut Import, from: &str, to: &str) -> Result<()> {
    for (theirs, ours) in [("final_layer_norm", "ffn_norm"), ("fc1", "ffn_up"), ("fc2", "ffn_down")] {
        checkpoint.module(&format!("{from}.{theirs}"), &format!("{to}.{ours}"), Rearrange::None)?;
    }
    for (theirs, ours) in [("self_attn", "attn"), ("encoder_attn", "cross_attn")] {
        let (from, to) = (format!("{from}.{theirs}"), format!("{to}.{ours}"));
        // Projections are joined only if all have a bias, and the keys have none.
        if checkpoint.has(&format!("{from}.k_proj.weight")) {
            let width = checkpoint.size("d_model", None)?.min(1 << 16);
            checkpoint.put(format!("{to}_k.bias"), Tensor::from_values(&[width.into()], &vec![0.0; width as usize]))?;
        }
        let parts =
            [("_layer_norm", "norm"), (".q_proj", "q"), (".k_proj", "k"), (".v_proj", "v"), (".out_proj", "output")];
        for (theirs, ours) in parts {
            checkpoint.module(&format!("{from}{theirs}"), &format!("{to}_{ours}"), Rearrange::None)?;
        }
    }
    Ok(())
}

/// A checkpoint has the taps of each input channel together.
fn taps_side_by_side(kernel: &Tensor) -> Result<Tensor> {
    let [TAPS, inputs, outputs] = kernel.shape[..] else { bail!(InvalidModel, "it has shape {:?}", kernel.shape) };
    kernel.reshaped(&[TAPS.saturating_mul(inputs), outputs])?.transpose_within_rows(TAPS)
}
