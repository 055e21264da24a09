"""A seeded Whisper whose window is two seconds, and what transformers transcribes with it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from . import cases
from .sounds import RATE, write_chirps
from .with_transformers import seeded_values

WINDOW_SECONDS = 2
ROWS = 50 * WINDOW_SECONDS
BINS = 16
LANGUAGES = ["en", "de", "ja"]
TASKS = ["translate", "transcribe"]
CONTROLS = [
    "endoftext",
    "startoftranscript",
    *LANGUAGES,
    *TASKS,
    "startoflm",
    "startofprev",
    "nospeech",
    "notimestamps",
]
SOUNDS = {"short.flac": 1.37, "long.flac": 5.3}
CASES: list[dict[str, Any]] = [
    {"file": "short.flac"},
    {"file": "short.flac", "language": "de"},
    {"file": "short.flac", "language": "ja", "translate": True},
    {"file": "short.flac", "language": "en", "prompt": "the weaver"},
    {"file": "short.flac", "timestamps": True},
    {"file": "long.flac", "timestamps": True},
]


def seeded(tokenizer: Any) -> Any:
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in CONTROLS}
    end = ids["endoftext"]
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], end)
    tokens["decoder_start_token_id"] = ids["startoftranscript"]
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer) + ROWS + 1, num_mel_bins=BINS, d_model=32, encoder_layers=2, decoder_layers=2,
        encoder_attention_heads=2, decoder_attention_heads=2, encoder_ffn_dim=48, decoder_ffn_dim=40,
        max_source_positions=ROWS, max_target_positions=32, begin_suppress_tokens=None, **tokens,
    )  # fmt: skip
    model = transformers.AutoModelForSpeechSeq2Seq.from_config(config, attn_implementation="eager")
    random = np.random.default_rng(1)
    for name, parameter in model.named_parameters():
        values = seeded_values(random, "whisper", name, parameter.shape)
        # The sound and the positions must outweigh the biases, or every token would be the same.
        values *= 0.1 if name.endswith("bias") else 6 if "embed_positions" in name else 0.4 if ".conv" in name else 1
        if "embed_tokens" in name:
            # Timestamps then win only together, and not at every token.
            values *= np.where(np.arange(len(values)) < len(tokenizer), 2, 0.3)[:, None]
        parameter.data = torch.tensor(values).half().float()
    # What is left spells plain text.
    is_plain = [tokenizer.decode([token]).replace(" ", "a").isalnum() for token in range(end)]
    is_ascii = [tokenizer.decode([token]).isascii() for token in range(end)]
    model.generation_config = transformers.GenerationConfig(
        **tokens, max_length=32, is_multilingual=True, no_timestamps_token_id=ids["notimestamps"],
        prev_sot_token_id=ids["startofprev"], max_initial_timestamp_index=10, alignment_heads=[[1, 0], [1, 1]],
        lang_to_id={f"<|{code}|>": ids[code] for code in LANGUAGES}, task_to_id={task: ids[task] for task in TASKS},
        suppress_tokens=[token for token in range(end) if not (is_plain[token] and is_ascii[token])]
        + [ids[name] for name in CONTROLS[1:-1]], begin_suppress_tokens=[end],
    )  # fmt: skip
    return model.eval().requires_grad_(False)


def transcribe(model: Any, tokenizer: Any, samples: Any, case: dict[str, Any]) -> list[dict[str, Any]]:
    extractor = transformers.WhisperFeatureExtractor(feature_size=BINS, chunk_length=WINDOW_SECONDS)
    whole = {"truncation": False, "padding": "longest"} if len(samples) > WINDOW_SECONDS * RATE else {}
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole)
    options = {"language": case.get("language"), "task": TASKS[not case.get("translate")]}
    if "prompt" in case:
        options["prompt_ids"] = torch.tensor(tokenizer.encode(f"<|startofprev|> {case['prompt']}"))
    has_times = case.get("timestamps", False)
    output = model.generate(**inputs, **options, return_timestamps=has_times, return_segments=True)
    segments = []
    for segment in output["segments"][0]:
        text = tokenizer.decode([token for token in segment["tokens"].tolist() if token < tokenizer.eos_token_id])
        # transformers ends a segment that the model left open at its start, and Weft with the window.
        is_closed = sum(token >= len(tokenizer) for token in segment["tokens"].tolist()) > 1
        times = {key: round(float(segment[key]), 2) for key in ["start", "end"] if is_closed}
        segments.append({"text": text, **times})
    return [segment for segment in segments if segment["text"].strip()]


def record(folder: Path) -> None:
    trained = cases.train_tokenizer("gpt-2")
    trained.add_special_tokens([f"<|{name}|>" for name in CONTROLS])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=trained, eos_token="<|endoftext|>")
    model = seeded(tokenizer)
    sounds = {name: write_chirps(folder / name, seconds) for name, seconds in SOUNDS.items()}
    results = [case | {"segments": transcribe(model, tokenizer, sounds[case["file"]], case)} for case in CASES]
    model.half().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(trained.to_str(), encoding="utf-8")
    expected = {"reference": cases.TRANSFORMERS, "cases": results}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
