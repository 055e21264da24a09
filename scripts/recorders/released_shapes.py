"""Popular models' configs, tensor names and tokenizer settings as released, and what transformers makes of them.

Only the widths, the number of layers and the vocabulary are shortened. The weights are not stored:
tests/suite/released_shapes.rs draws the same ones.
"""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import tokenizers
import torch
import transformers

Json = dict[str, Any]

# More than Gemma's window of 512.
LENGTH = 530
TEXT = "They'RE weaving 12345 rows  of naïve cafe\u0301s!\r\n\n  नमस्ते \t"

SHORT: Json = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 1024}
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"

LLAMA = SHORT | {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "attention_bias": False,
    "attention_dropout": 0.0,
    "hidden_act": "silu",
    "mlp_bias": False,
    "pretraining_tp": 1,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "torch_dtype": "bfloat16",
}
SMOLLM2 = LLAMA | {
    "hidden_size": 72,
    "is_llama_config": True,
    "max_position_embeddings": 8192,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "rope_interleaved": False,
    "rope_scaling": None,
    "rope_theta": 100000,
}
LLAMA32 = LLAMA | {
    "head_dim": 64,
    "max_position_embeddings": 131072,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rope_scaling": {
        "factor": 32.0,
        "high_freq_factor": 4.0,
        "low_freq_factor": 1.0,
        "original_max_position_embeddings": 8192,
        "rope_type": "llama3",
    },
    "rope_theta": 500000.0,
}
QWEN: Json = SHORT | {"hidden_act": "silu", "rms_norm_eps": 1e-6, "tie_word_embeddings": True}
QWEN25 = QWEN | {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "hidden_size": 112,
    "max_position_embeddings": 32768,
    "max_window_layers": 21,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "rope_theta": 1000000.0,
    "sliding_window": 32768,
    "use_sliding_window": False,
}
QWEN3_HEADS: Json = {"attention_bias": False, "head_dim": 128, "num_attention_heads": 16, "num_key_value_heads": 8}
QWEN3 = QWEN | QWEN3_HEADS
QWEN3 |= {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "max_position_embeddings": 40960,
    "max_window_layers": 28,
    "rope_scaling": None,
    "rope_theta": 1000000,
    "sliding_window": None,
    "use_sliding_window": False,
}
QWEN_VISION: Json = {
    "depth": 1,
    "hidden_act": "gelu_pytorch_tanh",
    "hidden_size": 16,
    "in_channels": 3,
    "intermediate_size": 16,
    "num_heads": 2,
    "num_position_embeddings": 2304,
    "out_hidden_size": 64,
    "patch_size": 16,
    "spatial_merge_size": 2,
    "temporal_patch_size": 2,
}
QWEN3VL_TEXT = QWEN | QWEN3_HEADS
QWEN3VL_TEXT |= {
    "model_type": "qwen3_vl_text",
    "max_position_embeddings": 262144,
    "rope_scaling": {"mrope_interleaved": True, "mrope_section": [24, 20, 20], "rope_type": "default"},
    "rope_theta": 5000000,
}
QWEN3VL: Json = {
    "architectures": ["Qwen3VLForConditionalGeneration"],
    "model_type": "qwen3_vl",
    "text_config": QWEN3VL_TEXT,
    "tie_word_embeddings": True,
    "vision_config": QWEN_VISION | {"model_type": "qwen3_vl", "deepstack_visual_indexes": [0]},
}
QWEN35_TEXT = QWEN | {
    "model_type": "qwen3_5_text",
    "attention_bias": False,
    "attn_output_gate": True,
    "full_attention_interval": 4,
    "head_dim": 256,
    "layer_types": [LINEAR] * 3 + [FULL],
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_value_head_dim": 128,
    "mamba_ssm_dtype": "float32",
    "max_position_embeddings": 262144,
    "mlp_only_layers": [],
    "mtp_num_hidden_layers": 1,
    "mtp_use_dedicated_embeddings": False,
    "num_attention_heads": 8,
    "num_hidden_layers": 4,
    "num_key_value_heads": 2,
    "output_gate_type": "swish",
    "rope_parameters": {
        "mrope_interleaved": True,
        "mrope_section": [11, 11, 10],
        "partial_rotary_factor": 0.25,
        "rope_theta": 10000000,
        "rope_type": "default",
    },
}
QWEN35: Json = {
    "architectures": ["Qwen3_5ForConditionalGeneration"],
    "model_type": "qwen3_5",
    "text_config": QWEN35_TEXT,
    "tie_word_embeddings": True,
    "vision_config": QWEN_VISION | {"model_type": "qwen3_5", "deepstack_visual_indexes": []},
}
LFM2: Json = {
    "architectures": ["Lfm2ForCausalLM"],
    "model_type": "lfm2",
    "block_auto_adjust_ff_dim": True,
    "block_dim": 128,
    "block_ff_dim": 416,
    "block_ffn_dim_multiplier": 1.0,
    "block_multiple_of": 256,
    "block_norm_eps": 1e-5,
    "block_use_swiglu": True,
    "conv_L_cache": 3,
    "conv_bias": False,
    "conv_dim": 128,
    "hidden_size": 128,
    "max_position_embeddings": 128000,
    "norm_eps": 1e-5,
    "num_attention_heads": 16,
    "num_heads": 16,
    "num_hidden_layers": 3,
    "num_key_value_heads": 8,
    "use_pos_enc": True,
    "vocab_size": 1024,
}
LFM25 = LFM2 | {
    "intermediate_size": 416,
    "layer_types": ["conv", "conv", FULL],
    "rope_parameters": {"rope_theta": 1000000.0, "rope_type": "default"},
    "tie_embedding": True,
}
GEMMA = SHORT | {
    "attention_bias": False,
    "head_dim": 256,
    "hidden_activation": "gelu_pytorch_tanh",
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-6,
    "sliding_window": 512,
}
GEMMA3_SMALL = GEMMA | {
    "architectures": ["Gemma3ForCausalLM"],
    "model_type": "gemma3_text",
    "attn_logit_softcapping": None,
    "cache_implementation": "hybrid",
    "final_logit_softcapping": None,
    "max_position_embeddings": 32768,
    "num_attention_heads": 4,
    "num_hidden_layers": 6,
    "query_pre_attn_scalar": 256,
    "rope_local_base_freq": 10000,
    "rope_scaling": None,
    "rope_theta": 1000000,
    "sliding_window_pattern": 6,
}
SIGLIP: Json = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
# It leaves the heads, both RoPE bases and the pattern of layers to the family's defaults.
GEMMA3_LARGE: Json = {
    "architectures": ["Gemma3ForConditionalGeneration"],
    "model_type": "gemma3",
    "mm_tokens_per_image": 256,
    "text_config": SHORT
    | {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
        "sliding_window": 1024,
    },
    "vision_config": SIGLIP
    | {"model_type": "siglip_vision_model", "image_size": 224, "patch_size": 14, "vision_use_head": False},
}
GEMMA4_TEXT = GEMMA | {
    "model_type": "gemma4_text",
    "attention_k_eq_v": False,
    "enable_moe_block": False,
    "expert_intermediate_size": None,
    "final_logit_softcapping": 30.0,
    "global_head_dim": 512,
    "hidden_size_per_layer_input": 16,
    "layer_types": [SLIDING, SLIDING, FULL] * 2,
    "max_position_embeddings": 131072,
    "num_attention_heads": 8,
    "num_experts": None,
    "num_global_key_value_heads": None,
    "num_hidden_layers": 6,
    "num_kv_shared_layers": 3,
    "rope_parameters": {
        FULL: {"partial_rotary_factor": 0.25, "rope_theta": 1000000.0, "rope_type": "proportional"},
        SLIDING: {"rope_theta": 10000.0, "rope_type": "default"},
    },
    "tie_word_embeddings": True,
    "top_k_experts": None,
    "use_bidirectional_attention": None,
    "use_double_wide_mlp": True,
    "vocab_size_per_layer_input": 1024,
}
GEMMA4: Json = {
    "architectures": ["Gemma4ForConditionalGeneration"],
    "model_type": "gemma4",
    "text_config": GEMMA4_TEXT,
    "tie_word_embeddings": True,
}

BYTES: Json = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def byte_level(pattern: str, normalizer: Json | None = None) -> Json:
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"normalizer": normalizer, "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, BYTES]}}


SMOLLM_SPLIT = [{"type": "Digits", "individual_digits": True}, BYTES | {"use_regex": True}]
SMOLLM_STEPS: Json = {"normalizer": None, "pre_tokenizer": {"type": "Sequence", "pretokenizers": SMOLLM_SPLIT}}
WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+"
SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
LLAMA_STEPS = byte_level(rf"{CONTRACTIONS}|{WORDS}|\p{{N}}{{1,3}}|{SIGNS}|{SPACES}")
LFM25_STEPS = byte_level(rf"'(?i:[sdmt]|ll|ve|re)|{WORDS}|\p{{N}}{{1,3}}|{SIGNS}|\s*[\r\n]|\s+(?!\S)|\s")
QWEN_STEPS = byte_level(rf"{CONTRACTIONS}|{WORDS}|\p{{N}}|{SIGNS}|{SPACES}", {"type": "NFC"})
QWEN35_STEPS = byte_level(
    CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + SPACES, {"type": "NFC"}
)
GEMMA_STEPS: Json = {
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False},
}


class Release(NamedTuple):
    config: Json
    steps: Json
    # Tensors of the release that the language model does not use.
    unused: tuple[str, ...] = ()
    # What the release leaves out of each name.
    prefix: str = ""


RELEASES = {
    "SmolLM2-135M": Release(SMOLLM2, SMOLLM_STEPS),
    "Llama-3.2-1B": Release(LLAMA32, LLAMA_STEPS),
    "Qwen2.5-0.5B": Release(QWEN25, QWEN_STEPS),
    "Qwen3-0.6B": Release(QWEN3, QWEN_STEPS),
    "Qwen3-Embedding-0.6B": Release(QWEN3, QWEN_STEPS, prefix="model."),
    "Qwen3-VL-2B": Release(QWEN3VL, QWEN_STEPS),
    "Qwen3.5-0.8B": Release(QWEN35, QWEN35_STEPS, ("mtp.fc.weight", "mtp.layers.0.input_layernorm.weight")),
    "LFM2-350M": Release(LFM2 | {"full_attn_idxs": [2], "rope_theta": 1000000.0}, LLAMA_STEPS),
    "LFM2.5-350M": Release(LFM25, LFM25_STEPS),
    "gemma-3-1b": Release(GEMMA3_SMALL, GEMMA_STEPS),
    "gemma-3-4b": Release(GEMMA3_LARGE, GEMMA_STEPS),
    "gemma-4-E2B": Release(
        GEMMA4,
        GEMMA_STEPS,
        (
            "model.audio_tower.output_proj.bias",
            "model.embed_audio.embedding_projection.weight",
            "model.embed_vision.embedding_projection.weight",
            "model.language_model.layers.5.self_attn.k_norm.weight",
            "model.language_model.layers.5.self_attn.k_proj.weight",
            "model.language_model.layers.5.self_attn.v_proj.weight",
            "model.vision_tower.patch_embedder.input_proj.weight",
        ),
    ),
}


def seeded(shapes: dict[str, list[int]]) -> dict[str, Any]:
    tensors = {}
    start = 0
    for name, shape in sorted(shapes.items()):
        count = int(np.prod(shape))
        mixed = np.arange(start, start + count, dtype=np.uint32) * np.uint32(0x9E3779B1)
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B)
        values = ((mixed >> 24).astype(np.float32) - 128) / 1024
        tensors[name] = (values + np.float32(0.5 * (len(shape) == 1))).reshape(shape)
        start += count
    return tensors


def run(release: Release, folder: Path) -> tuple[dict[str, list[int]], list[float]]:
    config_file, weights = folder / "config.json", folder / "model.safetensors"
    kind = getattr(transformers, release.config["architectures"][0])
    config_file.write_text(json.dumps(release.config))
    # Saving gives the tensors the names that they have in releases.
    kind(transformers.AutoConfig.from_pretrained(folder)).float().save_pretrained(folder)
    saved = safetensors.numpy.load_file(weights)
    shapes = {name: [1] for name in release.unused}
    shapes |= {name.removeprefix(release.prefix): list(tensor.shape) for name, tensor in saved.items()}
    config_file.write_text(json.dumps(release.config))
    safetensors.numpy.save_file(seeded(shapes), weights, {"format": "pt"})
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not report["missing_keys"], report
    with torch.no_grad():
        logits = model(torch.tensor([[3 + index * index % 251 for index in range(LENGTH)]])).logits
    return shapes, [float(f"{logit:.6g}") for logit in logits[0, -1, :32].tolist()]


def record(folder: Path) -> None:
    for name, release in RELEASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            shapes, logits = run(release, Path(scratch))
        vocabulary = "sentence_piece" if release.steps is GEMMA_STEPS else "byte_level"
        tokenizer = json.loads((folder.parent / "tokenizers" / f"{vocabulary}.json").read_text())["tokenizer"]
        reference = tokenizers.Tokenizer.from_str(json.dumps(tokenizer | release.steps))
        ids = reference.encode(TEXT, add_special_tokens=False).ids
        recorded = {"config": release.config, "tensors": shapes, "length": LENGTH, "logits": logits}
        recorded |= {"vocabulary": vocabulary, "steps": release.steps, "text": TEXT, "ids": ids}
        (folder / f"{name}.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
