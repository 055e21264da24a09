//! A page's files as byte sources. Blobs are read a piece at a time, so a model is never whole in the wasm heap.

use crate::error::{Error, Result, ensure, error};
use crate::format::{ByteSource, Folder, Source};
use crate::platform::BoxFuture;
use js_sys::{Function, Promise, Uint8Array};
use std::sync::Arc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Blob;

/// Wraps `(name) => Promise<Blob | null>`.
pub struct PageFolder(pub Function);

fn thrown(cause: JsValue) -> Error {
    let message = cause.dyn_ref::<js_sys::Error>().map(|error| String::from(error.message()));
    error!(Io, "{}", message.unwrap_or_else(|| format!("{cause:?}")))
}

impl Folder for PageFolder {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move {
            let opening = self.0.call1(&JsValue::NULL, &name.into()).map_err(thrown)?;
            let file = JsFuture::from(Promise::resolve(&opening)).await.map_err(thrown)?;
            Ok(file.dyn_into::<Blob>().ok().map(|blob| Arc::new(blob) as Source))
        })
    }
}

impl ByteSource for Blob {
    fn size(&self) -> u64 {
        Blob::size(self) as u64
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async move {
            let piece = self.slice_with_f64_and_f64(offset as f64, offset as f64 + length as f64).map_err(thrown)?;
            let bytes = Uint8Array::new(&JsFuture::from(piece.array_buffer()).await.map_err(thrown)?).to_vec();
            ensure!(bytes.len() == length, Io, "the file ended early");
            Ok(bytes)
        })
    }
}
