"""Decoders that are tested on their logits alone: a checkpoint, llama.cpp's file of it, and transformers' logits.

Each is small enough that what is special to its family acts within the input.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from . import cases, convert
from .with_transformers import FULL, GRANITE_FACTORS, SLIDING, Recipe, seeded_model

VOCABULARY = 40
INPUT = np.random.default_rng(3).integers(0, VOCABULARY, 70).tolist()
TINY: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 16.0, "original_max_position_embeddings": 16}
MINISTRAL_ROPE = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3}
# Phi-3 has its short factors for so many tokens.
SHORT_LENGTH = 24
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.1, 1.2, 1.4, 1.7, 2.0],
    "long_factor": [1.2, 2.0, 3.0, 5.0, 8.0, 12.0],
}
PIXTRAL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 2}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16, "num_experts": 4}
GRANITE_EXPERTS = TINY | GRANITE_FACTORS | {"num_local_experts": 4, "intermediate_size": 16}


def configs() -> dict[str, Any]:
    ministral = transformers.Ministral3Config(**TINY, head_dim=8, rope_parameters=MINISTRAL_ROPE)
    gpt_oss = transformers.GptOssConfig(
        **TINY, head_dim=16, sliding_window=9, num_local_experts=3, num_experts_per_tok=2,
        rope_parameters=YARN | {"truncate": False},
    )  # fmt: skip
    return {
        "gemma2": transformers.Gemma2Config(
            **TINY, head_dim=16, query_pre_attn_scalar=16, sliding_window=9, attn_logit_softcapping=2.0,
            final_logit_softcapping=1.0,
        ),
        "gemma4-experts": transformers.Gemma4TextConfig(
            **TINY, head_dim=16, global_head_dim=32, sliding_window=9, layer_types=[SLIDING, FULL],
            hidden_size_per_layer_input=0, enable_moe_block=True, num_experts=4, top_k_experts=2,
            moe_intermediate_size=16,
        ),
        "gpt-oss": gpt_oss,
        "gpt-oss-mxfp4": gpt_oss,
        "granite": transformers.GraniteConfig(**TINY | GRANITE_FACTORS),
        "granitemoe": transformers.GraniteMoeConfig(**GRANITE_EXPERTS),
        "granitehybrid-experts": transformers.GraniteMoeHybridConfig(
            **GRANITE_EXPERTS, shared_intermediate_size=24, layer_types=["mamba", "attention"], mamba_n_heads=8,
            mamba_n_groups=2, mamba_d_state=12,
        ),
        "ministral3": transformers.Mistral3Config(
            text_config=ministral, vision_config=PIXTRAL | {"model_type": "pixtral", "head_dim": 4},
            tie_word_embeddings=False,
        ),
        "mistral": transformers.MistralConfig(**TINY, sliding_window=9),
        "phi3": transformers.Phi3Config(
            **TINY | {"vocab_size": cases.VOCABULARY}, sliding_window=50, tie_word_embeddings=True,
            original_max_position_embeddings=SHORT_LENGTH, rope_parameters=LONG_ROPE,
        ),
        "qwen3moe": transformers.Qwen3MoeConfig(**TINY | EXPERTS, norm_topk_prob=True),
        "qwen35moe": transformers.Qwen3_5MoeTextConfig(
            **TINY | EXPERTS, head_dim=16, shared_expert_intermediate_size=24, layer_types=["linear_attention", FULL],
            linear_num_key_heads=2, linear_num_value_heads=4, linear_key_head_dim=8, linear_value_head_dim=8,
            full_attention_interval=2,
        ),
        "smollm3": transformers.SmolLM3Config(**TINY | {"num_hidden_layers": 4}),
    }  # fmt: skip


def pack_experts(model: Any) -> dict[str, Any]:
    """Gives gpt-oss seeded MXFP4 experts, and returns them as its released checkpoints have them."""
    random = np.random.default_rng(5)
    packed: dict[str, Any] = {}
    for name, parameter in model.named_parameters():
        if name.endswith(("gate_up_proj", "down_proj")):
            experts, columns, rows = parameter.shape
            blocks = torch.tensor(random.integers(0, 256, (experts, rows, columns // 32, 16), np.uint8))
            scales = torch.tensor(random.integers(122, 125, blocks.shape[:3], np.uint8))
            parameter.data = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
            packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    return packed


def save_packed(folder: Path, packed: dict[str, Any]) -> None:
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    kept = {name: values for name, values in tensors.items() if f"{name}_blocks" not in packed}
    safetensors.torch.save_file(kept | packed, folder / "model.safetensors", metadata={"format": "pt"})
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def record_one(folder: Path, config: Any) -> None:
    model = seeded_model(Recipe(config, "", torch.bfloat16)).requires_grad_(False)
    if config.model_type == "gpt_oss":
        # The clamp at 7 must act.
        for layer in model.model.layers:
            layer.post_attention_layernorm.weight *= 2
    packed = pack_experts(model) if folder.name.endswith("mxfp4") else None
    np.save(folder / "logits.npy", model(torch.tensor([INPUT])).logits[0].numpy())
    if config.model_type == "phi3":
        np.save(folder / "short.npy", model(torch.tensor([INPUT[:SHORT_LENGTH]])).logits[0].numpy())
    model.bfloat16().save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    if packed:
        save_packed(folder, packed)
    convert.convert_folder(folder, folder / "converted.gguf")


def record(folder: Path) -> None:
    for name, config in configs().items():
        (folder / name).mkdir()
        record_one(folder / name, config)
    expected = {"reference": cases.TRANSFORMERS, "input": INPUT}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
