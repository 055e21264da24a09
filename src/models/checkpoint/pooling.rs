//! How a sentence-transformers checkpoint makes one vector of a text's rows.

use crate::error::{Result, bail};
use crate::format::{Folder, read_json};

/// The modes that Weft has, by their older and newer names, in the order of GGUF's `pooling_type` from 1.
const MODES: [[&str; 2]; 3] =
    [["pooling_mode_mean_tokens", "mean"], ["pooling_mode_cls_token", "cls"], ["pooling_mode_lasttoken", "lasttoken"]];

/// GGUF's `pooling_type`. A plain checkpoint gets the mean, as in sentence-transformers.
pub async fn read(folder: &dyn Folder) -> Result<u32> {
    let modules = read_json(folder, "modules.json").await?.unwrap_or_default();
    for kind in modules.as_array().into_iter().flatten().filter_map(|module| module["type"].as_str()) {
        if !["Transformer", "Pooling", "Normalize"].iter().any(|known| kind.ends_with(known)) {
            bail!(Unsupported, "modules.json: the module {kind} is not supported");
        }
    }
    let Some(config) = read_json(folder, "1_Pooling/config.json").await? else { return Ok(1) };
    let flags =
        config.as_object().into_iter().flatten().filter(|(key, on)| key.starts_with("pooling_mode") && *on == true);
    let chosen: Vec<_> = flags.map(|(key, _)| key.as_str()).chain(config["pooling_mode"].as_str()).collect();
    match MODES.iter().position(|names| matches!(chosen[..], [only] if names.contains(&only))) {
        Some(at) => Ok(at as u32 + 1),
        None => bail!(Unsupported, "1_Pooling/config.json: the pooling {chosen:?} is not supported"),
    }
}
