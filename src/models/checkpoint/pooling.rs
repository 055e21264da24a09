//! How a sentence-transformers checkpoint makes one vector of a text's rows.

use crate::error::{Result, bail, ensure};
use crate::format::{Folder, read_json};

/// Where a decoder's checkpoint keeps its `pooling_type`. Under the family's name, it would change the fingerprint by
/// which saved state knows the model.
pub const DECODER_POOLING: &str = "weft.pooling_type";

/// The modes that Weft has, by their older and newer names, in the order of GGUF's `pooling_type` from 1.
const MODES: [[&str; 2]; 3] =
    [["pooling_mode_mean_tokens", "mean"], ["pooling_mode_cls_token", "cls"], ["pooling_mode_lasttoken", "lasttoken"]];

/// GGUF's `pooling_type`, if the checkpoint states one. Modules that would change the vector are refused.
pub async fn read(folder: &dyn Folder) -> Result<Option<u32>> {
    let modules = read_json(folder, "modules.json").await?.unwrap_or_default();
    let mut place = "1_Pooling";
    for module in modules.as_array().into_iter().flatten() {
        let Some(kind) = module["type"].as_str() else { continue };
        let is_known = ["Transformer", "Pooling", "Normalize"].contains(&kind.rsplit('.').next().unwrap_or(kind));
        ensure!(is_known, Unsupported, "modules.json: the module {kind} is not supported");
        if let Some(path) = module["path"].as_str().filter(|_| kind.ends_with("Pooling")) {
            let is_inside = !path.contains(['/', '\\', ':']) && !path.trim_matches('.').is_empty();
            ensure!(
                is_inside,
                InvalidModel,
                "modules.json: the pooling's path {path:?} is no folder of the checkpoint"
            );
            place = path;
        }
    }
    let name = format!("{place}/config.json");
    let Some(config) = read_json(folder, &name).await? else { return Ok(None) };
    let flags =
        config.as_object().into_iter().flatten().filter(|(key, on)| key.starts_with("pooling_mode") && *on == true);
    let listed = config["pooling_mode"].as_array().into_iter().flatten().chain([&config["pooling_mode"]]);
    let chosen = Vec::from_iter(flags.map(|(key, _)| key.as_str()).chain(listed.filter_map(|mode| mode.as_str())));
    match MODES.iter().position(|names| matches!(chosen[..], [only] if names.contains(&only))) {
        Some(at) => Ok(Some(at as u32 + 1)),
        None => bail!(Unsupported, "{name}: the pooling {chosen:?} is not supported"),
    }
}
