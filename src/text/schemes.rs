//! The pre-tokenizers of byte-level BPE, by the names that GGUF files give them.

use super::keys;
use crate::error::{Error, Result, ensure, error};
use crate::format::Metadata;
use crate::platform::option_name;

pub struct Scheme {
    /// Values of `tokenizer.ggml.pre`, between spaces. Conversion writes the first.
    names: &'static str,
    /// As `tokenizer.json` spells them, but for [`SHORTHANDS`].
    patterns: &'static [&'static str],
    /// A piece that is a token is taken whole, whatever the merges say.
    pub ignores_merges: bool,
    pub adds_bos: bool,
    pub composes: bool,
}

const SHORTHANDS: [(&str, &str); 5] = [
    ("<contraction>", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"),
    ("<lead>", r"[^\r\n\p{L}\p{N}]?"),
    ("<upper>", r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}"),
    ("<lower>", r"\p{Ll}\p{Lm}\p{Lo}\p{M}"),
    ("<spaces>", r"\s*[\r\n]+|\s+(?!\S)|\s+"),
];

/// Other spellings of parts of those patterns, which match the same.
const SYNONYMS: [(&str, &str); 4] = [
    ("'(?i:[sdmt]|ll|ve|re)", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"),
    (r"\s*[\r\n]|\s+(?!\S)", r"\s*[\r\n]+|\s+(?!\S)"),
    (r"[^\r\n\p{L}\p{N}]?+\p{L}", r"[^\r\n\p{L}\p{N}]?\p{L}"),
    (r"[^\s\p{L}\p{N}]++[\r\n]*", r"[^\s\p{L}\p{N}]+[\r\n]*"),
];

pub const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
pub const DIGIT: &str = r"\p{N}";
pub const DIGITS: &str = r"\p{N}+";
pub const PUNCTUATION: &str = r"[\p{P}$+<=>^~|`]+";
const LLAMA3: &[&str] = &[r"<contraction>|<lead>\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|<spaces>"];
const QWEN2: &[&str] = &[r"<contraction>|<lead>\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|<spaces>"];
const GPT4O: &[&str] = &[concat!(
    "<lead>[<upper>]*[<lower>]+<contraction>?|<lead>[<upper>]+[<lower>]*<contraction>?",
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|<spaces>"
)];
const BLOOM_WORDS: &str = r" ?[^(\s|.,!?…。，、।۔،)]+";
const DEEPSEEK_IDEOGRAPHS: &str = "[\u{4e00}-\u{9fa5}\u{800}-\u{4e00}\u{ac00}-\u{d7ff}]+";
/// The letters that have a case.
const DEEPSEEK_WORDS: &str = concat!(
    "\\s?[A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿǄ-ʓʕ-ʯͰ-ͳͶͷͻ-ͽͿΆΈ-ΊΌΎ-ΡΣ-ϵϷ-ҁҊ-ԯԱ-ՖႠ-ჅᎠ-Ᏽᏸ-ᏽᲐ-ᲺᲽ-Ჿᴀ-ᴫᵫ-ᵷᵹ-ᶚḀ-ἕἘ-Ἕἠ-ὅ",
    "Ὀ-Ὅὐ-ὗὙὛὝὟ-\u{1f7d}ᾀ-ᾴᾶ-ᾼ\u{1fbe}ῂ-ῄῆ-ῌῐ-\u{1fd3}ῖ-\u{1fdb}ῠ-Ῥῲ-ῴῶ-ῼℂℇℊ-ℓℕℙ-ℝℤ\u{2126}ℨ\u{212a}-ℭ",
    "ℯ-ℴℹℼ-ℿⅅ-ⅉⅎↃↄⰀ-ⱻⱾ-ⳤⳫ-ⳮⳲⳳꙀ-ꙭꚀ-ꚛꜢ-ꝯꝱ-ꞇꞋ-ꞎꭰ-ꮿﬀ-ﬆﬓ-ﬗＡ-Ｚａ-ｚ𐐀-𐑏𐒰-𐓓𐓘-𐓻\u{10c80}-\u{10cb2}\u{10cc0}-\u{10cf2}",
    "𑢠-𑣟\u{1e900}-\u{1e943}]+",
);

const fn scheme(names: &'static str, patterns: &'static [&'static str]) -> Scheme {
    Scheme { names, patterns, ignores_merges: false, adds_bos: false, composes: false }
}

const SCHEMES: &[Scheme] = &[
    scheme(
        "gpt-2 phi-2 jais gigachat mellum exaone4 a.x-4.0 trillion granite-docling roberta-bpe jina-es jina-de \
         jina-v1-en jina-v2-es jina-v2-de jina-v2-code",
        &[GPT2_WORDS],
    ),
    Scheme { composes: true, ..scheme("olmo mpt modern-bert", &[GPT2_WORDS]) },
    scheme("smollm starcoder refact command-r codeshell exaone minerva-7b mellum2", &[DIGIT, GPT2_WORDS]),
    Scheme {
        ignores_merges: true,
        adds_bos: true,
        ..scheme("llama-bpe llama3 llama-v3 lfm2 falcon3 falcon-h1 midm-2.0 jina-v5-nano", LLAMA3)
    },
    scheme("smaug-bpe dbrx chatglm-bpe", LLAMA3),
    Scheme { ignores_merges: true, ..scheme("glm4 glm5", LLAMA3) },
    Scheme { composes: true, ..scheme("qwen2 deepseek-r1-qwen", QWEN2) },
    scheme("stablelm2 hunyuan solar-open grok-2 megrez kormo f2llmv2", QWEN2),
    Scheme {
        composes: true,
        ..scheme("qwen35", &[r"<contraction>|<lead>[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|<spaces>"])
    },
    scheme(
        "deepseek-v3 hunyuan-dense joyai-llm",
        &[
            r"\p{N}{1,3}",
            "[\u{4e00}-\u{9fa5}\u{3040}-\u{309f}\u{30a0}-\u{30ff}]+",
            concat!(
                r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"##,
                r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|<spaces>"
            ),
        ],
    ),
    scheme(
        "deepseek-llm",
        &[r"[\r\n]", DEEPSEEK_WORDS, "\\s?[!-/:-~！-／：-～‘-‟\u{3000}-。]+", r"\s+$", DEEPSEEK_IDEOGRAPHS, DIGITS],
    ),
    scheme("deepseek-coder", &[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_IDEOGRAPHS, DIGIT]),
    scheme("falcon", &[PUNCTUATION, GPT2_WORDS, "[0-9][0-9][0-9]"]),
    Scheme {
        ignores_merges: true,
        adds_bos: true,
        ..scheme(
            "tekken pixtral",
            &[r"<lead>[<upper>]*[<lower>]+|<lead>[<upper>]+[<lower>]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|<spaces>"],
        )
    },
    scheme("gpt-4o llama4 kanana2 minimax-m2", GPT4O),
    scheme(
        "kimi-k2",
        &[concat!(
            r"[\p{Han}]+|<lead>[<upper>&&[^\p{Han}]]*[<lower>&&[^\p{Han}]]+<contraction>?",
            r"|<lead>[<upper>&&[^\p{Han}]]+[<lower>&&[^\p{Han}]]*<contraction>?",
            r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|<spaces>"
        )],
    ),
    scheme("seed-coder", &[r"<contraction>|<lead>\p{L}+|\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+|<spaces>"]),
    scheme("bloom poro-chat gpt3-finnish", &[BLOOM_WORDS]),
    scheme("viking", &[BLOOM_WORDS, DIGIT]),
];

impl Scheme {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        SCHEMES.iter()
    }

    pub fn of(metadata: &Metadata) -> Result<&'static Self> {
        match metadata.text(keys::PRE)? {
            // What exporters wrote when they did not know.
            None | Some("" | "default") => Self::of_family(metadata)?
                .ok_or_else(|| unknown(&format!("the model does not name its pre-tokenizer in {}", keys::PRE))),
            Some(name) => {
                Self::named(name).ok_or_else(|| unknown(&format!("the pre-tokenizer {name:?} is not supported")))
            }
        }
    }

    /// For a family that has only one, or a vocabulary that is known by its tokens.
    fn of_family(metadata: &Metadata) -> Result<Option<&'static Self>> {
        let tokens = metadata.texts(keys::TOKENS)?.unwrap_or_default();
        let has = |spelling: &str| tokens.iter().any(|token| token == spelling);
        let ends_at = |id: usize| tokens.get(id).is_some_and(|token| token == "<|endoftext|>");
        Ok(Self::named(match metadata.text(keys::FAMILY)? {
            Some("lfm2") => "lfm2",
            Some("gptoss") => "gpt-4o",
            Some("mistral3") => "tekken",
            Some("glm4moelite") => "glm4",
            _ if has("<|start_header_id|>") && has("<|eot_id|>") => "llama-bpe",
            _ if ends_at(151_643) => "qwen2",
            _ if ends_at(248_044) => "qwen35",
            _ => return Ok(None),
        }))
    }

    fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|scheme| scheme.names.split(' ').any(|known| known == name))
    }

    pub fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    pub fn patterns(&self) -> impl Iterator<Item = String> {
        let expand = |pattern: String, (short, long): &(&str, &str)| pattern.replace(short, long);
        self.patterns.iter().map(move |&pattern| SHORTHANDS.iter().fold(pattern.into(), expand))
    }
}

/// A pattern of a `tokenizer.json`, as the schemes spell it.
pub fn usual_spelling(pattern: &str) -> String {
    let escaped = pattern.replace('\r', r"\r").replace('\n', r"\n");
    let pattern = SYNONYMS.iter().fold(escaped, |pattern, (other, usual)| pattern.replace(other, usual));
    // The branch before it has left only a single space.
    if pattern.ends_with(r"\s+(?!\S)|\s") { pattern + "+" } else { pattern }
}

fn choices() -> String {
    Vec::from_iter(Scheme::all().map(Scheme::name)).join(", ")
}

/// A guess would give wrong tokens without a sign, so the caller must choose.
pub fn unknown(problem: &str) -> Error {
    let ways = option_name("--pre-tokenizer NAME (LoadOptions::pre_tokenizer in Rust)", "the option preTokenizer");
    error!(Unsupported, "{problem}. If it splits text as one of these does, say so with {ways}: {}", choices())
}

pub fn check_pre_tokenizer(name: &str) -> Result<()> {
    ensure!(Scheme::named(name).is_some(), InvalidInput, "there is no pre-tokenizer {name:?}; there are {}", choices());
    Ok(())
}

/// Replaces what the file says.
pub fn override_pre_tokenizer(metadata: &mut Metadata, name: &str) -> Result<()> {
    check_pre_tokenizer(name)?;
    let is_byte_level = metadata.text(keys::MODEL)? == Some("gpt2");
    ensure!(
        is_byte_level,
        InvalidInput,
        "a pre-tokenizer can be chosen only for byte-level BPE, which this model lacks"
    );
    metadata.set(keys::PRE, name);
    Ok(())
}
