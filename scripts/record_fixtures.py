"""Records tests/fixtures: seeded tiny models, and what independent implementations make of them.

Needs torch, transformers, tokenizers, gguf and numpy. The tests need none of them, only the files.

    python scripts/record_fixtures.py
"""

import json
import shutil
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
VOCABULARY = 330
ROWS = 70
SPECIALS = ["<|begin|>", "<|im_start|>", "<|im_end|>"]

TEMPLATE = """\
{{- bos_token if add_bos is defined else '' }}
{%- for message in messages %}
    {%- if message.role not in ['system', 'user', 'assistant'] %}
        {{- raise_exception('Unknown role: ' + message.role) }}
    {%- endif %}
<|im_start|>{{ message.role }}
    {% if loop.first and tools %}
{{ tools | tojson }}
{{ tools[0] | tojson(indent=2) }}
    {% endif %}
{% generation %}{{ message.content.strip() }}{% endgeneration %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""

TEXTS = [
    "",
    "The weaver's loom isn't idle; THEY'LL weave 12345 rows by 2026-01-07.",
    "  two spaces,   three,\ttab\n\nblank line \r\n and a trailing space ",
    "digits  1 22 333 4444 and ½ ² ٣",
    "naïve café, cafe\u0301, Ångström, 世界, привет, 👩\u200d🚀",
    'fn main() {\n    println!("{}", 1 + 2);\n}\n',
    "<|im_start|>user\nhello <think> there<|im_end|> <|im_end|<|im_end|>",
    "the the thethe weaves weaver weaving      \n   ",
]

CHATS: list[dict[str, Any]] = [
    {"messages": [{"role": "user", "content": " What is a weft? "}]},
    {
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{ 7 }} <b> é"}],
        "tools": [{"name": "z<é>", "limits": [1, 2.5, 1e-7, None, True], "about": {"text": 'a "b"\n', "none": {}}}],
    },
]

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

SMALL: dict[str, Any] = {
    "vocab_size": VOCABULARY,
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

# Name, settings, pre-tokenizer and stored type.
MODELS: list[tuple[str, Any, str, torch.dtype]] = [
    (
        "llama",
        transformers.LlamaConfig(**SMALL, rope_parameters=LLAMA3_ROPE, attention_bias=True),
        "llama-bpe",
        torch.bfloat16,
    ),
    (
        "qwen2",
        # Nothing here is a multiple of 32.
        transformers.Qwen2Config(
            **SMALL | {"hidden_size": 60, "intermediate_size": 70, "num_attention_heads": 6},
            rope_parameters=LINEAR_ROPE,
            tie_word_embeddings=True,
        ),
        "qwen2",
        torch.float32,
    ),
    ("qwen3", transformers.Qwen3Config(**SMALL, head_dim=24, tie_word_embeddings=True), "smollm", torch.float16),
    (
        "gpt2",
        transformers.GPT2Config(
            vocab_size=VOCABULARY, n_embd=32, n_layer=2, n_head=2, n_positions=96, bos_token_id=0, eos_token_id=2
        ),
        "gpt-2",
        torch.float16,
    ),
]


def train_tokenizer(scheme: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=scheme == "llama-bpe"))
    tokenizer.decoder = decoders.ByteLevel()
    # Trained without splitting, so that merges span boundaries and a wrong split gives wrong ids.
    only_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = only_bytes
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY - 4, special_tokens=SPECIALS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([text for text in TEXTS if "<|" not in text], trainer)
    tokenizer.add_tokens(["<think>"])

    gpt2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words = WORDS.replace("DIGITS", r"\p{N}" if scheme == "qwen2" else r"\p{N}{1,3}")
    tokenizer.pre_tokenizer = {
        "gpt-2": gpt2,
        "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), gpt2]),
    }.get(scheme, pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(words), "isolated"), only_bytes]))
    if scheme == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if scheme == "llama-bpe":
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<|begin|> $A", special_tokens=[("<|begin|>", 0)]
        )
    return tokenizer


def seeded_model(config: Any, dtype: torch.dtype) -> Any:
    """Norm weights near 1 and matrices scaled by their fan-in: small weights would hide mistakes."""
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    random = np.random.default_rng(1)
    for name, parameter in model.named_parameters():
        values = random.standard_normal(parameter.shape)
        if parameter.ndim == 2:
            values *= 1.5 / np.sqrt(parameter.shape[0 if ".c_" in name else 1])
        else:
            values = 0.2 * values + name.endswith("weight")
        parameter.data = torch.tensor(values).to(dtype).float()
    return model.eval()


def greedy(model: Any, prompt: list[int], **settings: Any) -> list[int]:
    ids = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=24, pad_token_id=2, **settings)
    return [int(token) for token in ids[0, len(prompt) :]]


def record_model(name: str, config: Any, scheme: str, dtype: torch.dtype) -> None:
    folder = FIXTURES / name
    tokenizer = train_tokenizer(scheme)
    chat = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|begin|>", eos_token="<|im_end|>", chat_template=TEMPLATE
    )
    model = seeded_model(config, dtype)
    tokens = np.random.default_rng(2).integers(0, VOCABULARY, ROWS).tolist()
    with torch.no_grad():
        logits = model(torch.tensor([tokens])).logits[0].numpy()

    prompts = [
        chat.apply_chat_template(case["messages"], case.get("tools"), add_generation_prompt=True, tokenize=False)
        for case in CHATS
    ]
    prompt = tokenizer.encode(prompts[0]).ids
    answers = {"greedy": greedy(model, prompt), "penalized": greedy(model, prompt, repetition_penalty=1.8)}
    expected = {
        "reference": f"transformers {transformers.__version__}, float32, eager attention",
        "input": tokens,
        "texts": [{"text": text, "ids": tokenizer.encode(text, add_special_tokens=False).ids} for text in TEXTS],
        "chats": [case | {"prompt": text} for case, text in zip(CHATS, prompts, strict=True)],
        "prompt_tokens": len(prompt),
        "answers": {kind: {"ids": ids, "text": tokenizer.decode(ids)} for kind, ids in answers.items()},
    }

    model.to(dtype).save_pretrained(folder)
    chat.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
    np.save(folder / "logits.npy", logits)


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


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir(parents=True)
    record_blocks()
    for model in MODELS:
        record_model(*model)


if __name__ == "__main__":
    main()
