//! Choosing where to run, and what can be done there before a model is loaded.

use super::engine::Engine;
use super::files::{JsFolder, keep, location};
use super::{cancellable, diagnostics, parse, settled, tell};
use crate::check::tune::tune;
use crate::engine::load::device::{DeviceRecords, choose_gpu_through};
use crate::engine::load::kernels::{prepare_early, works_ahead};
use crate::engine::load::recovery::{Recovery, Reopen};
use crate::error::{Result, error};
use crate::gpu::adapter::Search;
use crate::gpu::{Gpu, tuning};
use crate::models::towers;
use crate::platform::{BoxFuture, MemoryText, StoredText, load_deferred_code};
use crate::text::ChatTemplate;
use crate::{
    AttentionPath, Autotune, Backend, Event, KvType, LoadOptions, Pooling, Precision, Quantization, Sampling,
    Speculation, Tables,
};
use futures_util::future::OptionFuture;
use js_sys::{Function, Promise};
use serde_json::{Value as Json, json};
use std::sync::Arc;
use wasm_bindgen::convert::TryFromJsValue;
use wasm_bindgen::prelude::*;

/// The most that the CPU backend can address.
const WASM_MEMORY: u64 = 4 << 30;

/// A GPU device, or the CPU. Freeing it destroys the device.
#[wasm_bindgen]
pub struct Device {
    gpu: Option<Arc<Gpu>>,
    options: LoadOptions,
}

impl Drop for Device {
    fn drop(&mut self) {
        if let Some(gpu) = &self.gpu {
            gpu.device.destroy();
        }
    }
}

#[wasm_bindgen]
pub struct LentGpu(Arc<Gpu>);

impl Reopen for Function {
    fn open(&self) -> BoxFuture<'_, Result<Arc<Gpu>>> {
        Box::pin(async move {
            let opening = Promise::resolve(&self.call0(&JsValue::NULL).unwrap_or_default());
            let lent = settled(opening).await.map_err(|cause| error!(Device, "{cause}"))?;
            LentGpu::try_from_js_value(lent).map(|lent| lent.0).map_err(|_| error!(Device, "there is no other GPU"))
        })
    }
}

/// The package has read it, and stores it when it is told of a new one.
struct PackageText {
    name: &'static str,
    is_kept: bool,
    text: MemoryText,
    listener: Function,
}

impl StoredText for PackageText {
    fn read(&self) -> String {
        self.text.read()
    }

    fn write(&self, text: &str) {
        self.text.write(text);
        tell(&self.listener, &json!({ "record": { "name": self.name, "text": text } }));
    }

    fn is_kept(&self) -> bool {
        self.is_kept
    }
}

fn records(settings: &Json, listener: Function) -> DeviceRecords {
    let text = |name: &str| settings[name].as_str().unwrap_or_default().to_owned();
    let stored = |name: &'static str| {
        let is_kept = settings["keepsRecords"] == true;
        let record = PackageText { name, is_kept, text: MemoryText::default(), listener: listener.clone() };
        record.text.write(&text(name));
        Arc::new(record)
    };
    DeviceRecords { tunings: stored("tunings"), checks: stored("checks"), adapter_name: text("adapterName") }
}

fn named<T: Copy>(choices: &[(&str, T)], name: &Json) -> Option<T> {
    choices.iter().find(|choice| *name == choice.0).map(|choice| choice.1)
}

/// The package has checked the settings.
fn load_options(settings: &Json, listener: Function) -> LoadOptions {
    let listener = move |event: Event| match event {
        Event::Load { done, total } => {
            tell(&listener, &json!({ "progress": { "phase": "load", "loaded": done, "total": total } }));
        }
        Event::Notice(text) => tell(&listener, &json!({ "notice": text })),
        Event::Download { .. } => {}
    };
    LoadOptions {
        backend: named(Backend::NAMES, &settings["backend"]).unwrap_or_default(),
        adapter: settings["adapter"].as_str().map(String::from),
        baseline: settings["baseline"] == true,
        device: None,
        context: settings["ctx"].as_u64().map(|context| context as u32),
        kv: named(KvType::NAMES, &settings["kv"]).unwrap_or_default(),
        attention: named(AttentionPath::NAMES, &settings["attention"]).unwrap_or_default(),
        speculation: named(Speculation::NAMES, &settings["speculation"]).unwrap_or_default(),
        precision: named(Precision::NAMES, &settings["precision"]),
        autotune: named(Autotune::NAMES, &settings["autotune"]).unwrap_or_default(),
        concurrency: settings["concurrency"].as_u64().map(|count| count.min(u32::MAX.into()) as u32),
        state_memory: settings["stateMemory"].as_u64().map(|mebibytes| mebibytes << 20),
        quantize: named(Quantization::NAMES, &settings["quant"]),
        pre_tokenizer: settings["preTokenizer"].as_str().map(String::from),
        chat_template: settings["chatTemplate"].as_str().map(String::from),
        sampling: named(Sampling::NAMES, &settings["sampling"]).unwrap_or_default(),
        mmproj: None,
        image_pixels: settings["imagePixels"].as_u64().map(|pixels| pixels as u32),
        tables: named(Tables::NAMES, &settings["tables"]).unwrap_or_default(),
        device_memory: settings["deviceMemory"].as_f64().map(|bytes| bytes as u64),
        pooling: named(Pooling::NAMES, &settings["pooling"]),
        on_event: Some(Arc::new(listener)),
        needs_no_text: false,
        is_offline: false,
        on_headers: None,
    }
}

#[wasm_bindgen]
impl Device {
    /// `missing` says why there is no WebGPU. Otherwise `navigator.gpu` is read before this returns, and not later.
    #[wasm_bindgen(unchecked_return_type = "Promise<Device>")]
    pub fn open(settings: &str, missing: Option<String>, listener: Function, cancel: Promise) -> Result<Promise> {
        let settings = parse(settings)?;
        let records = records(&settings, listener.clone());
        let mut options = load_options(&settings, listener);
        let search = match missing {
            Some(cause) => Err(error!(NoAdapter, "{cause}")),
            None => Ok(Search::new(settings["powerPreference"] == "low-power")),
        };
        Ok(cancellable(cancel, async move {
            let gpu = choose_gpu_through(|| search, records, &options).await?;
            if gpu.is_none() {
                options.device_memory = options.device_memory.map(|bytes| bytes.min(WASM_MEMORY));
            }
            Ok(Self { gpu, options }.into())
        }))
    }

    /// Whether models run on a GPU.
    #[wasm_bindgen(getter, js_name = isGpu)]
    pub fn is_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// Whether `prepare` is worth its while.
    #[wasm_bindgen(getter, js_name = worksAhead)]
    pub fn works_ahead(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| works_ahead(gpu, self.options.autotune))
    }

    /// Gets a model's kernels ready from its headers alone.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn prepare(&self, folder: JsFolder, cancel: Promise) -> Promise {
        let preparing = self.gpu.clone().map(|gpu| prepare_early(gpu, location(folder), self.options.clone()));
        cancellable(cancel, async move { OptionFuture::from(preparing).await.transpose().map(|_| JsValue::UNDEFINED) })
    }

    /// Whether submissions are cut to about a frame.
    #[wasm_bindgen(js_name = setPacesFrames)]
    pub fn set_paces_frames(&self, is_on: bool) {
        self.gpu.iter().for_each(|gpu| gpu.set_paces_frames(is_on));
    }

    /// What a `reopen` function resolves to. The device stays this object's.
    pub fn lend(&self) -> Option<LentGpu> {
        self.gpu.clone().map(LentGpu)
    }

    /// Reads a model's files and loads it. With `reopen`, the model outlives the loss of this device.
    #[wasm_bindgen(unchecked_return_type = "Promise<Engine>")]
    pub fn load(&self, folder: JsFolder, opened: Function, reopen: Option<Function>, cancel: Promise) -> Promise {
        let mut gpu = self.gpu.clone();
        let mut recovery = reopen.map(|reopen| Recovery { reopen: Arc::new(reopen), losses: 0 });
        let mut options = self.options.clone();
        cancellable(cancel, async move {
            let home = location(folder.clone());
            let files = home.open(&options).await?;
            keep(&opened).await;
            // A table left on a server would cost a request for every token.
            if options.tables == Tables::Auto && folder.is_streamed() == Some(true) {
                options.tables = Tables::Memory;
            }
            let mut model = loop {
                let loaded = files.load(gpu.clone(), &options).await;
                match (gpu.as_ref().and_then(|gpu| gpu.fault().cloned()), &mut recovery) {
                    (Some(fault), Some(recovery)) => gpu = Some(recovery.next_device(fault, &options).await?),
                    _ => break loaded?,
                }
            };
            model.runner.recovery = recovery;
            model.set_files(home);
            Ok(Engine::new(model, files.container.metadata.text("general.architecture")?).into())
        })
    }

    /// What a model needs, from its headers alone.
    #[wasm_bindgen(unchecked_return_type = "Promise<string>")]
    pub fn inspect(&self, folder: JsFolder, cancel: Promise) -> Promise {
        let capabilities = self.gpu.as_ref().map(|gpu| gpu.capabilities);
        let options = self.options.clone();
        cancellable(cancel, async move {
            let opened = location(folder).open(&options).await?;
            let memory = opened.memory(capabilities, &options)?;
            let metadata = &opened.container.metadata;
            let report = json!({
                "architecture": metadata.text("general.architecture")?,
                "context": memory.context,
                "chats": opened.tokenizer().and(ChatTemplate::of_model(metadata)).is_ok(),
                "takesPictures": towers::takes_pictures(metadata),
                "memory": {
                    "weights": memory.layout.weight_bytes(),
                    "cache": memory.layout.cache_bytes(),
                    "state": memory.layout.slot_bytes(),
                    "activations": memory.activations,
                    "total": memory.total(),
                },
            });
            Ok(report.to_string().into())
        })
    }

    /// Runs the op table's cases that match `only`, and tells `listener` of each.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn check(&self, only: String, listener: Function, cancel: Promise) -> Promise {
        let gpu = self.gpu.clone();
        cancellable(cancel, async move {
            load_deferred_code().await?;
            diagnostics::check(gpu, &only, &listener).await.map(|()| JsValue::UNDEFINED)
        })
    }

    /// A tuning run. It gives what it tried, and the text to store in place of `stored`.
    #[wasm_bindgen(unchecked_return_type = "Promise<string>")]
    pub fn tune(&self, stored: String, cancel: Promise) -> Promise {
        let gpu = self.gpu.clone();
        cancellable(cancel, async move {
            let gpu = gpu.ok_or_else(|| error!(NoAdapter, "there is no GPU to tune"))?;
            let (best, trials) = tune(&gpu).await?;
            Ok(json!({ "trials": trials, "text": best.write(&stored, &tuning::key(&gpu.device)) }).to_string().into())
        })
    }

    /// A benchmark on random weights.
    #[wasm_bindgen(unchecked_return_type = "Promise<string>")]
    pub fn benchmark(&self, whole: Option<String>, cancel: Promise) -> Promise {
        let gpu = self.gpu.clone();
        let options = self.options.clone();
        cancellable(cancel, async move {
            load_deferred_code().await?;
            Ok(diagnostics::benchmark(gpu, options, whole.as_deref()).await?.to_string().into())
        })
    }
}
