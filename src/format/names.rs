//! What the names of GGUF files say.

use crate::error::{Result, bail, error};
use crate::platform::option_name;

pub fn is_gguf(name: &str) -> bool {
    name.to_lowercase().ends_with(".gguf")
}

/// Whether it is a vision encoder's file.
pub fn is_projector(name: &str) -> bool {
    is_gguf(name) && name.to_lowercase().contains("mmproj")
}

/// Whether it is a draft model or an importance matrix, which repositories keep beside the model.
fn is_helper(name: &str) -> bool {
    let words = words(name);
    let is_draft = ["mtp", "eagle", "eagle3", "dflash", "draft"].contains(&words[0].as_str());
    // A model that was quantised with an importance matrix may say so in its name, beside its type.
    let is_matrix = words.iter().any(|word| word == "imatrix") && !words.iter().any(|word| is_type(word));
    is_draft || is_matrix || words[0] == "imatrix"
}

/// The file whose name has `tag`. Without a tag: the best trade of size and quality, or `None` if there is no GGUF.
pub fn choose_gguf(files: &[String], tag: Option<&str>) -> Result<Option<String>> {
    let is_later_shard = |name: &str| name.contains("-of-0") && !name.contains("-00001-of-");
    let is_model = |name: &&String| is_gguf(name) && !is_projector(name) && !is_helper(name) && !is_later_shard(name);
    let models: Vec<_> = files.iter().filter(is_model).collect();
    let tagged = |tag: &str| {
        let words = |name: &str| format!("-{}-", name.to_lowercase().replace(['.', '/'], "-"));
        let has_tag = |name: &&&String| {
            words(name).contains(&words(tag)) || words(name).contains(&words(tag).replacen('-', "_", 1))
        };
        models.iter().filter(has_tag).min_by_key(|name| name.len())
    };
    let chosen = match (tag, &models[..]) {
        (None, []) => return Ok(None),
        (Some(_), []) => {
            let option = option_name("--quant", "the option quant");
            bail!(InvalidInput, "there is no GGUF file to pick from; {option} quantises a checkpoint")
        }
        (Some(tag), _) => tagged(tag),
        (None, [only]) => Some(only),
        (None, _) => ["Q4_K_M", "Q8_0", "Q4_0", "F16"].into_iter().find_map(tagged),
    };
    let none = || error!(InvalidInput, "no GGUF file matches; name one as owner/repo/file.gguf (found: {models:?})");
    chosen.map(|name| Some((*name).clone())).ok_or_else(none)
}

/// The words of a file's own name, in lower case.
fn words(path: &str) -> Vec<String> {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    name.split(|c: char| !c.is_alphanumeric()).map(String::from).collect()
}

fn is_type(word: &str) -> bool {
    let bits = |prefix| word.strip_prefix(prefix).is_some_and(|rest: &str| rest.parse::<u8>().is_ok());
    ["q", "iq", "tq", "f", "bf", "fp", "mxfp", "nvfp"].into_iter().any(bits)
}

/// What names the model: the words before the weight type or the shard's number, run together.
fn stem(path: &str) -> String {
    let named = words(path).into_iter().take_while(|word| !is_type(word) && word != "00001");
    named.filter(|word| !["mmproj", "model", "ggml", "gguf", "ud"].contains(&word.as_str())).collect()
}

/// The projector among `names` for the GGUF file `model`, in the most useful type, or `None` if there is none.
pub fn choose_projector(names: &[String], model: &str) -> Result<Option<String>> {
    let own = stem(model);
    let models =
        Vec::from_iter(names.iter().filter(|name| is_gguf(name) && !is_projector(name)).map(|name| stem(name)));
    let folder = |path: &str| path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
    // Lower is nearer. One that is named for another model here is not this model's.
    let distance = |name: &str| match stem(name) {
        named if named == own => Some(0),
        named if named.is_empty() => Some(2),
        named if own.starts_with(&named) => Some(1),
        named if models.contains(&named) => None,
        _ => Some(3),
    };
    let rank = |name: &str| Some((distance(name)?, folder(name) != folder(model)));
    let mut found = Vec::from_iter(names.iter().filter(|name| is_projector(name)));
    let nearest = found.iter().filter_map(|name| rank(name)).min();
    found.retain(|name| nearest.is_some() && rank(name) == nearest);
    if found.iter().any(|name| stem(name) != stem(found[0])) {
        bail!(
            InvalidInput,
            "several mmproj files may be {model}'s; name one with the mmproj option (found: {found:?})"
        );
    }
    let by_type = |name: &&String| {
        let place =
            ["f16", "bf16", "q8", "f32"].iter().position(|wanted| words(name).iter().any(|word| word == wanted));
        (place.unwrap_or(usize::MAX), (*name).clone())
    };
    Ok(found.into_iter().min_by_key(by_type).cloned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_picks_its_own_file_and_no_look_alike() {
        let files = ["m-BF16.gguf", "mmproj-F16.gguf", "m.f16.gguf", "m-Q4_K_M.gguf", "m_Q6_K.gguf", "m-Q6_K_L.gguf"];
        let mut files = files.map(String::from).to_vec();
        files.extend([2, 1].map(|shard| format!("Q8_0/m-Q8_0-0000{shard}-of-00002.gguf")));
        let choose = |tag| choose_gguf(&files, tag).map(Option::unwrap);
        assert_eq!(choose(None).unwrap(), "m-Q4_K_M.gguf");
        assert_eq!(choose(Some("F16")).unwrap(), "m.f16.gguf");
        assert_eq!(choose(Some("q6_k")).unwrap(), "m_Q6_K.gguf");
        assert_eq!(choose(Some("Q8_0")).unwrap(), "Q8_0/m-Q8_0-00001-of-00002.gguf");
        assert!(choose(Some("Q4_K")).unwrap_err().to_string().contains("m-Q4_K_M.gguf"));
    }

    #[test]
    fn drafts_and_importance_matrices_are_not_the_model() {
        let choose = |files: &str| choose_gguf(&Vec::from_iter(files.split(' ').map(String::from)), None).unwrap();
        let helpers = "mtp-m-Q4_K_M.gguf MTP/eagle3-Q4_K_M.gguf imatrix_unsloth.gguf m-7B.imatrix.gguf";
        for model in ["my-model-Q8_0.gguf", "my-model-MTP-Q2_K.gguf", "my-model-Q4_K_M-imatrix.gguf"] {
            assert_eq!(choose(&format!("{helpers} {model}")).unwrap(), model);
        }
        assert_eq!(choose(helpers), None);
    }

    #[test]
    fn a_model_finds_its_own_projector() {
        let choose = |model: &str, others: &str| {
            choose_projector(&Vec::from_iter(others.split(' ').chain([model]).map(String::from)), model)
        };
        for (model, others, wanted) in [
            ("m-UD-Q4_K_XL.gguf", "mmproj-F32.gguf mmproj-BF16.gguf mmproj-F16.gguf", Some("mmproj-F16.gguf")),
            ("Q8_0/m-Q8_0-00001-of-00002.gguf", "mmproj-f32.gguf mmproj-Q8_0.gguf", Some("mmproj-Q8_0.gguf")),
            ("V-2B.Q4_0.gguf", "mmproj-F16.gguf mmproj-V-4B-F16.gguf v2b.mmproj-f32.gguf", Some("v2b.mmproj-f32.gguf")),
            ("V-2B-tuned-Q4_0.gguf", "mmproj-V-4B.gguf mmproj-V-2B.gguf", Some("mmproj-V-2B.gguf")),
            ("b/m.gguf", "a/mmproj-F16.gguf b/mmproj-F32.gguf", Some("b/mmproj-F32.gguf")),
            ("renamed.gguf", "mmproj-V-2B-F16.gguf", Some("mmproj-V-2B-F16.gguf")),
            ("text-Q4_0.gguf", "V-2B-Q4_0.gguf mmproj-V-2B-F16.gguf", None),
            ("m.gguf", "mmproj.txt", None),
        ] {
            assert_eq!(choose(model, others).unwrap().as_deref(), wanted, "{model}");
        }
        let ambiguous = choose("renamed.gguf", "mmproj-V-2B-F16.gguf mmproj-V-4B-F16.gguf").unwrap_err();
        assert!(ambiguous.to_string().contains("name one"));
    }
}
