"""The fixtures that are Hugging Face folders, with transformers as their reference."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
import transformers

from . import cases

SMALL: dict[str, Any] = {
    "vocab_size": cases.VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1000.0, "factor": 2.0}

HYBRID = SMALL | {"max_position_embeddings": 512, "tie_word_embeddings": True}
QWEN35_TEXT = HYBRID | {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention"] * 3 + ["full_attention"],
    # Several value heads to a key head, and a different number of key heads, so that their order matters.
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "head_dim": 32,
    "partial_rotary_factor": 0.5,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1000.0,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
    "mtp_num_hidden_layers": 1,
}
QWEN35_VISION = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 2,
    "patch_size": 2,
    "out_hidden_size": 64,
    "num_position_embeddings": 4,
}

GEMMA = HYBRID | {"head_dim": 16, "sliding_window": 12, "final_logit_softcapping": 2.0, "pad_token_id": 0}
SLIDING, FULL = "sliding_attention", "full_attention"
GEMMA3_ROPE = {SLIDING: {"rope_type": "default", "rope_theta": 100.0}, FULL: LINEAR_ROPE}
QWEN3VL_TEXT = HYBRID | {
    "num_hidden_layers": 3,
    "head_dim": 16,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]},
}
QWEN3VL_VISION = {
    "depth": 3,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_heads": 2,
    "patch_size": 4,
    "out_hidden_size": 64,
    "num_position_embeddings": 25,
    "deepstack_visual_indexes": [0, 1],
}
PROCESSOR = {
    "size": {"shortest_edge": 256, "longest_edge": 2048},
    "image_mean": [0.48, 0.46, 0.41],
    "image_std": [0.27, 0.26, 0.28],
    "patch_size": 4,
    "merge_size": 2,
}
GRANITE_FACTORS = {
    "embedding_multiplier": 0.5,
    "residual_multiplier": 0.7,
    "attention_multiplier": 0.2,
    "logits_scaling": 0.8,
}


class Recipe(NamedTuple):
    config: Any
    pre_tokenizer: str
    dtype: Any
    seed: int = 1
    # Whether the seed was chosen for full answers without near ties, which recording then checks.
    decisive: bool = False


RECIPES = {
    "llama": Recipe(
        transformers.LlamaConfig(**SMALL, rope_parameters=LLAMA3_ROPE, attention_bias=True), "llama-bpe", torch.bfloat16
    ),
    "qwen2": Recipe(
        # Nothing here is a multiple of 32.
        transformers.Qwen2Config(
            **SMALL | {"hidden_size": 60, "intermediate_size": 70, "num_attention_heads": 6},
            rope_parameters=LINEAR_ROPE,
            tie_word_embeddings=True,
        ),
        "qwen2",
        torch.float32,
    ),
    "qwen3": Recipe(transformers.Qwen3Config(**SMALL, head_dim=24, tie_word_embeddings=True), "smollm", torch.float16),
    "gpt2": Recipe(
        transformers.GPT2Config(
            vocab_size=cases.VOCABULARY, n_embd=32, n_layer=2, n_head=2, n_positions=96, bos_token_id=0, eos_token_id=2
        ),
        "gpt-2",
        torch.float16,
    ),
    "qwen35": Recipe(
        transformers.Qwen3_5Config(text_config=QWEN35_TEXT, vision_config=QWEN35_VISION, tie_word_embeddings=True),
        "qwen2",
        torch.bfloat16,
        seed=7,
        decisive=True,
    ),
    "lfm2": Recipe(
        # Each step of the adjustment matters: 100 becomes 66, then 82, then 96.
        transformers.Lfm2Config(
            **HYBRID | {"num_hidden_layers": 3, "intermediate_size": 100},
            layer_types=["conv", "full_attention", "conv"],
            block_auto_adjust_ff_dim=True,
            block_ffn_dim_multiplier=1.25,
            block_multiple_of=16,
        ),
        "llama-bpe",
        torch.float16,
        seed=6,
        decisive=True,
    ),
    "gemma3": Recipe(
        transformers.Gemma3TextConfig(
            **GEMMA | {"num_hidden_layers": 3},
            layer_types=[SLIDING, FULL, SLIDING],
            rope_parameters=GEMMA3_ROPE,
            query_pre_attn_scalar=20,
        ),
        "gpt-2",
        torch.bfloat16,
        seed=40,
        decisive=True,
    ),
    "gemma4": Recipe(
        transformers.Gemma4TextConfig(
            **GEMMA | {"num_hidden_layers": 4, "intermediate_size": 48},
            layer_types=[SLIDING, FULL, SLIDING, FULL],
            global_head_dim=32,
            num_kv_shared_layers=2,
            use_double_wide_mlp=True,
            hidden_size_per_layer_input=8,
            vocab_size_per_layer_input=cases.VOCABULARY,
        ),
        "gpt-2",
        torch.bfloat16,
        seed=13,
        decisive=True,
    ),
    "granitehybrid": Recipe(
        transformers.GraniteMoeHybridConfig(
            **HYBRID | {"num_hidden_layers": 3, "num_local_experts": 0, "num_experts_per_tok": 0} | GRANITE_FACTORS,
            layer_types=["mamba", "attention", "mamba"],
            shared_intermediate_size=64,
            mamba_expand=1,
            mamba_n_heads=4,
            mamba_d_state=24,
        ),
        "gpt-2",
        torch.bfloat16,
        seed=1,
        decisive=True,
    ),
    "qwen3vl": Recipe(
        transformers.Qwen3VLConfig(
            text_config=QWEN3VL_TEXT, vision_config=QWEN3VL_VISION, tie_word_embeddings=True, **cases.IMAGE_IDS
        ),
        "qwen2",
        torch.bfloat16,
        seed=2,
        decisive=True,
    ),
}


def seeded_values(random: Any, family: str, name: str, shape: tuple[int, ...]) -> Any:
    """Norm weights near 1 and matrices scaled by their fan-in: small weights would hide mistakes."""
    values = random.standard_normal(shape)
    if family.startswith("gemma") and name.endswith("embed_tokens.weight"):
        # The model scales these up, and they would drown what its layers add.
        return 0.05 * values
    if len(shape) == 2:
        return values * (1.5 / np.sqrt(shape[0 if ".c_" in name else 1]))
    if len(shape) > 2 and ".experts." in name:
        return values * (1.5 / np.sqrt(shape[1 if family == "gpt_oss" else 2]))
    if len(shape) > 2:
        return 0.5 * values
    if name.endswith("A_log"):
        # From heads that remember the whole input to heads that forget within a token or two.
        return 0.2 * values + random.permutation(np.linspace(-4.5, 1, len(values)))
    if name.endswith("dt_bias"):
        return 0.5 * values - 0.5
    if family == "gemma4_text" and name.endswith(("q_norm.weight", "k_norm.weight")):
        # Its attention is not scaled.
        return 0.1 * values + 0.5
    if name.endswith(("scale", ".D", "sinks")):
        return 0.5 * values + 1
    families = ("qwen3_5", "qwen3_5_moe_text", "gemma2", "gemma3_text")
    stored_less_one = family in families and ".visual." not in name and ".linear_attn." not in name
    return 0.2 * values + (name.endswith("weight") and not stored_less_one)


def seeded_model(recipe: Recipe, kind: Any = transformers.AutoModelForCausalLM) -> Any:
    if hasattr(recipe.config, "vision_config"):
        kind = transformers.AutoModelForImageTextToText
    model = kind.from_config(recipe.config, attn_implementation="eager")
    random = np.random.default_rng(recipe.seed)
    for name, parameter in model.named_parameters():
        values = seeded_values(random, recipe.config.model_type, name, parameter.shape)
        parameter.data = torch.tensor(values).to(recipe.dtype).float()
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.fill_(int(random.integers(6, 11)) / 8)
    return model.eval()


def add_draft_tensors(path: Path, recipe: Recipe) -> None:
    """Released Qwen3.5 checkpoints hold a draft block, which transformers neither builds nor saves."""
    tensors = safetensors.torch.load(path.read_bytes())
    width = recipe.config.text_config.hidden_size
    random = np.random.default_rng(4)
    for name, shape in {"mtp.fc.weight": (width, 2 * width), "mtp.norm.weight": (width,)}.items():
        tensors[name] = torch.tensor(seeded_values(random, recipe.config.model_type, name, shape)).to(recipe.dtype)
    safetensors.torch.save_file(tensors, path, metadata={"format": "pt"})


def answer(model: Any, tokenizer: Any, prompt: list[int], penalty: float) -> cases.Answer:
    output = model.generate(
        torch.tensor([prompt]),
        do_sample=False,
        max_new_tokens=cases.ANSWER_TOKENS,
        pad_token_id=2,
        repetition_penalty=penalty,
        output_scores=True,
        return_dict_in_generate=True,
    )
    ids = output.sequences[0, len(prompt) :].tolist()
    return cases.Answer(ids, tokenizer.decode(ids), torch.cat(output.scores).numpy())


def record(folder: Path) -> None:
    recipe = RECIPES[folder.name]
    tokenizer = cases.train_tokenizer(recipe.pre_tokenizer)
    sees = recipe.config.model_type == "qwen3_vl"
    if sees:
        tokenizer.add_special_tokens(cases.IMAGE_TOKENS)
        (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR) + "\n", encoding="utf-8")
    model = seeded_model(recipe)
    with torch.no_grad():
        logits = model(torch.tensor([cases.INPUT])).logits[0].numpy()
    prompts = cases.render_chats(cases.TEMPLATE)
    prompt = tokenizer.encode(prompts[0]).ids
    answers = {kind: answer(model, tokenizer, prompt, penalty) for kind, penalty in cases.PENALTIES.items()}
    if recipe.decisive:
        cases.require_decisive(answers)

    model.to(recipe.dtype).save_pretrained(folder)
    if recipe.config.model_type == "qwen3_5":
        add_draft_tensors(folder / "model.safetensors", recipe)
    cases.chat_tokenizer(tokenizer, cases.IMAGE_TEMPLATE if sees else cases.TEMPLATE).save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    cases.write_expected(
        folder,
        reference=cases.TRANSFORMERS,
        logits=logits,
        texts={text: tokenizer.encode(text, add_special_tokens=False).ids for text in cases.TEXTS},
        prompts=prompts,
        prompt_tokens=len(prompt),
        answers=answers,
    )
