//! The GGUF metadata that describes a tokenizer. Keys under `tokenizer.weft` hold what llama.cpp has no key for.

pub const FAMILY: &str = "general.architecture";
pub const MODEL: &str = "tokenizer.ggml.model";
pub const PRE: &str = "tokenizer.ggml.pre";
pub const TOKENS: &str = "tokenizer.ggml.tokens";
pub const TYPES: &str = "tokenizer.ggml.token_type";
pub const SCORES: &str = "tokenizer.ggml.scores";
pub const MERGES: &str = "tokenizer.ggml.merges";
pub const ADDS_BOS: &str = "tokenizer.ggml.add_bos_token";
pub const ADDS_EOS: &str = "tokenizer.ggml.add_eos_token";
pub const ADDS_SPACE: &str = "tokenizer.ggml.add_space_prefix";
pub const PREPEND_SCHEME: &str = "tokenizer.ggml.metaspace.prepend_scheme";
pub const SQUEEZES_SPACES: &str = "tokenizer.ggml.remove_extra_whitespaces";
pub const CHARSMAP: &str = "tokenizer.ggml.precompiled_charsmap";
pub const COMPOSES: &str = "tokenizer.ggml.normalizer.nfc";
pub const LOWERCASES: &str = "tokenizer.ggml.normalizer.lowercase";
pub const STRIPS_ACCENTS: &str = "tokenizer.ggml.normalizer.strip_accents";
pub const END_TOKENS: &str = "tokenizer.ggml.eos_token_ids";
pub const TEMPLATE: &str = "tokenizer.chat_template";
pub const IGNORES_MERGES: &str = "tokenizer.weft.ignore_merges";
pub const SPLITS_AT_SPACES: &str = "tokenizer.weft.metaspace.split";
pub const KEEPS_LAST_SPACE: &str = "tokenizer.weft.keep_trailing_space";
/// How many separators stand between the texts of a pair.
pub const PAIR_SEPARATORS: &str = "tokenizer.weft.pair.separator_count";
/// Whether the second text of a pair is of the second segment.
pub const PAIR_HAS_SEGMENTS: &str = "tokenizer.weft.pair.has_segments";

/// Special tokens: the name in transformers, then in GGUF, which misspells one.
pub const NAMED_TOKENS: [(&str, &str); 6] =
    [("bos", "bos"), ("eos", "eos"), ("unk", "unknown"), ("sep", "seperator"), ("pad", "padding"), ("mask", "mask")];

/// The options of added tokens, as `tokenizer.json` names them.
pub const ADDED_OPTIONS: [&str; 4] = ["lstrip", "rstrip", "single_word", "normalized"];

pub fn token_id(name: &str) -> String {
    format!("tokenizer.ggml.{name}_token_id")
}

/// Lists the tokens that have one of [`ADDED_OPTIONS`].
pub fn tokens_with(option: &str) -> String {
    format!("tokenizer.weft.{option}_token_ids")
}

/// The values of [`TYPES`].
pub mod token_type {
    pub const NORMAL: i64 = 1;
    pub const UNKNOWN: i64 = 2;
    pub const CONTROL: i64 = 3;
    pub const USER_DEFINED: i64 = 4;
    pub const UNUSED: i64 = 5;
    pub const BYTE: i64 = 6;
}
