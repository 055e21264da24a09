"""Seeded models that see or hear: a checkpoint, llama.cpp's projector of it, and a chat through transformers."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from . import cases, convert
from .images import picture
from .sounds import write_chirps
from .with_transformers import FULL, SLIDING, seeded_values

PICTURES = {"wide.png": (150, 83), "tall.png": (19, 40)}
CONTENT: list[Any] = ["Compare ", {"image": "wide.png"}, " with", {"image": "tall.png"}, "."]
SOUND = "chirps.flac"
# The logits of every so many rows are kept, counted from the last.
ROW_STRIDE = 7
VOCABULARY = 372
TEXT: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 512,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
# A picture is longer than the window.
GEMMA = TEXT | {"head_dim": 16, "sliding_window": 12, "layer_types": [SLIDING, FULL]}
TOWER: dict[str, Any] = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}


class Family(NamedTuple):
    config: Any
    processor: Any
    # Other settings of the image processor, each with the --image-pixels that stands for them, if any does.
    variants: dict[str, tuple[dict[str, Any], int | None]]


def tokenizer_with(names: dict[str, str], others: list[str], image: str, audio: str = "") -> Any:
    tokenizer = cases.train_tokenizer("gpt-2")
    tokenizer.add_special_tokens([*names.values(), *others])
    marks = f"('{audio}' if 'audio' in part.type else '{image}')"
    template = cases.IMAGE_TEMPLATE.replace(f"'{''.join(cases.IMAGE_TOKENS)}'", marks)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|begin|>", bos_token="<|begin|>",
        chat_template=template, extra_special_tokens=names,
    )  # fmt: skip


def idefics3() -> Family:
    marks = ["<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    places = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = tokenizer_with({"image_token": "<image>"}, marks + places, "<image>")
    config = transformers.Idefics3Config(
        text_config=TEXT | {"model_type": "llama"}, vision_config=TOWER | {"image_size": 24, "patch_size": 4},
        scale_factor=2, image_token_id=tokenizer.image_token_id, pad_token_id=0,
    )  # fmt: skip
    images = transformers.Idefics3ImageProcessor(size={"longest_edge": 72}, max_image_size={"longest_edge": 24})
    variants: dict[str, Any] = {"one-tile": ({"do_image_splitting": False}, 24 * 24)}
    return Family(config, transformers.Idefics3Processor(images, tokenizer, image_seq_len=9), variants)


def gemma3() -> Family:
    names = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = tokenizer_with(names, [], "<start_of_image>")
    config = transformers.Gemma3Config(
        text_config=GEMMA, vision_config=TOWER | {"image_size": 32, "patch_size": 2, "vision_use_head": False},
        mm_tokens_per_image=16, image_token_index=tokenizer.image_token_id,
    )  # fmt: skip
    images = transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    return Family(config, transformers.Gemma3Processor(images, tokenizer, image_seq_length=16), {})


def lfm2() -> Family:
    marks = ["<|image_start|>", "<|image_end|>", "<|img_thumbnail|>"]
    places = [f"<|img_row_{row}_col_{column}|>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = tokenizer_with({"image_token": "<image>"}, marks + places, "<image>")
    config = transformers.Lfm2VlConfig(
        text_config=TEXT | {"model_type": "lfm2", "layer_types": ["conv", FULL], "block_auto_adjust_ff_dim": False},
        # llama.cpp's converter names the projector's layers only for a tower of three or more.
        vision_config=TOWER | {"num_hidden_layers": 3, "num_patches": 36, "vision_use_head": False},
        projector_hidden_size=48, image_token_id=tokenizer.image_token_id,
    )  # fmt: skip
    tiled = {"tile_size": 64, "min_image_tokens": 2, "max_image_tokens": 4, "max_tiles": 6}
    processor = transformers.Lfm2VlProcessor(transformers.Lfm2VlImageProcessor(), tokenizer)
    return Family(config, processor, {"tiles": (tiled, None)})


def gemma4(hears: bool) -> Family:
    names = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
    names |= {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
    tokenizer = tokenizer_with(names, ["<|video|>"], "<|image|>", "<|audio|>")
    # The small models hear, clip and have embeddings for each layer. The large ones see a picture as a whole.
    text = GEMMA | {"global_head_dim": 16, "hidden_size_per_layer_input": 8 * hears}
    text |= {"vocab_size_per_layer_input": VOCABULARY, "use_bidirectional_attention": None if hears else "vision"}
    vision = TOWER | {"num_key_value_heads": 2, "head_dim": 12, "patch_size": 2, "position_embedding_size": 80}
    audio = TOWER | {"num_hidden_layers": 2, "subsampling_conv_channels": [128, 4], "output_proj_dims": 40}
    config = transformers.Gemma4Config(
        text_config=text, vision_config=vision | {"use_clipped_linears": hears, "standardize": not hears},
        audio_config=audio if hears else None, image_token_id=tokenizer.image_token_id,
        audio_token_id=tokenizer.audio_token_id, video_token_id=VOCABULARY - 1,
    )  # fmt: skip
    processor = transformers.Gemma4Processor(
        transformers.Gemma4AudioFeatureExtractor(), transformers.Gemma4ImageProcessor(patch_size=2, max_soft_tokens=70),
        tokenizer, transformers.Gemma4VideoProcessor(),
    )  # fmt: skip
    return Family(config, processor, {})


def seeded(config: Any) -> Any:
    model = transformers.AutoModelForImageTextToText.from_config(config, attn_implementation="eager")
    random = np.random.default_rng(1)
    for name, parameter in model.named_parameters():
        family = config.text_config.model_type if "language_model" in name else config.model_type
        values = seeded_values(random, family, name, parameter.shape)
        if parameter.ndim == 4:
            values /= np.sqrt(parameter[0].numel()) / 2
        parameter.data = torch.tensor(values).bfloat16().float()
    for name, buffer in model.named_buffers():
        if name.endswith(("_min", "_max")):
            buffer.fill_(int(random.integers(12, 24)) / (8 if name.endswith("_max") else -8))
        elif name.endswith(("std_bias", "std_scale")):
            buffer.copy_(torch.tensor(0.3 * random.standard_normal(buffer.shape) + 1).bfloat16())
    return model.eval().requires_grad_(False)


def run_chat(model: Any, processor: Any, content: list[Any], media: dict[str, Any], path: Path) -> list[int]:
    """Saves the logits, and returns the prompt's tokens with -1 for each row of a picture or a sound."""
    parts = [{"type": "text", "text": part} if isinstance(part, str) else {"type": min(part)} for part in content]
    chat = [{"role": "user", "content": parts}]
    text = processor.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    inputs = processor(text=[text], **media, return_tensors="pt")
    np.save(path, model(**inputs).logits[0].numpy()[::-ROW_STRIDE])
    rows = [model.config.image_token_id, getattr(model.config, "audio_token_id", None)]
    return [-1 if token in rows else token for token in inputs["input_ids"][0].tolist()]


def record_one(folder: Path, family: Family, sound: Any) -> dict[str, Any]:
    model, processor = seeded(family.config), family.processor
    content, media = CONTENT, {"images": [[picture(*size) for size in PICTURES.values()]]}
    if getattr(family.config, "audio_config", None):
        content, media = [*content, {"audio": SOUND}, " And this?"], media | {"audio": [sound]}
    processor.save_pretrained(folder)
    processor.tokenizer.save_pretrained(folder)
    chats = {"usual": {"tokens": run_chat(model, processor, content, media, folder / "usual.npy")}}
    for name, (settings, pixels) in family.variants.items():
        processor.image_processor = type(processor.image_processor)(**processor.image_processor.to_dict() | settings)
        tokens = run_chat(model, processor, content, media, folder / f"{name}.npy")
        chats[name] = {"tokens": tokens, "processor": settings, "pixels": pixels}  # type: ignore[dict-item]
    model.bfloat16().save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    convert.convert_projector(folder, folder.with_suffix(".gguf"))
    return {"content": content, "chats": chats}


def record(folder: Path) -> None:
    for name, size in PICTURES.items():
        picture(*size).save(folder / name)
    sound = write_chirps(folder / SOUND, 1.37)
    families = {"idefics3": idefics3(), "gemma3": gemma3(), "lfm2": lfm2()}
    families |= {"gemma4": gemma4(hears=True), "gemma4-large": gemma4(hears=False)}
    models = {name: record_one(folder / name, family, sound) for name, family in families.items()}
    expected = {"reference": cases.TRANSFORMERS, "row_stride": ROW_STRIDE, "models": models}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
