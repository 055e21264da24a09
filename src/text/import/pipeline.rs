//! The stages of a `tokenizer.json`. One that would change the ids, and that Weft lacks, is refused by name.

use super::items;
use crate::error::{Error, Result, bail, ensure, error};
use crate::format::Metadata;
use crate::text::keys;
use crate::text::schemes::{self, Scheme};
use crate::text::sentencepiece::SPACE;
use crate::text::wordpiece::MAX_WORD_CHARACTERS;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

#[derive(Clone, Copy, PartialEq)]
pub enum Algorithm {
    ByteLevel,
    SentencePiece,
    Unigram,
    WordPiece,
}

/// A stage is absent, one step, or a sequence of them.
fn steps<'a>(stage: &'a Json, list: &str) -> &'a [Json] {
    if stage.is_null() || stage["type"] == "Sequence" { items(&stage[list]) } else { std::slice::from_ref(stage) }
}

fn unsupported(what: &str, value: &Json) -> Error {
    error!(Unsupported, "tokenizer.json: the {what} {:.400} is not supported", value.to_string())
}

pub fn describe(file: &Json, pre_tokenizer: Option<&str>, metadata: &mut Metadata) -> Result<Algorithm> {
    let model = &file["model"];
    ensure!(model.is_object(), InvalidModel, "tokenizer.json has no model");
    let normalizers = steps(&file["normalizer"], "normalizers");
    let splitters = steps(&file["pre_tokenizer"], "pretokenizers");
    // The oldest files do not give the model's type.
    let untyped = [("merges", "BPE"), ("max_input_chars_per_word", "WordPiece"), ("unk_id", "Unigram")];
    match model["type"].as_str().or(untyped.iter().find(|kind| model.get(kind.0).is_some()).map(|kind| kind.1)) {
        Some("WordPiece") => return wordpiece(model, normalizers, splitters, metadata).map(|()| Algorithm::WordPiece),
        Some("Unigram") => return unigram(model, normalizers, splitters, metadata).map(|()| Algorithm::Unigram),
        Some("BPE") => {}
        other => {
            let name = other.unwrap_or("of no type");
            bail!(Unsupported, "tokenizer.json: the model {name} is not supported (BPE, Unigram and WordPiece are)")
        }
    }
    for option in ["continuing_subword_prefix", "end_of_word_suffix", "dropout"] {
        let value = &model[option];
        if !(value.is_null() || value == "" || value.as_f64() == Some(0.0)) {
            return Err(unsupported(option, value));
        }
    }
    let spells_spaces =
        normalizers.iter().chain(splitters).any(|step| step["content"] == SPACE || step["type"] == "Metaspace");
    match spells_spaces {
        true => sentencepiece(model, normalizers, splitters, metadata).map(|()| Algorithm::SentencePiece),
        false => byte_level(file, normalizers, splitters, pre_tokenizer, metadata).map(|()| Algorithm::ByteLevel),
    }
}

fn byte_level(
    file: &Json,
    normalizers: &[Json],
    splitters: &[Json],
    chosen: Option<&str>,
    metadata: &mut Metadata,
) -> Result<()> {
    if let Some(step) = normalizers.iter().find(|step| step["type"] != "NFC") {
        return Err(unsupported("normalizer", step));
    }
    let composes = !normalizers.is_empty();
    let ignores_merges = file["model"]["ignore_merges"] == true;
    let is_byte_level = splitters.iter().chain([&file["decoder"]]).any(|step| step["type"] == "ByteLevel");
    ensure!(
        is_byte_level,
        Unsupported,
        "tokenizer.json: BPE is supported only with a ByteLevel or Metaspace pre-tokenizer"
    );
    let patterns = patterns(splitters);
    // Of the names that split alike, the one that tells llama.cpp the most.
    let found = Scheme::all()
        .filter(|scheme| patterns == Some(scheme.patterns().collect()))
        .min_by_key(|scheme| (scheme.ignores_merges != ignores_merges, scheme.composes != composes));
    let Some(name) = chosen.or(found.map(Scheme::name)) else {
        return Err(schemes::unknown(&unsupported("pre-tokenizer", &file["pre_tokenizer"]).to_string()));
    };
    metadata.set(keys::PRE, name);
    metadata.set(keys::COMPOSES, composes);
    metadata.set(keys::IGNORES_MERGES, ignores_merges);
    Ok(())
}

/// The patterns whose matches these steps isolate, if that is all they do.
fn patterns(splitters: &[Json]) -> Option<Vec<String>> {
    let mut patterns = Vec::new();
    for step in splitters {
        let pattern = match (step["type"].as_str()?, step["behavior"].as_str()) {
            ("ByteLevel", _) if step["add_prefix_space"] == true => return None,
            ("ByteLevel", _) if step["use_regex"] == false => continue,
            ("ByteLevel", _) => schemes::GPT2_WORDS,
            ("Digits", _) if step["individual_digits"] == true => schemes::DIGIT,
            ("Digits", _) => schemes::DIGITS,
            ("Punctuation", Some("Contiguous")) => schemes::PUNCTUATION,
            ("Split", Some("Isolated")) => step["pattern"]["Regex"].as_str()?,
            // Keeping only the matches is the same, where there is nothing else.
            ("Split", Some("Removed")) if step["invert"] == true && splitters.len() == 2 => {
                step["pattern"]["Regex"].as_str().filter(|pattern| pattern.ends_with(r"|\s+"))?
            }
            _ => return None,
        };
        patterns.push(schemes::usual_spelling(pattern));
    }
    Some(patterns)
}

fn sentencepiece(model: &Json, normalizers: &[Json], splitters: &[Json], metadata: &mut Metadata) -> Result<()> {
    if model["ignore_merges"] == true {
        return Err(unsupported("ignore_merges of a SentencePiece model", &model["ignore_merges"]));
    }
    let mut prepends = false;
    let mut replaces = false;
    for step in normalizers {
        match step["type"].as_str() {
            Some("Prepend") if step["prepend"] == SPACE && !prepends => prepends = true,
            Some("Replace") if step["pattern"]["String"] == " " && step["content"] == SPACE => replaces = true,
            _ => return Err(unsupported("normalizer", step)),
        }
    }
    metadata.set(keys::PRE, "default");
    metadata.set(keys::ADDS_SPACE, prepends);
    for step in splitters {
        match step["type"].as_str() {
            // Gemma splits at spaces when none are left.
            Some("Split") if replaces && step["pattern"]["String"] == " " && step["invert"] != true => {}
            Some("Metaspace") if step["replacement"] == SPACE && !prepends => {
                let named = step["prepend_scheme"].as_str().unwrap_or("always");
                let scheme = if step["add_prefix_space"] == false { "never" } else { named };
                metadata.set(keys::PREPEND_SCHEME, scheme);
                metadata.set(keys::ADDS_SPACE, scheme != "never");
                metadata.set(keys::SPLITS_AT_SPACES, step["split"] != false);
            }
            _ => return Err(unsupported("pre-tokenizer", step)),
        }
    }
    Ok(())
}

fn unigram(model: &Json, normalizers: &[Json], splitters: &[Json], metadata: &mut Metadata) -> Result<()> {
    if model["byte_fallback"] == true {
        return Err(unsupported("byte_fallback of a Unigram model", &model["byte_fallback"]));
    }
    let mut squeezes = false;
    let mut trims = false;
    for (at, step) in normalizers.iter().enumerate() {
        match step["type"].as_str() {
            Some("Precompiled") if at == 0 => {
                let bytes = BASE64_STANDARD.decode(step["precompiled_charsmap"].as_str().unwrap_or_default());
                let bytes =
                    bytes.map_err(|_| error!(InvalidModel, "tokenizer.json: precompiled_charsmap is no base64"))?;
                metadata.set(keys::CHARSMAP, Vec::from_iter(bytes.into_iter().map(i64::from)));
            }
            Some("Replace")
                if step["pattern"]["Regex"] == " {2,}" && (step["content"] == " " || step["content"] == SPACE) =>
            {
                squeezes = true;
            }
            Some("Strip") if step["strip_right"] == true => trims = true,
            _ => return Err(unsupported("normalizer", step)),
        }
    }
    let (metaspace, splits_first) = match splitters {
        [only] => (only, false),
        [first, second] if first["type"] == "WhitespaceSplit" => (second, true),
        _ => (&Json::Null, false),
    };
    let adds_space = metaspace["add_prefix_space"] != false && metaspace["prepend_scheme"] != "never";
    let is_usual = metaspace["type"] == "Metaspace" && metaspace["replacement"] == SPACE && metaspace["split"] != false;
    if !is_usual || (splits_first && !adds_space) || (trims && !squeezes && !splits_first) {
        return Err(unsupported("pre-tokenizer", &splitters.into()));
    }
    metadata.set(keys::PRE, "default");
    metadata.set(keys::ADDS_SPACE, adds_space);
    metadata.set(keys::SQUEEZES_SPACES, squeezes || splits_first);
    metadata.set(keys::KEEPS_LAST_SPACE, !trims && !splits_first);
    Ok(())
}

fn wordpiece(model: &Json, normalizers: &[Json], splitters: &[Json], metadata: &mut Metadata) -> Result<()> {
    let is_bert = |step: &Json| {
        step["type"] == "BertNormalizer" && step["clean_text"] != false && step["handle_chinese_chars"] != false
    };
    let normalizer = match normalizers {
        [only] if is_bert(only) => only,
        _ => return Err(unsupported("normalizer", &normalizers.into())),
    };
    if !matches!(splitters, [only] if only["type"] == "BertPreTokenizer") {
        return Err(unsupported("pre-tokenizer", &splitters.into()));
    }
    for (option, wanted) in
        [("continuing_subword_prefix", Json::from("##")), ("max_input_chars_per_word", MAX_WORD_CHARACTERS.into())]
    {
        if model[option] != wanted {
            return Err(unsupported(option, &model[option]));
        }
    }
    let lowercases = normalizer["lowercase"] != false;
    metadata.set(keys::PRE, "default");
    metadata.set(keys::LOWERCASES, lowercases);
    metadata.set(keys::STRIPS_ACCENTS, normalizer["strip_accents"].as_bool().unwrap_or(lowercases));
    Ok(())
}

/// The tokens that a post-processor puts before and after one text.
pub fn frame(processor: &Json) -> Result<[Option<&str>; 2]> {
    for step in steps(processor, "processors") {
        if let (Some(opening), Some(closing)) = (step["cls"][0].as_str(), step["sep"][0].as_str()) {
            return Ok([Some(opening), Some(closing)]);
        }
        let parts = items(&step["single"]);
        if let Some(text) = parts.iter().position(|part| part["Sequence"].is_object()) {
            if text > 1 || parts.len() > text + 2 {
                return Err(unsupported("post-processor", &step["single"]));
            }
            return Ok([parts.first(), parts.last()].map(|part| part?["SpecialToken"]["id"].as_str()));
        }
    }
    Ok([None; 2])
}

/// How a post-processor joins two texts. The tokenizer knows RoBERTa's and BERT's own ways without being told.
pub fn describe_pair(processor: &Json, metadata: &mut Metadata) {
    for step in steps(processor, "processors") {
        let parts = items(&step["pair"]);
        let place = |id: &str| parts.iter().position(|part| part["Sequence"]["id"] == id);
        if let (Some(first), Some(second)) = (place("A"), place("B")) {
            metadata.set(keys::PAIR_SEPARATORS, second.saturating_sub(first + 1) as u32);
            metadata.set(keys::PAIR_HAS_SEGMENTS, parts[second]["Sequence"]["type_id"] == 1);
        }
    }
}
