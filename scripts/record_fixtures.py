"""Records tests/fixtures: seeded tiny models, and what independent implementations make of them.

Needs transformers, tokenizers, sentencepiece, jinja2, gguf and numpy, with llama-cpp-python for the RWKV models, torch
for the others, and torchvision and Pillow for the images. `retrieval` needs sentence-transformers, and `peft` needs PEFT,
and `towers` and `whisper` need soundfile, and `sounds` ffmpeg too.
The mixtures of experts, `families`, `retrieval` and `towers` also need
llama.cpp's converter: set LLAMA_CPP_SOURCE to its source folder (recorded with f5e6915c2, and the last three with that
in llama-cpp-python 0.3.38). The tests need none of them, only the files.

    python scripts/record_fixtures.py [NAME ...]
"""

import argparse
import importlib
import shutil
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"

# Imported on demand, so that torch and llama.cpp need not share an environment.
RECORDERS = {
    "tokenizers": "tokenizers",
    "templates": "templates",
    **dict.fromkeys(["llama", "qwen2", "qwen3", "gpt2", "qwen35", "lfm2"], "with_transformers"),
    **dict.fromkeys(["gemma3", "gemma4", "granitehybrid", "qwen3vl"], "with_transformers"),
    **dict.fromkeys(["rwkv6qwen2", "rwkv7"], "with_llama_cpp"),
    **dict.fromkeys(["qwen3moe", "qwen35moe", "qwen3next", "qwen4exp", "kimi-linear"], "experts"),
    **dict.fromkeys(["deepseek2", "deepseek32", "deepseek4", "glm-dsa", "hy_v4"], "experts"),
    "blocks": "blocks",
    "images": "images",
    "yarn": "yarn",
    "released_shapes": "released_shapes",
    **dict.fromkeys(["bert", "embeddings"], "embeddings"),
    "vision": "vision",
    "sounds": "sounds",
    "towers": "towers",
    "whisper": "whisper",
    "lora": "lora",
    "families": "families",
    "retrieval": "retrieval",
    "peft": "peft_adapters",
}


def record_model(name: str) -> None:
    recorder = importlib.import_module(f"recorders.{RECORDERS[name]}")
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    recorder.record(folder)


def main() -> None:
    known = list(RECORDERS)
    parser = argparse.ArgumentParser(description="Records the named fixtures, or all of them.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no such fixture: {', '.join(unknown)}")
    FIXTURES.mkdir(parents=True, exist_ok=True)
    for name in names:
        record_model(name)


if __name__ == "__main__":
    main()
