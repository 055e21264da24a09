"""Records tests/fixtures: seeded tiny models, and what independent implementations make of them.

Needs transformers, tokenizers, jinja2, gguf and numpy, with llama-cpp-python for the RWKV models and torch
for the others. The tests need none of them, only the files.

    python scripts/record_fixtures.py [NAME ...]
"""

import argparse
import importlib
import shutil
from pathlib import Path

import gguf
import numpy as np

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"

# Imported on demand, so that torch and llama.cpp need not share an environment.
RECORDERS = {
    **dict.fromkeys(["llama", "qwen2", "qwen3", "gpt2", "qwen35", "lfm2"], "fixture_transformers"),
    **dict.fromkeys(["rwkv6qwen2", "rwkv7"], "fixture_llama_cpp"),
}


def record_blocks() -> None:
    """Random blocks of each type beside gguf-py's decoding, and floats beside gguf-py's quantisation."""
    random = np.random.default_rng(3)
    writer = gguf.GGUFWriter(FIXTURES / "blocks.gguf", "blocks")
    floats = random.standard_normal((2, 256)).astype(np.float32)
    floats[0, :32] = 0
    writer.add_tensor("floats", floats)
    factor_offsets = {"Q8_0": [0], "Q4_0": [0], "Q5_0": [0], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}
    for name, offsets in factor_offsets.items():
        kind = gguf.GGMLQuantizationType[name]
        values, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (1024 // values, size), dtype=np.uint8)
        for offset in offsets:
            blocks[:, offset : offset + 2] = random.standard_normal((len(blocks), 1)).astype(np.float16).view(np.uint8)
        rows = blocks.reshape(2, -1)
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.decoded", gguf.dequantize(rows, kind))
    for name in ["Q8_0", "Q4_0", "F16", "BF16"]:
        kind = gguf.GGMLQuantizationType[name]
        writer.add_tensor(f"floats.{name}", gguf.quantize(floats, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def record_model(name: str) -> None:
    recorder = importlib.import_module(RECORDERS[name])
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    recorder.record(folder)


def main() -> None:
    known = ["blocks", *RECORDERS]
    parser = argparse.ArgumentParser(description="Records the named fixtures, or all of them.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no such fixture: {', '.join(unknown)}")
    FIXTURES.mkdir(parents=True, exist_ok=True)
    for name in names:
        if name == "blocks":
            record_blocks()
        else:
            record_model(name)


if __name__ == "__main__":
    main()
