"""The time of a whole run on the CPU against whisper.cpp's, with the same weights, two threads and greedy decoding."""

import os
import re
import struct
import time
from pathlib import Path

import numpy as np
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from .clips import RECORDINGS, make, run

MODEL = "openai/whisper-tiny"
RENAMES = {
    r"layers\.": "blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "out_proj": "out",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    r"encoder\.layer_norm": "encoder.ln_post",
    r"decoder\.layer_norm": "decoder.ln",
}


def convert(name: str, path: Path) -> None:
    """Writes whisper.cpp's own format, in F16."""
    model = transformers.AutoModel.from_pretrained(name)
    processor = transformers.AutoProcessor.from_pretrained(name)
    config, filters = model.config, processor.feature_extractor.mel_filters.T
    encoder = [config.max_source_positions, config.d_model, config.encoder_attention_heads, config.encoder_layers]
    decoder = [config.max_target_positions, config.d_model, config.decoder_attention_heads, config.decoder_layers]
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    tokens = processor.tokenizer.convert_ids_to_tokens(range(config.eos_token_id))

    def integers(*values: int) -> bytes:
        return struct.pack(f"<{len(values)}i", *values)

    with path.open("wb") as file:
        file.write(b"lmgg" + integers(config.vocab_size, *encoder, *decoder, config.num_mel_bins, 1, *filters.shape))
        file.write(filters.astype(np.float32).tobytes() + integers(len(tokens)))
        for token in tokens:
            file.write(integers(len(token)) + bytes(byte_of[character] for character in token))
        for key, tensor in model.state_dict().items():
            for pattern, replacement in RENAMES.items():
                key = re.sub(pattern, replacement, key)
            is_half = key.endswith("weight") and tensor.ndim > 1
            values = tensor.numpy().astype(np.float16 if is_half else np.float32)
            shape = (*values.shape, 1) if ".conv" in key and not is_half else values.shape
            file.write(integers(len(shape), len(key), is_half, *reversed(shape)) + key.encode() + values.tobytes())


def seconds_of(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def compare(weft: str, folder: Path) -> bool:
    program = Path(os.environ["WHISPER_CPP"]) / "whisper-cli"
    clips = {"7 s": RECORDINGS[0], "long": make(folder)["long"]}
    os.environ["RAYON_NUM_THREADS"] = "2"
    is_met = True
    ours, theirs = folder / "whisper.gguf", folder / "whisper.bin"
    convert(MODEL, theirs)
    run(weft, "convert", MODEL, ours, "--quant=F16")
    for label, clip in clips.items():
        peer = seconds_of(program, "-m", theirs, "-f", clip, "-t", 2, "-bs", 1, "-bo", 1, "-l", "en", "-ng")
        own = seconds_of(weft, "transcribe", ours, clip, "--backend=cpu", "--language=en", "--format=srt")
        print(f"{label}: whisper.cpp {peer:.2f} s, Weft {own:.2f} s: {peer / own:.2f}x", flush=True)
        is_met &= own <= peer
    return is_met
