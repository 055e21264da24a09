//! The wasm-bindgen shell that `www/` drives.

mod files;

use crate::engine::load::{Location, choose_gpu};
use crate::error::{Error, Result, error};
use crate::{Backend, Event, GenerateOptions, LoadOptions, Message, Model, Quantization};
use files::PageFolder;
use js_sys::{Function, Promise, Reflect};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface LoadRequest {
  /** Resolves to a file of the model's folder, or to null if there is none of that name. */
  open(name: string): Promise<Blob | null>;
  /** The GGUF file to open. Without it, the folder is a Hugging Face checkpoint. */
  gguf: string | undefined;
  backend: string;
  quant: string | undefined;
  onLoad(done: number, total: number): void;
  onNotice(text: string): void;
}
export interface ChatRequest {
  prompt: string;
  temperature: number;
  maxTokens: number;
  onText(text: string, tokens: number): void;
}
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "LoadRequest")]
    pub type LoadRequest;
    #[wasm_bindgen(method, getter)]
    fn open(this: &LoadRequest) -> Function;
    #[wasm_bindgen(method, getter)]
    fn gguf(this: &LoadRequest) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn backend(this: &LoadRequest) -> String;
    #[wasm_bindgen(method, getter)]
    fn quant(this: &LoadRequest) -> Option<String>;
    #[wasm_bindgen(method, catch, js_name = onLoad)]
    fn on_load(this: &LoadRequest, done: f64, total: f64) -> std::result::Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = onNotice)]
    fn on_notice(this: &LoadRequest, text: &str) -> std::result::Result<(), JsValue>;

    #[wasm_bindgen(typescript_type = "ChatRequest")]
    pub type ChatRequest;
    #[wasm_bindgen(method, getter)]
    fn prompt(this: &ChatRequest) -> String;
    #[wasm_bindgen(method, getter)]
    fn temperature(this: &ChatRequest) -> f32;
    #[wasm_bindgen(method, getter, js_name = maxTokens)]
    fn max_tokens(this: &ChatRequest) -> u32;
    #[wasm_bindgen(method, catch, js_name = onText)]
    fn on_text(this: &ChatRequest, text: &str, tokens: u32) -> std::result::Result<(), JsValue>;
}

impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        let thrown = js_sys::Error::new(&error.to_string());
        let _ = Reflect::set(&thrown, &"code".into(), &format!("{:?}", error.kind()).into());
        thrown.into()
    }
}

fn load_options(request: LoadRequest) -> Result<LoadOptions> {
    let backend = named(Backend::NAMES, &request.backend())?;
    let quantize = request.quant().map(|name| named(Quantization::NAMES, &name)).transpose()?;
    // A listener that throws must not break the load.
    let listener = move |event: Event| match event {
        Event::Load { done, total } => drop(request.on_load(done as f64, total as f64)),
        Event::Notice(text) => drop(request.on_notice(text)),
        Event::Download { .. } => {}
    };
    Ok(LoadOptions { backend, quantize, on_event: Some(Arc::new(listener)), ..LoadOptions::default() })
}

fn named<T: Copy>(choices: &[(&str, T)], name: &str) -> Result<T> {
    let choice = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(name));
    choice.map(|choice| choice.1).ok_or_else(|| error!(InvalidInput, "{name:?} is not a known option"))
}

/// A loaded model. It serves one call at a time.
#[wasm_bindgen]
pub struct Engine {
    /// Empty during a call.
    model: Rc<Cell<Option<Model>>>,
    device_name: String,
}

#[wasm_bindgen]
impl Engine {
    /// Chooses the device, then opens the model's files.
    pub async fn load(request: LoadRequest) -> Result<Engine> {
        console_error_panic_hook::set_once();
        let location = Location { folder: Box::new(PageFolder(request.open())), gguf: request.gguf() };
        let options = load_options(request)?;
        let gpu = choose_gpu(&options).await?;
        let model = location.open(&options).await?.load(gpu, &options).await?;
        Ok(Self { device_name: model.device_name(), model: Rc::new(Cell::new(Some(model))) })
    }

    /// The adapter that the model runs on, or `CPU`.
    #[wasm_bindgen(getter, js_name = deviceName)]
    pub fn device_name(&self) -> String {
        self.device_name.clone()
    }

    /// Streams the answer to one message.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn chat(&self, request: ChatRequest) -> Promise {
        self.with_model(async move |model| {
            let (temperature, max_tokens) = (request.temperature(), Some(request.max_tokens()));
            let options = GenerateOptions { temperature, max_tokens, ..GenerateOptions::default() };
            let mut generation = model.chat(&[Message::user(request.prompt())], &options)?;
            while let Some(text) = generation.next().await? {
                request.on_text(&text, generation.usage().completion_tokens)?;
            }
            Ok(JsValue::UNDEFINED)
        })
    }

    /// The logits after each token, row after row.
    #[wasm_bindgen(unchecked_return_type = "Promise<Float32Array>")]
    pub fn logits(&self, tokens: Vec<u32>) -> Promise {
        self.with_model(async move |model| {
            Ok(js_sys::Float32Array::from(&model.logits(&tokens).await?.concat()[..]).into())
        })
    }

    /// Adds tokens to the sequence, and gives the logits after the last.
    #[wasm_bindgen(unchecked_return_type = "Promise<Float32Array>")]
    pub fn append(&self, tokens: Vec<u32>) -> Promise {
        self.with_model(async move |model| Ok(js_sys::Float32Array::from(&model.append(&tokens).await?[..]).into()))
    }

    /// The sequence as bytes, which load into the same model on any backend.
    #[wasm_bindgen(js_name = saveState, unchecked_return_type = "Promise<Uint8Array>")]
    pub fn save_state(&self) -> Promise {
        self.with_model(async move |model| Ok(js_sys::Uint8Array::from(&model.save_state().await?[..]).into()))
    }

    /// Replaces the sequence with a saved one. If that is refused, the sequence is left as it was.
    #[wasm_bindgen(js_name = loadState, unchecked_return_type = "Promise<void>")]
    pub fn load_state(&self, saved: Vec<u8>) -> Promise {
        self.with_model(async move |model| Ok(model.load_state(&saved).await.map(|()| JsValue::UNDEFINED)?))
    }

    fn with_model(
        &self,
        call: impl AsyncFnOnce(&mut Model) -> std::result::Result<JsValue, JsValue> + 'static,
    ) -> Promise {
        let (slot, taken) = (self.model.clone(), self.model.take());
        future_to_promise(async move {
            let mut model = taken.ok_or_else(|| error!(InvalidInput, "the model is busy with another call"))?;
            let result = call(&mut model).await;
            slot.set(Some(model));
            result
        })
    }
}
