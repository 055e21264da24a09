//! What the names of GGUF files say.

use crate::error::{Result, bail, error};

pub fn is_gguf(name: &str) -> bool {
    name.to_lowercase().ends_with(".gguf")
}

/// The file whose name has `tag`. Without a tag: the best trade of size and quality, or `None` if there is no GGUF.
pub fn choose_gguf(files: &[String], tag: Option<&str>) -> Result<Option<String>> {
    let is_later_shard = |name: &str| name.contains("-of-0") && !name.contains("-00001-of-");
    let is_model = |name: &&String| is_gguf(name) && !name.to_lowercase().contains("mmproj") && !is_later_shard(name);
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
        (Some(_), []) => bail!(InvalidInput, "there is no GGUF file to pick from; --quant quantises a checkpoint"),
        (Some(tag), _) => tagged(tag),
        (None, [only]) => Some(only),
        (None, _) => ["Q4_K_M", "Q8_0", "Q4_0", "F16"].into_iter().find_map(tagged),
    };
    let none = || error!(InvalidInput, "no GGUF file matches; name one as owner/repo/file.gguf (found: {models:?})");
    chosen.map(|name| Some((*name).clone())).ok_or_else(none)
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
}
