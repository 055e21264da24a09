//! The GGUF reader.

use super::source::refuse_impostor;
use super::{Array, Container, DType, Folder, Metadata, Source, Tensor, Value};
use crate::error::{Result, bail, ensure, error};
use crate::platform::BoxFuture;

const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: u64 = 1 << 20;
const MAX_ARRAY_ITEMS: u64 = 1 << 24;
const MAX_NESTING: u32 = 8;
const READ_AHEAD_BYTES: u64 = 1 << 20;

pub(super) mod tag {
    pub const U32: u32 = 4;
    pub const I32: u32 = 5;
    pub const F32: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const TEXT: u32 = 8;
    pub const ARRAY: u32 = 9;
    pub const I64: u32 = 11;
    pub const F64: u32 = 12;
}

/// Opens a GGUF file of `folder`, with its further shards if it is the first of several.
pub async fn open(folder: &dyn Folder, name: &str) -> Result<Container> {
    let mut container = open_one(folder, name).await?;
    let count = container.metadata.int("split.count")?.unwrap_or(1);
    if count > 1 {
        let Some((stem, extension)) = name.rsplit_once(&format!("-00001-of-{count:05}")) else {
            bail!(InvalidModel, "{name} is one of {count} shards; give the one named …-00001-of-{count:05}.gguf");
        };
        for shard in 2..=count {
            let name = format!("{stem}-{shard:05}-of-{count:05}{extension}");
            container.tensors.append(&mut open_one(folder, &name).await?.tensors);
        }
    }
    Ok(container)
}

async fn open_one(folder: &dyn Folder, name: &str) -> Result<Container> {
    let source = folder.open(name).await?.ok_or_else(|| error!(Io, "{name} was not found"))?;
    read(source).await.map_err(|cause| cause.about(name))
}

pub async fn read(source: Source) -> Result<Container> {
    refuse_impostor(&source).await?;
    let mut header = Header { source: &source, buffer: Vec::new(), buffer_offset: 0, position: 0 };
    ensure!(header.take(4).await? == b"GGUF", InvalidModel, "this is not a GGUF file");
    match header.u32().await? {
        2 | 3 => {}
        version if version.swap_bytes() <= 3 => bail!(Unsupported, "the file is big-endian"),
        version => bail!(Unsupported, "GGUF version {version} is not supported (2 and 3 are)"),
    }
    let (tensor_count, key_count) = (header.u64().await?, header.u64().await?);
    ensure!(
        tensor_count.max(key_count) <= MAX_ENTRIES,
        InvalidModel,
        "the header claims {tensor_count} tensors and {key_count} keys; the limit is {MAX_ENTRIES}"
    );
    let mut metadata = Metadata::default();
    for _ in 0..key_count {
        let (key, tag) = (header.text().await?, header.u32().await?);
        let value = header.value(tag, 0).await?;
        ensure!(!metadata.0.contains_key(&key), InvalidModel, "metadata {key} appears twice");
        metadata.set(key, value);
    }
    let mut entries = Vec::new();
    for _ in 0..tensor_count {
        entries.push(header.tensor_entry().await?);
    }
    let alignment = metadata.int("general.alignment")?.unwrap_or(32);
    ensure!(alignment.is_power_of_two(), InvalidModel, "general.alignment {alignment} is not a power of two");
    let data = header.position.next_multiple_of(alignment.into());
    let mut container = Container { metadata, ..Container::default() };
    for TensorEntry { name, shape, dtype, offset } in entries {
        let tensor = Tensor::new(dtype, &shape, source.clone(), data.saturating_add(offset))
            .map_err(|cause| cause.about(format_args!("tensor {name}")))?;
        ensure!(!container.tensors.contains_key(&name), InvalidModel, "tensor {name} appears twice");
        container.tensors.insert(name, tensor);
    }
    Ok(container)
}

struct TensorEntry {
    name: String,
    shape: Vec<u64>,
    dtype: DType,
    offset: u64,
}

/// A buffered cursor over the start of the file.
struct Header<'a> {
    source: &'a Source,
    buffer: Vec<u8>,
    buffer_offset: u64,
    position: u64,
}

impl Header<'_> {
    async fn take(&mut self, length: u64) -> Result<&[u8]> {
        let (start, end, size) = (self.position, self.position.saturating_add(length), self.source.size());
        ensure!(end <= size, InvalidModel, "the file is truncated: it ends in its header, after {size} bytes");
        ensure!(end <= MAX_HEADER_BYTES, InvalidModel, "the header is over the limit of {MAX_HEADER_BYTES} bytes");
        if end > self.buffer_offset + self.buffer.len() as u64 {
            self.buffer = self.source.read(start, length.max(READ_AHEAD_BYTES).min(size - start) as usize).await?;
            self.buffer_offset = start;
        }
        self.position = end;
        Ok(&self.buffer[(start - self.buffer_offset) as usize..][..length as usize])
    }

    async fn unsigned(&mut self, length: u64) -> Result<u64> {
        Ok(self.take(length).await?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    async fn u32(&mut self) -> Result<u32> {
        Ok(self.unsigned(4).await? as u32)
    }

    async fn u64(&mut self) -> Result<u64> {
        self.unsigned(8).await
    }

    async fn text(&mut self) -> Result<String> {
        let length = self.u64().await?;
        Ok(String::from_utf8_lossy(self.take(length).await?).into_owned())
    }

    async fn value(&mut self, tag: u32, depth: u32) -> Result<Value> {
        Ok(match tag {
            0 => Value::Int(self.unsigned(1).await?.into()),
            1 => Value::Int((self.unsigned(1).await? as i8).into()),
            2 => Value::Int(self.unsigned(2).await?.into()),
            3 => Value::Int((self.unsigned(2).await? as i16).into()),
            tag::U32 => Value::Int(self.u32().await?.into()),
            tag::I32 => Value::Int((self.u32().await? as i32).into()),
            10 => Value::Int(self.u64().await?.into()),
            tag::I64 => Value::Int((self.u64().await? as i64).into()),
            tag::F32 => Value::Float(f32::from_bits(self.u32().await?).into()),
            tag::F64 => Value::Float(f64::from_bits(self.u64().await?)),
            tag::BOOL => Value::Bool(self.unsigned(1).await? != 0),
            tag::TEXT => Value::Text(self.text().await?),
            tag::ARRAY => Value::Array(self.array(depth).await?),
            _ => bail!(InvalidModel, "the header has a value of unknown type {tag}"),
        })
    }

    fn array(&mut self, depth: u32) -> BoxFuture<'_, Result<Array>> {
        Box::pin(async move {
            ensure!(depth < MAX_NESTING, InvalidModel, "arrays are nested more than {MAX_NESTING} deep");
            let (tag, count) = (self.u32().await?, self.u64().await?);
            ensure!(count <= MAX_ARRAY_ITEMS, InvalidModel, "an array claims {count} items; the limit is 2^24");
            let mut array = match tag {
                tag::F32 | tag::F64 => Array::Floats(Vec::new()),
                tag::BOOL => Array::Bools(Vec::new()),
                tag::TEXT => Array::Texts(Vec::new()),
                tag::ARRAY => Array::Nested(Vec::new()),
                _ => Array::Ints(Vec::new()),
            };
            for _ in 0..count {
                match (&mut array, self.value(tag, depth + 1).await?) {
                    (Array::Ints(items), Value::Int(item)) => items.push(item as i64),
                    (Array::Floats(items), Value::Float(item)) => items.push(item),
                    (Array::Bools(items), Value::Bool(item)) => items.push(item),
                    (Array::Texts(items), Value::Text(item)) => items.push(item),
                    (Array::Nested(items), Value::Array(item)) => items.push(item),
                    _ => bail!(InvalidModel, "an array holds a value of another type"),
                }
            }
            Ok(array)
        })
    }

    async fn tensor_entry(&mut self) -> Result<TensorEntry> {
        let (name, rank) = (self.text().await?, self.u32().await?);
        ensure!(rank <= 4, InvalidModel, "tensor {name} claims {rank} dimensions; the limit is 4");
        let mut shape = Vec::new();
        for _ in 0..rank {
            shape.push(self.u64().await?);
        }
        let id = self.u32().await?;
        let dtype = DType::from_ggml(id).ok_or_else(|| {
            let found = DType::unsupported_name(id).map_or_else(|| id.to_string(), String::from);
            error!(Unsupported, "{name} has tensor type {found}; the supported ones are {:?}", DType::ALL)
        })?;
        Ok(TensorEntry { name, shape, dtype, offset: self.u64().await? })
    }
}
