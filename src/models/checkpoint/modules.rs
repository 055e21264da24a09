//! What a sentence-transformers checkpoint does around its model: prompts, pooling and `Dense` layers.

use super::Import;
use crate::error::{Result, bail, ensure, error};
use crate::format::safetensors::{self, Tensors};
use crate::format::{Folder, Metadata, read_json};
use crate::models::retrieval::keys;
use serde_json::Value as Json;

/// The modes that Weft has, by their older and newer names, in the order of GGUF's `pooling_type` from 1.
const MODES: [[&str; 2]; 3] =
    [["pooling_mode_mean_tokens", "mean"], ["pooling_mode_cls_token", "cls"], ["pooling_mode_lasttoken", "lasttoken"]];
const MAX_MODULES: usize = 16;

#[derive(Default)]
pub struct Modules {
    /// GGUF's `pooling_type`, if the checkpoint states one.
    pub pooling: Option<u32>,
    dense: Vec<Dense>,
    /// Under [`keys`].
    metadata: Metadata,
}

struct Dense {
    path: String,
    activation: Option<&'static str>,
}

impl Modules {
    /// Reads no weights. Modules that Weft lacks are refused.
    pub async fn read(folder: &dyn Folder) -> Result<Self> {
        let mut own = Self::default();
        let Some(listed) = read_json(folder, "modules.json").await? else {
            own.read_pooling(folder, "1_Pooling").await?;
            return Ok(own);
        };
        let listed = listed.as_array().map_or(&[][..], Vec::as_slice);
        ensure!(listed.len() <= MAX_MODULES, Unsupported, "modules.json lists over {MAX_MODULES} modules");
        let mut is_normalized = false;
        for module in listed {
            let Some(kind) = module["type"].as_str() else { continue };
            match kind.rsplit('.').next().unwrap_or(kind) {
                "Transformer" => {}
                "Normalize" => is_normalized = true,
                "Pooling" => own.read_pooling(folder, path_of(module, "1_Pooling")?).await?,
                "Dense" if !is_normalized => own.read_dense(folder, path_of(module, "")?).await?,
                "LogitScore" => own.read_answers(folder, path_of(module, "")?).await?,
                _ => bail!(Unsupported, "modules.json: the module {kind} is not supported there"),
            }
        }
        own.read_prompts(folder).await?;
        Ok(own)
    }

    /// Adds the `Dense` layers, and the settings.
    pub async fn import(self, folder: &dyn Folder, import: &mut Import<'_>) -> Result<()> {
        for (Dense { path, activation }, number) in self.dense.into_iter().zip(2..) {
            let file = format!("{path}/model.safetensors");
            let tensors: Tensors =
                safetensors::open_file(folder, &file).await?.ok_or_else(|| error!(Io, "{file} was not found"))?;
            ensure!(tensors.contains_key("linear.weight"), InvalidModel, "{file} has no linear.weight");
            for (name, tensor) in tensors {
                let Some(part) = name.strip_prefix("linear.") else {
                    bail!(Unsupported, "{file}: the tensor {name} is not supported");
                };
                import.put(format!("dense_{number}.{part}"), tensor)?;
            }
            if let Some(activation) = activation {
                import.set(&format!("dense_{number}_activation"), activation);
            }
        }
        import.out.metadata.0.extend(self.metadata.0);
        Ok(())
    }

    async fn read_pooling(&mut self, folder: &dyn Folder, path: &str) -> Result<()> {
        let name = format!("{path}/config.json");
        let Some(config) = read_json(folder, &name).await? else { return Ok(()) };
        let flags =
            config.as_object().into_iter().flatten().filter(|(key, on)| key.starts_with("pooling_mode") && *on == true);
        let listed = config["pooling_mode"].as_array().into_iter().flatten().chain([&config["pooling_mode"]]);
        let chosen = Vec::from_iter(flags.map(|(key, _)| key.as_str()).chain(listed.filter_map(|mode| mode.as_str())));
        match MODES.iter().position(|names| matches!(chosen[..], [only] if names.contains(&only))) {
            Some(at) => self.pooling = Some(at as u32 + 1),
            None => bail!(Unsupported, "{name}: the pooling {chosen:?} is not supported"),
        }
        if config["include_prompt"] == false {
            self.metadata.set(keys::POOLS_PROMPT, false);
        }
        Ok(())
    }

    async fn read_dense(&mut self, folder: &dyn Folder, path: &str) -> Result<()> {
        let config = config_of(folder, path).await?;
        let class = config["activation_function"].as_str().unwrap_or("Tanh");
        let activation = match class.rsplit('.').next().unwrap_or(class) {
            "Identity" => None,
            "Tanh" => Some("tanh"),
            "GELU" => Some("gelu"),
            "SiLU" => Some("silu"),
            "Sigmoid" => Some("sigmoid"),
            _ => bail!(Unsupported, "{path}/config.json: the activation {class} is not supported"),
        };
        let is_plain = |key: &str| config[key].is_null() || config[key] == "sentence_embedding";
        let is_plain =
            is_plain("module_input_name") && is_plain("module_output_name") && config["use_residual"] != true;
        ensure!(is_plain, Unsupported, "{path}/config.json: only a plain Dense layer on the embedding is supported");
        self.dense.push(Dense { path: path.into(), activation });
        Ok(())
    }

    /// The tokens whose logits a decoder scores with.
    async fn read_answers(&mut self, folder: &dyn Folder, path: &str) -> Result<()> {
        let config = config_of(folder, path).await?;
        let ids = ["true_token_id", "false_token_id"].into_iter().map_while(|key| config[key].as_i64());
        self.metadata.set(keys::ANSWER_TOKENS, Vec::from_iter(ids));
        Ok(())
    }

    async fn read_prompts(&mut self, folder: &dyn Folder) -> Result<()> {
        let config = read_json(folder, "config_sentence_transformers.json").await?.unwrap_or_default();
        for (name, prompt) in config["prompts"].as_object().into_iter().flatten() {
            self.metadata.set([keys::PROMPTS, name].concat(), prompt.as_str().unwrap_or_default());
        }
        if let Some(name) = config["default_prompt_name"].as_str() {
            self.metadata.set(keys::DEFAULT_PROMPT, name);
        }
        if read_json(folder, "sentence_bert_config.json").await?.is_some_and(|config| config["do_lower_case"] == true) {
            self.metadata.set(keys::LOWERCASES, true);
        }
        Ok(())
    }
}

fn path_of<'a>(module: &'a Json, default: &'a str) -> Result<&'a str> {
    let path = module["path"].as_str().unwrap_or(default);
    let is_inside = !path.contains(['/', '\\', ':']) && !path.trim_matches('.').is_empty();
    ensure!(
        is_inside,
        InvalidModel,
        "modules.json: the path {path:?} of {} is no folder of the checkpoint",
        module["type"]
    );
    Ok(path)
}

async fn config_of(folder: &dyn Folder, path: &str) -> Result<Json> {
    let name = format!("{path}/config.json");
    read_json(folder, &name)
        .await?
        .ok_or_else(|| error!(InvalidModel, "modules.json lists {path}, but there is no {name}"))
}
