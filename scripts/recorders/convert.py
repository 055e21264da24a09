"""Turns a transformers model into a GGUF file with llama.cpp's converter, found through LLAMA_CPP_SOURCE."""

import contextlib
import importlib
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import safetensors.torch
import torch

from . import cases

# Where save_pretrained does not give back the released checkpoint's names, which are all that the converter takes.
RENAMES = {
    "gemma3": {r"vision_tower\.(?!vision_model)": "vision_tower.vision_model."},
    "lfm2_vl": {r"vision_tower\.(?!vision_model)": "vision_tower.vision_model."},
    "kimi_linear": {r"block_sparse_moe\.(?=(gate|up|down)_proj)": "mlp."},
    "hy_v4": {
        r"^model\.hc_pre\.hc_head\.": "model.hc_head.",
        r"(\.hc_pre)?\.hc_(attn|mlp)_layer\.": r".hc_\2_layer.hc_pre.",
        r"(?<!self_attn)\.linear_gate\.": ".gate_proj.",
    },
    "deepseek_v4": {
        r"^model\.": "",
        r"^embed_tokens\.": "embed.",
        r"^hc_head\.hc_": "hc_head_",
        r"\.attn\.norm\.": ".attn.kv_norm.",
    },
}


def llama_cpp_module(name: str) -> Any:
    if "LLAMA_CPP_SOURCE" not in os.environ:
        raise RuntimeError("set LLAMA_CPP_SOURCE to the folder that holds llama.cpp's convert_hf_to_gguf.py")
    source = Path(os.environ["LLAMA_CPP_SOURCE"]).resolve()
    # The released gguf package lags behind the converter, so the one beside it goes first.
    sys.path[:0] = [path for path in (str(source / "gguf-py"), str(source)) if path not in sys.path]
    module = importlib.import_module(name)
    if not Path(module.__file__ or "").is_relative_to(source):
        raise RuntimeError(f"{name} was already imported from elsewhere: record this fixture by itself")
    return module


def convert(model: Any, settings: dict[str, Any], path: Path) -> None:
    """`settings` are spelt as in released checkpoints, which the converter expects and transformers respells."""
    gguf = llama_cpp_module("gguf")
    architecture = type(model).__name__
    base = llama_cpp_module("conversion").get_model_class(architecture)
    overrides: dict[str, Any] = {
        "model_arch": base.model_arch,
        # transformers builds no draft block.
        "no_mtp": True,
        "set_vocab": lambda self: self._set_vocab_gpt2(),
        # The converter knows only released tokenizers, by a hash.
        "get_vocab_base_pre": lambda self, tokenizer: "qwen2",
        "_write_mxfp4_expert_tensor": write_f16_experts,
    }
    # gguf keeps one family's special tensor names in a table that all share, which would break the next family.
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(gguf.TensorNameMap.block_mappings_cfg):
        folder = Path(scratch)
        model.save_pretrained(folder)
        cases.chat_tokenizer(cases.train_tokenizer("qwen2")).save_pretrained(folder)
        restore_release(folder / "model.safetensors", model.config.model_type)
        converter = type("Converter", (base,), overrides)(
            folder,
            gguf.LlamaFileType.MOSTLY_F16,
            path,
            eager=True,
            model_name=path.parent.name,
            hparams=model.config.to_dict() | settings | {"architectures": [architecture]},
        )
        converter.prepare_tensors()
        # DeepSeek-V4's converter declares MXFP4 whatever it wrote.
        converter.ftype = gguf.LlamaFileType.MOSTLY_F16
        converter.prepare_metadata(vocab_only=False)
        finish(converter.gguf_writer, path)


def convert_folder(folder: Path, path: Path, **options: Any) -> None:
    """The converter as it is, on a saved checkpoint. It leaves out the tokenizer, since it knows only released ones."""
    gguf = llama_cpp_module("gguf")
    conversion = llama_cpp_module("conversion")
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    base = conversion.get_model_class(config["architectures"][0])
    if "layer_types" in config and config["model_type"] == "granitemoehybrid":
        names = {"full_attention": "attention", "linear_attention": "mamba"}
        options["hparams"] = config | {"layer_types": [names.get(kind, kind) for kind in config["layer_types"]]}
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.dict(gguf.TensorNameMap.block_mappings_cfg))
        if not (folder / "tokenizer.json").exists():
            # Gemma's converter counts the tokens.
            vocabulary = dict.fromkeys(map(str, range(config.get("vocab_size", 0))), 0)
            listed = {"model": {"vocab": vocabulary}, "added_tokens": []}
            (folder / "tokenizer.json").write_text(json.dumps(listed), encoding="utf-8")
            patches.callback((folder / "tokenizer.json").unlink)
        for kind in [base, *(inner for inner in vars(base).values() if hasattr(inner, "set_vocab"))]:
            patches.enter_context(mock.patch.object(kind, "set_vocab", lambda self: None))
            patches.enter_context(mock.patch.object(kind, "no_mtp", True, create=True))
        base(folder, gguf.LlamaFileType.MOSTLY_F16, path, eager=True, model_name=folder.name, **options).write()


def convert_projector(folder: Path, path: Path) -> None:
    gguf = llama_cpp_module("gguf")
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    converter = llama_cpp_module("conversion").get_model_class(config["architectures"][0], mmproj=True)
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch) / folder.name)
        restore_release(copy / "model.safetensors", config["model_type"])
        converter(copy, gguf.LlamaFileType.MOSTLY_F16, path, eager=True, model_name=folder.name).write()


def finish(writer: Any, path: Path) -> None:
    writer.write_header_to_file(path)
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def restore_release(path: Path, model_type: str) -> None:
    tensors = {}
    for name, values in safetensors.torch.load(path.read_bytes()).items():
        for pattern, replacement in RENAMES.get(model_type, {}).items():
            name = re.sub(pattern, replacement, name)
        # DeepSeek-V4's converter keeps F32 whatever came as F32.
        tensors[name] = values.half() if values.ndim == 2 and name.endswith(".weight") else values
    safetensors.torch.save_file(tensors, path, metadata={"format": "pt"})


def write_f16_experts(converter: Any, layer: int, matrix: str, kind: Any) -> list[str]:
    """Stands in for the step that repacks DeepSeek-V4's experts, which takes only MXFP4."""
    names = [f"layers.{layer}.ffn.experts.{i}.{matrix}.weight" for i in range(converter.hparams["n_routed_experts"])]
    stacked = torch.stack([converter.model_tensors[name]() for name in names])
    converter.gguf_writer.add_tensor(converter.format_tensor_name(kind, layer), stacked.half().numpy())
    return names


def write_unsplit(source: Path, path: Path) -> None:
    """Rewrites a deepseek2 file in the form it had before llama.cpp split attn_kv_b."""
    gguf = llama_cpp_module("gguf")
    reader = gguf.GGUFReader(source)
    prefix = "deepseek2.attention."
    replaced = {"key_length": "key_length_mla", "value_length": "value_length_mla", "head_count_kv": "head_count"}
    origins = {prefix + key: prefix + origin for key, origin in replaced.items()}
    writer = gguf.GGUFWriter(None, "deepseek2")
    for key in reader.fields:
        if not (key.startswith("GGUF.") or key == "general.architecture" or key.endswith("_mla")):
            field = reader.fields[origins.get(key, key)]
            writer.add_key_value(key, field.contents(), *field.types)
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    for name, values in tensors.items():
        if ".attn_k_b." in name:
            heads = np.concatenate([values.transpose(0, 2, 1), tensors[name.replace("_k_b", "_v_b")]], axis=1)
            writer.add_tensor(name.replace("_k_b", "_kv_b"), heads.reshape(-1, heads.shape[-1]))
        elif ".attn_v_b." not in name:
            writer.add_tensor(name, values)
    finish(writer, path)
