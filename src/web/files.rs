//! The package's files as byte sources. They are read a piece at a time, so a model is never whole in the wasm heap.

use super::{cancellable, settled};
use crate::engine::load::Location;
use crate::error::{Result, ensure};
use crate::format::{ByteSource, Folder, Source, gguf};
use crate::platform::BoxFuture;
use js_sys::{Array, Function, Promise, Reflect, Uint8Array};
use std::sync::Arc;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface ByteSource {
  size: number;
  /** Each read is a request to a server. */
  isStreamed?: boolean;
  /** Only its headers are to be read, since it has not been downloaded. */
  isPreview?: boolean;
  /** The caller takes over the result's buffer. */
  read(offset: number, length: number): Promise<Uint8Array>;
}
export interface Folder {
  /** The GGUF file to open. Without it, the folder is a Hugging Face checkpoint. */
  gguf: string | undefined;
  /** Resolves to null if there is no file of that name. With `mayPreview`, a large one may stay on its server. */
  open(name: string, mayPreview?: boolean): Promise<ByteSource | null>;
  /** Its files come from a server, and not from a cache. */
  hasDownloads?: boolean;
  /** The files among which a projector is looked for. */
  names: () => Promise<string[]>;
  /** Whether a file opened so far is streamed. */
  isStreamed?: boolean;
}
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Folder")]
    #[derive(Clone)]
    pub type JsFolder;
    #[wasm_bindgen(method, getter)]
    fn gguf(this: &JsFolder) -> Option<String>;
    #[wasm_bindgen(method, js_name = open)]
    fn open_file(this: &JsFolder, name: &str, may_preview: bool) -> Promise;
    #[wasm_bindgen(method, getter, js_name = hasDownloads)]
    fn is_remote(this: &JsFolder) -> Option<bool>;
    #[wasm_bindgen(method, js_name = names)]
    fn list(this: &JsFolder) -> Promise;
    #[wasm_bindgen(method, getter, js_name = isStreamed)]
    pub fn is_streamed(this: &JsFolder) -> Option<bool>;

    type JsSource;
    #[wasm_bindgen(method, getter, js_name = size)]
    fn length(this: &JsSource) -> f64;
    #[wasm_bindgen(method, getter, js_name = isPreview)]
    fn is_on_server(this: &JsSource) -> Option<bool>;
    #[wasm_bindgen(method, js_name = read)]
    fn read_range(this: &JsSource, offset: f64, length: usize) -> Promise;
}

pub fn location(folder: JsFolder) -> Location {
    Location { gguf: folder.gguf(), folder: Box::new(folder) }
}

/// Says that every file is here and sound, and so worth keeping whatever fails later.
pub async fn keep(opened: &Function) {
    if let Ok(noted) = opened.call0(&JsValue::NULL) {
        let _ = settled(Promise::resolve(&noted)).await;
    }
}

/// A projector or an adapter, downloaded and kept.
pub async fn fetched(folder: JsFolder, opened: &Function) -> Result<Location> {
    let location = location(folder);
    if let Some(name) = &location.gguf {
        gguf::open(location.folder.as_ref(), name).await?;
        keep(opened).await;
    }
    Ok(location)
}

/// Rejects unless the folder's GGUF file is whole, and its headers parse.
#[wasm_bindgen(js_name = checkGguf, unchecked_return_type = "Promise<null>")]
pub fn check_gguf(folder: JsFolder, cancel: Promise) -> Promise {
    cancellable(cancel, async move { location(folder).open_gguf().await.map(|_| JsValue::NULL) })
}

async fn source(opening: Promise) -> Result<Option<Source>> {
    let file = settled(opening).await?;
    Ok(file.is_object().then(|| Arc::new(file.unchecked_into::<JsSource>()) as Source))
}

impl Folder for JsFolder {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(source(self.open_file(name, false)))
    }

    fn peek<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(source(self.open_file(name, true)))
    }

    fn has_downloads(&self) -> bool {
        self.is_remote() == Some(true)
    }

    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move {
            let names: Array = settled(self.list()).await?.unchecked_into();
            Ok(names.iter().filter_map(|name| name.as_string()).collect())
        })
    }
}

impl ByteSource for JsSource {
    fn size(&self) -> u64 {
        self.length() as u64
    }

    fn is_preview(&self) -> bool {
        self.is_on_server() == Some(true)
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async move {
            let piece = settled(self.read_range(offset as f64, length)).await?;
            let piece: Uint8Array = piece.unchecked_into();
            let bytes = piece.to_vec();
            let buffer = piece.buffer();
            // Frees the piece now. The garbage collector would let dozens pile up first.
            if let Some(transfer) = Reflect::get(&buffer, &"transfer".into()).ok().filter(JsValue::is_function) {
                let _ = transfer.unchecked_into::<Function>().call1(&buffer, &0.into());
            }
            ensure!(bytes.len() == length, Io, "the file ended early");
            Ok(bytes)
        })
    }
}
