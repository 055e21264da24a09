//! The safetensors reader.

use super::mxfp4::{self, Bytes};
use super::source::refuse_failed_download;
use super::{DType, Folder, Source, Tensor, parse_json, read_json};
use crate::error::{Result, bail, ensure, error};
use serde_json::Value as Json;
use std::collections::{BTreeMap, BTreeSet};

const MAX_HEADER_BYTES: u64 = 100 << 20;
const SINGLE_FILE: &str = "model.safetensors";
const INDEX_FILE: &str = "model.safetensors.index.json";

/// A tensor that cannot be read is an error only for whoever wants it: checkpoints also hold masks and counters.
pub type Tensors = BTreeMap<String, Result<Tensor>>;

/// What a header says of a tensor.
struct Entry {
    json: Json,
    source: Source,
    /// Where the file's data starts.
    data: u64,
}

type Entries = BTreeMap<String, Entry>;

/// The tensors of one file, if it is there.
pub async fn open_file(folder: &dyn Folder, name: &str) -> Result<Option<Tensors>> {
    let Some(source) = folder.open(name).await? else { return Ok(None) };
    Ok(Some(tensors_of(read(source).await.map_err(|cause| cause.about(name))?)))
}

/// The tensors of a checkpoint, in one file or several.
pub async fn open(folder: &dyn Folder) -> Result<Tensors> {
    if let Some(tensors) = open_file(folder, SINGLE_FILE).await? {
        return Ok(tensors);
    }
    let Some(index) = read_json(folder, INDEX_FILE).await? else {
        bail!(InvalidModel, "the checkpoint has neither {SINGLE_FILE} nor {INDEX_FILE}");
    };
    let map = index["weight_map"].as_object().ok_or_else(|| error!(InvalidModel, "{INDEX_FILE} has no weight_map"))?;
    let mut tensors = Entries::new();
    for name in map.values().filter_map(Json::as_str).collect::<BTreeSet<_>>() {
        ensure!(!name.contains(['/', '\\', ':']), InvalidModel, "{INDEX_FILE} names {name}, outside its folder");
        let source = folder.open(name).await?.ok_or_else(|| error!(Io, "{name} was not found"))?;
        let shard = read(source).await.map_err(|cause| cause.about(name))?;
        // Where two shards hold a tensor, the index says which counts.
        tensors.extend(shard.into_iter().filter(|(key, _)| map.get(key).is_none_or(|file| file == name)));
    }
    if let Some((key, file)) = map.iter().find(|(key, _)| !tensors.contains_key(*key)) {
        bail!(InvalidModel, "{INDEX_FILE} puts the tensor {key} in {file}, which does not have it");
    }
    Ok(tensors_of(tensors))
}

async fn read(source: Source) -> Result<Entries> {
    refuse_failed_download(&source).await?;
    let truncated = || error!(InvalidModel, "the file is truncated: it ends in its header");
    let rest = source.size().checked_sub(8).ok_or_else(truncated)?;
    let length: u64 = bytemuck::pod_read_unaligned(&source.read(0, 8).await?);
    ensure!(
        length <= MAX_HEADER_BYTES,
        InvalidModel,
        "this is not a safetensors file, or its header is over the limit of {MAX_HEADER_BYTES} bytes"
    );
    if length > rest {
        return Err(truncated());
    }
    let Json::Object(header) = parse_json(&source.read(8, length as usize).await?, "the header")? else {
        bail!(InvalidModel, "the header is not a JSON object");
    };
    let entries = header.into_iter().filter(|(name, _)| name != "__metadata__");
    Ok(entries.map(|(name, json)| (name, Entry { json, source: source.clone(), data: 8 + length })).collect())
}

/// `NAME_blocks` and `NAME_scales` together are the MXFP4 tensor `NAME`. They may be in different files.
fn tensors_of(mut entries: Entries) -> Tensors {
    let mut tensors = Tensors::new();
    while let Some((name, entry)) = entries.pop_first() {
        let stem = name.strip_suffix("_blocks").filter(|_| entry.json["dtype"] == "U8");
        match stem.and_then(|stem| Some((stem, entries.remove(&format!("{stem}_scales"))?))) {
            Some((stem, scales)) => {
                let both = entry.bytes(1).and_then(|codes| mxfp4::tensor(codes, scales.bytes(1)?));
                tensors.insert(stem.into(), both)
            }
            None => tensors.insert(name, entry.tensor()),
        };
    }
    tensors
}

impl Entry {
    fn tensor(&self) -> Result<Tensor> {
        let dtype = match self.json["dtype"].as_str() {
            Some("F32") => DType::F32,
            Some("F16") => DType::F16,
            Some("BF16") => DType::BF16,
            _ => bail!(Unsupported, "its type {} is not supported (F32, F16 and BF16 are)", self.json["dtype"]),
        };
        let Bytes { shape, source, offset } = self.bytes(dtype.block_bytes() as u64)?;
        Tensor::new(dtype, &shape, source, offset)
    }

    /// For values of so many bytes.
    fn bytes(&self, each: u64) -> Result<Bytes> {
        let numbers = |key: &str| self.json[key].as_array()?.iter().map(Json::as_u64).collect::<Option<Vec<_>>>();
        let offsets = numbers("data_offsets");
        let (Some(mut shape), Some(&[start, end])) = (numbers("shape"), offsets.as_deref()) else {
            bail!(InvalidModel, "it has no valid shape and data_offsets");
        };
        shape.reverse();
        let (size, last) = (self.source.size(), self.data.saturating_add(end));
        ensure!(last <= size, InvalidModel, "the file is truncated: it has {size} bytes, and the data ends at {last}");
        let length = shape.iter().fold(each, |length, &size| length.saturating_mul(size));
        ensure!(end.checked_sub(start) == Some(length), InvalidModel, "its data_offsets do not match its shape");
        Ok(Bytes { shape, source: self.source.clone(), offset: self.data + start })
    }
}
