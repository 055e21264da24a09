"""Adapters as PEFT saves them, for fixtures whose GGUF form reorders or splits weights, and PEFT's logits with each."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers

from . import cases
from .families import INPUT

ROWS = 6
ADAPTERS: dict[str, dict[str, Any]] = {
    "llama": {
        "target_modules": ["q_proj", "k_proj", "down_proj", "embed_tokens", "lm_head"],
        "rank_pattern": {"k_proj": 3},
        "alpha_pattern": {"layers.1.mlp.down_proj": 9},
    },
    "gpt2": {"fan_in_fan_out": True},
    "qwen35": {"use_rslora": True, "exclude_modules": r".*visual.*"},
    "granitehybrid": {"target_modules": ["in_proj", "q_proj", "input_linear", "output_linear"]},
    "families/phi3": {},
}


def record(folder: Path) -> None:
    for name, settings in ADAPTERS.items():
        kind = transformers.AutoModelForImageTextToText if name == "qwen35" else transformers.AutoModelForCausalLM
        base = kind.from_pretrained(folder.parent / name, dtype=torch.float32)
        model = peft.get_peft_model(
            base, peft.LoraConfig(r=2, lora_alpha=3, **{"target_modules": "all-linear"} | settings)
        )
        random = np.random.default_rng(7)
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.data = torch.tensor(0.15 * random.standard_normal(parameter.shape), dtype=torch.float32)
        own = folder / Path(name).name
        model.peft_config["default"].base_model_name_or_path = name
        model.save_pretrained(own, save_embedding_layers=False)
        (own / "README.md").unlink()
        with torch.no_grad():
            np.save(own / "logits.npy", model.eval()(torch.tensor([INPUT[:ROWS]])).logits[0].numpy())
    expected = {"reference": f"PEFT {peft.__version__} on {cases.TRANSFORMERS}", "input": INPUT[:ROWS]}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
