//! A model's files, and what their headers say.

use super::preview::Preview;
use super::{LoadOptions, Pooling, SamplingSettings};
use crate::error::{Error, ErrorKind, Result, bail, ensure};
use crate::format::{Container, Folder, choose_projector, gguf, read_json};
use crate::graph::Output;
use crate::models::lora::{AdapterFiles, Peft};
use crate::models::{self, checkpoint, ollama, retrieval};
use crate::platform::load_deferred_code;
use crate::text::import::TextFiles;
use crate::text::{ChatTemplate, Tokenizer, check_pre_tokenizer, override_pre_tokenizer};
use serde_json::Value as Json;

/// Where a model's files are.
pub struct Location {
    pub folder: Box<dyn Folder>,
    /// The GGUF file in the folder. Without one, the folder is a Hugging Face checkpoint.
    pub gguf: Option<String>,
}

/// A model whose headers have been read, and whose weights have not.
pub struct Opened {
    pub container: Container,
    /// Why a checkpoint's tokenizer is not in the metadata.
    pub tokenizer_error: Option<Error>,
}

impl Location {
    /// A model that has to be downloaded is checked first, as far as its headers and small files tell.
    pub async fn open(&self, options: &LoadOptions) -> Result<Opened> {
        self.open_checked(options, |opened| if self.folder.has_downloads() { opened.check(options) } else { Ok(()) })
            .await
    }

    /// `check` sees the headers before the weights are downloaded. A refused model leaves nothing in the cache.
    pub async fn open_checked(&self, options: &LoadOptions, check: impl Fn(&Opened) -> Result<()>) -> Result<Opened> {
        options.pre_tokenizer.as_deref().map(check_pre_tokenizer).transpose()?;
        options.chat_template.as_deref().map(ChatTemplate::new).transpose()?;
        let preview = Preview::new(self.folder.as_ref());
        let previewed = self.read_headers(&preview, options).await.and_then(|opened| check(&opened).map(|()| opened));
        let mut opened = previewed.inspect_err(|cause| {
            if matches!(cause.kind(), ErrorKind::Unsupported | ErrorKind::InvalidModel) {
                self.folder.discard();
            }
        })?;
        if preview.lacks_weights() {
            opened = self.read_headers(self.folder.as_ref(), options).await?;
        }
        self.folder.mark_complete().map(|()| opened)
    }

    async fn read_headers(&self, folder: &dyn Folder, options: &LoadOptions) -> Result<Opened> {
        if let Some(name) = &self.gguf {
            ensure!(
                options.quantize.is_none(),
                InvalidInput,
                "only a Hugging Face checkpoint can be quantised, not a GGUF"
            );
            let container = gguf::open(folder, name).await?;
            load_code_for(container.metadata.text("general.architecture")?).await?;
            return Opened { container, tokenizer_error: None }.with_overrides(options);
        }
        let config = checkpoint::read_config(folder).await?;
        load_code_for(config["model_type"].as_str()).await?;
        checkpoint::check_config(&config)?;
        let mut opened = read_text_files(folder, &config, options).await?;
        if folder.has_downloads() {
            opened.check_text(options)?;
        }
        let weights = checkpoint::open(folder, &config, options.quantize.map(|wanted| wanted.dtype())).await?;
        opened.container.metadata.0.extend(weights.metadata.0);
        opened.container.tensors = weights.tensors;
        Ok(opened)
    }

    /// The tensors of a GGUF file that is not a model.
    pub async fn open_gguf(&self) -> Result<Container> {
        let Some(name) = &self.gguf else { bail!(InvalidInput, "this is a folder or a checkpoint, not a GGUF file") };
        let container = gguf::open(self.folder.as_ref(), name).await?;
        self.folder.mark_complete().map(|()| container)
    }

    /// A LoRA adapter: a GGUF file, or a folder that PEFT has saved.
    pub async fn open_adapter(&self) -> Result<AdapterFiles> {
        if self.gguf.is_some() {
            return self.open_gguf().await.map(AdapterFiles::Gguf);
        }
        let adapter = Peft::open(self.folder.as_ref()).await?;
        self.folder.mark_complete().map(|()| AdapterFiles::Peft(adapter))
    }

    /// The vision projector that belongs to the model here.
    pub async fn open_projector(&self, options: &LoadOptions) -> Result<Container> {
        let folder = self.folder.as_ref();
        let Some(model) = &self.gguf else {
            return checkpoint::open_projector(folder, options.quantize.map(|wanted| wanted.dtype())).await;
        };
        let Some(name) = choose_projector(&folder.names().await?, model)? else {
            let own = gguf::open(folder, model).await?;
            if ollama::has_projector(&own) {
                return Ok(own);
            }
            bail!(
                Unsupported,
                "images need the model's vision projector, and no mmproj file is beside {model}; name one"
            );
        };
        let container = gguf::open(folder, &name).await?;
        folder.mark_complete().map(|()| container)
    }

    /// The tokenizer's metadata and the chat template, whatever the architecture and without any weights.
    pub async fn open_text(&self, options: &LoadOptions) -> Result<Opened> {
        if self.gguf.is_some() {
            return self.open_checked(&LoadOptions { quantize: None, ..options.clone() }, |_| Ok(())).await;
        }
        let folder = self.folder.as_ref();
        let config = checkpoint::language_config(read_json(folder, "config.json").await?.unwrap_or_default());
        read_text_files(folder, &config, options).await
    }
}

async fn load_code_for(family: Option<&str>) -> Result<()> {
    if models::transcribes(family) { load_deferred_code().await } else { Ok(()) }
}

/// All of a checkpoint but its weights.
async fn read_text_files(folder: &dyn Folder, config: &Json, options: &LoadOptions) -> Result<Opened> {
    let text = TextFiles::read(folder).await?.with_pre_tokenizer(options.pre_tokenizer.clone());
    let mut container = Container::default();
    SamplingSettings::of_checkpoint(&text.generation).describe(&mut container.metadata);
    let tokenizer_error = text.describe(config, &mut container.metadata).err();
    Opened { container, tokenizer_error }.with_overrides(options)
}

impl Opened {
    fn with_overrides(mut self, options: &LoadOptions) -> Result<Self> {
        if let (Some(name), None) = (&options.pre_tokenizer, &self.tokenizer_error) {
            override_pre_tokenizer(&mut self.container.metadata, name)?;
        }
        if let Some(source) = &options.chat_template {
            ChatTemplate::replace(&mut self.container.metadata, source);
        }
        Ok(self)
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        self.tokenizer_error.clone().map_or_else(|| Tokenizer::new(&self.container.metadata), Err)
    }

    /// For [`Model::embed`](crate::Model::embed).
    pub fn pooling(&self, wanted: Option<Pooling>, is_encoder: bool) -> Result<Pooling> {
        let metadata = &self.container.metadata;
        let key = format!("{}.pooling_type", metadata.text("general.architecture")?.unwrap_or_default());
        let pooling =
            match (wanted, metadata.int(&key)?.or(metadata.int(retrieval::keys::DECODER_POOLING)?).unwrap_or(0)) {
                (Some(wanted), _) => wanted,
                (None, 0) if is_encoder => Pooling::Mean,
                (None, 0) => Pooling::Last,
                (None, stated @ 1..=3) => Pooling::NAMES[stated as usize - 1].1,
                (None, other) => bail!(Unsupported, "{key} = {other} is not supported: a reranker gives no embeddings"),
            };
        // A decoder's rows go through its Dense layers before they are added up.
        let has_activation = metadata.0.keys().any(|key| key.contains(".dense_") && key.ends_with("_activation"));
        ensure!(
            is_encoder || pooling != Pooling::Mean || !has_activation,
            Unsupported,
            "a Dense layer with an activation after the mean of a decoder's rows is not supported"
        );
        Ok(pooling)
    }

    /// Refuses a model that would not load, or that would fail on its first text.
    pub fn check(&self, options: &LoadOptions) -> Result<()> {
        // The load gives the notices.
        let (architecture, _) = self.architecture(&LoadOptions { on_event: None, ..options.clone() })?;
        if architecture.graph.is_encoder() && !architecture.graph.has_output(Output::Scores) {
            self.pooling(options.pooling, true)?;
        }
        self.check_text(options)
    }

    /// A model with no tokenizer at all is meant for token ids.
    fn check_text(&self, options: &LoadOptions) -> Result<()> {
        match self.tokenizer() {
            Err(cause) if cause.kind() == ErrorKind::Unsupported && !options.needs_no_text => Err(cause),
            _ => Ok(()),
        }
    }
}
