"""Seeded embedders and rerankers, and what sentence-transformers makes of them and of released ones."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import sentence_transformers
import sentencepiece
import torch
import transformers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from . import cases, convert, embeddings
from .with_transformers import Recipe, seeded_model

TEXTS = [
    *embeddings.TEXTS,
    "Größere Übungen heißen „Maßnahmen“.",
    "東京の天気は晴れです。ﾊﾝｶｸｶﾞﾅとＦＵＬＬ幅。",
    "बुनकर ताने में बाना डालता है। क़लम",
    "👩🏽\u200d🔬🧵🇩🇪 ❤️ ☃",
    "cafe\u0301 Ａ\u0301 ﬁn ①\u00a0x\u200by\r\nz ▁ ",
]
SHORT = [text[:60] for text in TEXTS[:4] + TEXTS[-5:]] + [embeddings.TEXTS[-1][:190]]
QUERY = "What does a weaver do?"
RELEASED_EMBEDDERS = [
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
]
RELEASED_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TINY: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
# What the released nomic-embed-text has, and llama.cpp's converter asks for.
NOMIC = {"n_positions": 8192, "activation_function": "swiglu", "rotary_emb_fraction": 1.0, "rotary_emb_base": 1000}
NOMIC |= dict.fromkeys(
    ["causal", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "prenorm", "rotary_emb_interleaved"], False
)
# Qwen3-Reranker's prompt, from its model card.
JUDGE = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct provided. "
    'Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a web search query, '
    "retrieve relevant passages that answer the query\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)
# The seeded normaliser has these, and none of NFKC's thousands.
REPLACEMENTS = {
    "\n": " ",
    "\r": " ",
    "\t": " ",
    "\u00a0": " ",
    "\u200b": "",
    "Ａ": "A",
    "ﬁ": "fi",
    "e\u0301": "é",
    "ｶﾞ": "ガ",
}


def unigram(scratch: Path) -> Tokenizer:
    rules = scratch / "rules.tsv"
    codes = [[" ".join(f"{ord(letter):X}" for letter in side) for side in rule] for rule in REPLACEMENTS.items()]
    rules.write_text("".join("\t".join(rule) + "\n" for rule in codes), encoding="utf-8")
    trained, proto = io.BytesIO(), sentencepiece_model_pb2.ModelProto()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[:6] + TEXTS[11:21]), model_writer=trained, vocab_size=150, minloglevel=2,
        normalization_rule_tsv=str(rules),
    )  # fmt: skip
    rules.unlink()
    proto.ParseFromString(trained.getvalue())
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(text, 0.0) for text in specials] + [(piece.piece, piece.score) for piece in proto.pieces[3:]]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.add_special_tokens(specials)
    tokenizer.normalizer = normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def padded_with_1(pieces: Tokenizer) -> Tokenizer:
    """transformers' MPNet takes the token 1 for padding, whatever its configuration says."""
    swapped = pieces.to_str().replace("[PAD]", "[?]").replace("[UNK]", "[PAD]").replace("[?]", "[UNK]")
    return Tokenizer.from_str(swapped.replace('"unk_token":"[PAD]"', '"unk_token":"[UNK]"'))


def save(folder: Path, config: Any, tokenizer: Tokenizer, kind: Any = transformers.AutoModel) -> None:
    config.vocab_size = tokenizer.get_vocab_size()
    seeded_model(Recipe(config, "", torch.bfloat16), kind).bfloat16().save_pretrained(folder)
    names = {"pad_token": tokenizer.id_to_token(config.pad_token_id)}
    if tokenizer.token_to_id("[SEP]") is not None:
        names["sep_token"] = "[SEP]"
    inputs = ["input_ids", "attention_mask"] + ["token_type_ids"] * (config.model_type == "bert")
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_input_names=inputs, **names)
    wrapped.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")


def write_modules(folder: Path, pooling: dict[str, Any], dense: list[tuple[int, int, str]]) -> None:
    """As released embedders have them. A Dense layer is its two sizes and its activation."""
    kinds = ["Transformer", "Pooling", *["Dense"] * len(dense), "Normalize"]
    paths = [f"{at}_{kind}" if at else "" for at, kind in enumerate(kinds)]
    files: dict[str, Any] = {
        "modules.json": [
            {"idx": at, "name": str(at), "path": paths[at], "type": f"sentence_transformers.models.{kind}"}
            for at, kind in enumerate(kinds)
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": False} | pooling,
        "config_sentence_transformers.json": {"prompts": {"query": "we ask, ", "document": "the text. "}},
    }
    random = np.random.default_rng(6)
    for path, (columns, rows, activation) in zip(paths[2:], dense, strict=False):
        has_bias = not activation.endswith("Identity")
        files[f"{path}/config.json"] = {
            "in_features": columns, "out_features": rows, "bias": has_bias, "activation_function": activation,
        }  # fmt: skip
        shapes = {"linear.weight": (rows, columns)} | ({"linear.bias": (rows,)} if has_bias else {})
        tensors = {
            name: torch.tensor(0.3 * random.standard_normal(shape)).half().float() for name, shape in shapes.items()
        }
        (folder / path).mkdir()
        safetensors.torch.save_file(tensors, folder / path / "model.safetensors")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content) + "\n", encoding="utf-8")


def save_seeded(folder: Path) -> None:
    pieces, classifier = embeddings.word_pieces(), transformers.AutoModelForSequenceClassification
    roberta = transformers.XLMRobertaConfig(**TINY, max_position_embeddings=202, type_vocab_size=1, num_labels=1)
    modern = transformers.ModernBertConfig(
        **TINY | {"num_hidden_layers": 3}, local_attention=10, max_position_embeddings=256, num_labels=1,
        classifier_pooling="mean", global_rope_theta=500.0, local_rope_theta=20.0, pad_token_id=0, bos_token_id=2,
        eos_token_id=3, cls_token_id=2, sep_token_id=3,
    )  # fmt: skip
    gemma = transformers.Gemma3TextConfig(
        **TINY | {"num_hidden_layers": 6}, num_key_value_heads=1, head_dim=16, query_pre_attn_scalar=16,
        use_bidirectional_attention=True, max_position_embeddings=256,
    )  # fmt: skip
    gemma.sliding_window = 12
    save(folder / "xlm-roberta", roberta, unigram(folder))
    write_modules(folder / "xlm-roberta", {"pooling_mode_cls_token": True}, [])
    save(folder / "xlm-roberta-reranker", roberta, unigram(folder), classifier)
    save(
        folder / "bert-reranker",
        transformers.BertConfig(**TINY, max_position_embeddings=200, num_labels=1),
        pieces,
        classifier,
    )
    save(
        folder / "mpnet",
        transformers.MPNetConfig(**TINY, max_position_embeddings=202, pad_token_id=1),
        padded_with_1(pieces),
    )
    write_modules(
        folder / "mpnet", {"pooling_mode_mean_tokens": True, "include_prompt": False}, [(32, 24, "torch.nn.Tanh")]
    )
    save(folder / "nomic-bert", transformers.NomicBertConfig(**TINY, **NOMIC, rotary_emb_scale_base=None), pieces)
    save(folder / "modern-bert", modern, pieces)
    save(folder / "modern-bert-reranker", modern, pieces, classifier)
    save(folder / "gemma-embedding", gemma, pieces)
    identity = "torch.nn.modules.linear.Identity"
    write_modules(
        folder / "gemma-embedding", {"pooling_mode_mean_tokens": True}, [(32, 48, identity), (48, 32, identity)]
    )


def rounded(values: Any) -> Any:
    return np.round(np.asarray(values, np.float64), 6).tolist()


def embedded(name: str, texts: list[str], prompt: str | None = None) -> Any:
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    model = sentence_transformers.SentenceTransformer(name, model_kwargs=options)
    # It would cut texts short without a word. Weft refuses those that exceed the model's positions.
    model.max_seq_length = 512
    return rounded(model.encode(texts, prompt_name=prompt, normalize_embeddings=True, batch_size=1))


def scored(name: str, texts: list[str], most: int | None = None) -> Any:
    model = sentence_transformers.CrossEncoder(name, model_kwargs={"dtype": torch.float32}, max_length=most)
    return rounded(model.predict([(QUERY, text) for text in texts], activation_fn=torch.nn.Identity(), batch_size=1))


def judged(folder: Path) -> Any:
    """A seeded Qwen3 whose tokenizer has "yes" and "no"."""
    tokenizer = cases.train_tokenizer("qwen2")
    tokenizer.add_tokens(["yes", "no"])
    config = transformers.Qwen3Config(
        **TINY, num_key_value_heads=1, head_dim=16, tie_word_embeddings=True, pad_token_id=0
    )
    save(folder, config, tokenizer, transformers.AutoModelForCausalLM)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    prompts = [tokenizer.encode(JUDGE.format(QUERY, text), add_special_tokens=False).ids for text in SHORT]
    logits = [model(torch.tensor([prompt])).logits[0, -1] for prompt in prompts]
    return rounded([row[tokenizer.token_to_id("yes")] - row[tokenizer.token_to_id("no")] for row in logits])


def record(folder: Path) -> None:
    save_seeded(folder)
    names = sorted(path.name for path in folder.iterdir())
    logits = {name: scored(str(folder / name), SHORT) for name in names if name.endswith("reranker")}
    seeded = {
        "texts": SHORT,
        "embeddings": {name: embedded(str(folder / name), SHORT) for name in names if name not in logits},
        "as_query": {name: embedded(str(folder / name), SHORT, "query") for name in ["gemma-embedding", "mpnet"]},
        "logits": logits | {"qwen3-reranker": judged(folder / "qwen3-reranker")},
        "logits_in_24_tokens": scored(str(folder / "bert-reranker"), SHORT, 24),
        "unigram": [[text, unigram(folder).encode(text, add_special_tokens=False).ids] for text in TEXTS],
    }
    released = {
        "texts": TEXTS[1:3] + TEXTS[-6:],
        "embeddings": {name: embedded(name, TEXTS[1:3] + TEXTS[-6:]) for name in RELEASED_EMBEDDERS},
        "logits": {RELEASED_RERANKER: scored(RELEASED_RERANKER, TEXTS[1:3] + TEXTS[-6:])},
    }
    for name in [*names, "qwen3-reranker"]:
        if name != "mpnet":
            convert.convert_folder(
                folder / name, folder / name / "converted.gguf", sentence_transformers_dense_modules=True
            )
    about = {"reference": f"sentence-transformers {sentence_transformers.__version__}, float32", "query": QUERY}
    for name, content in {"expected.json": seeded, "released.json": released}.items():
        (folder / name).write_text(json.dumps(about | content) + "\n", encoding="utf-8")
