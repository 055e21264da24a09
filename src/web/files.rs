//! The package's files as byte sources. They are read a piece at a time, so a model is never whole in the wasm heap.

use crate::engine::load::Location;
use crate::error::{Error, Result, ensure, error};
use crate::format::{ByteSource, Folder, Source};
use crate::platform::BoxFuture;
use js_sys::{Function, Promise, Reflect, Uint8Array};
use std::sync::Arc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface ByteSource {
  size: number;
  /** The caller takes over the result's buffer. */
  read(offset: number, length: number): Promise<Uint8Array>;
}
export interface Folder {
  /** The GGUF file to open. Without it, the folder is a Hugging Face checkpoint. */
  gguf: string | undefined;
  /** Resolves to null if there is no file of that name. */
  open(name: string): Promise<ByteSource | null>;
}
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Folder")]
    pub type JsFolder;
    #[wasm_bindgen(method, getter)]
    fn gguf(this: &JsFolder) -> Option<String>;
    #[wasm_bindgen(method, js_name = open)]
    fn open_file(this: &JsFolder, name: &str) -> Promise;

    type JsSource;
    #[wasm_bindgen(method, getter, js_name = size)]
    fn length(this: &JsSource) -> f64;
    #[wasm_bindgen(method, js_name = read)]
    fn read_range(this: &JsSource, offset: f64, length: usize) -> Promise;
}

pub fn location(folder: JsFolder) -> Location {
    Location { gguf: folder.gguf(), folder: Box::new(folder) }
}

fn thrown(cause: JsValue) -> Error {
    let message = Reflect::get(&cause, &"message".into()).ok().and_then(|message| message.as_string());
    error!(Io, "{}", message.as_deref().unwrap_or("a file could not be read"))
}

impl Folder for JsFolder {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move {
            let file = JsFuture::from(self.open_file(name)).await.map_err(thrown)?;
            Ok(file.is_object().then(|| Arc::new(file.unchecked_into::<JsSource>()) as Source))
        })
    }
}

impl ByteSource for JsSource {
    fn size(&self) -> u64 {
        self.length() as u64
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async move {
            let piece = JsFuture::from(self.read_range(offset as f64, length)).await.map_err(thrown)?;
            let piece: Uint8Array = piece.unchecked_into();
            let (bytes, buffer) = (piece.to_vec(), piece.buffer());
            // Frees the piece now. The garbage collector would let dozens pile up first.
            if let Some(transfer) = Reflect::get(&buffer, &"transfer".into()).ok().filter(JsValue::is_function) {
                let _ = transfer.unchecked_into::<Function>().call1(&buffer, &0.into());
            }
            ensure!(bytes.len() == length, Io, "the file ended early");
            Ok(bytes)
        })
    }
}
