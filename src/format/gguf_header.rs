//! The header of a GGUF file: its values and tensor entries, within stated limits.

use super::{Array, Source, Value};
use crate::error::{Error, Result, bail, ensure, error};

const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_NAME_BYTES: u64 = 65_535;
/// Some files embed their whole `tokenizer.json`.
const MAX_TEXT_BYTES: u64 = 64 << 20;
/// In all arrays together, since an item takes far more memory than its bytes in the file.
const MAX_ARRAY_ITEMS: u64 = 1 << 24;
const MAX_NESTING: u32 = 8;
const MAX_DIMENSIONS: u32 = 4;
const FIRST_READ_BYTES: u64 = 1 << 20;

pub mod tag {
    pub const U32: u32 = 4;
    pub const U8: u32 = 0;
    pub const I32: u32 = 5;
    pub const F32: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const TEXT: u32 = 8;
    pub const ARRAY: u32 = 9;
    pub const U64: u32 = 10;
    pub const I64: u32 = 11;
    pub const F64: u32 = 12;
    /// By tag, the fewest bytes that a value takes.
    pub const LEAST_BYTES: [u8; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8];
}

/// The start of a file, fetched as far as it has been parsed.
pub struct Header<'a> {
    source: &'a Source,
    buffer: Vec<u8>,
    /// Where the buffer starts in the file.
    start: u64,
    /// How much of the buffer has been parsed.
    parsed: usize,
    items: u64,
}

impl<'a> Header<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, buffer: Vec::new(), start: 0, parsed: 0, items: 0 }
    }

    pub fn position(&self) -> u64 {
        self.start + self.parsed as u64
    }

    /// Parses one entry, again with more of the file each time that it runs out of bytes.
    pub async fn next<T>(&mut self, parse: for<'b> fn(&mut Cursor<'b>) -> Result<T>) -> Result<T> {
        loop {
            let mut cursor = Cursor { rest: &self.buffer[self.parsed..], lacking: 0, items: self.items };
            match parse(&mut cursor) {
                Ok(entry) => {
                    self.parsed = self.buffer.len() - cursor.rest.len();
                    self.items = cursor.items;
                    return Ok(entry);
                }
                Err(cause) if cursor.lacking == 0 => return Err(cause),
                Err(_) => self.fetch(cursor.lacking).await?,
            }
        }
    }

    async fn fetch(&mut self, lacking: u64) -> Result<()> {
        let fetched = self.start + self.buffer.len() as u64;
        let size = self.source.size();
        let end = fetched.saturating_add(lacking);
        ensure!(end <= size, InvalidModel, "the file is truncated: it ends in its header, after {size} bytes");
        ensure!(end <= MAX_HEADER_BYTES, InvalidModel, "the header is over the limit of {MAX_HEADER_BYTES} bytes");
        self.buffer.drain(..self.parsed);
        self.start = self.position();
        self.parsed = 0;
        // Doubling keeps the work linear in the entry's length.
        let wanted = lacking.max(FIRST_READ_BYTES).max(self.buffer.len() as u64);
        let length = wanted.min(size.min(MAX_HEADER_BYTES) - fetched);
        self.buffer.extend(self.source.read(fetched, length as usize).await?);
        Ok(())
    }
}

pub struct TensorEntry {
    pub name: String,
    pub shape: Vec<u64>,
    pub ggml_type: u32,
    pub offset: u64,
}

pub struct Cursor<'a> {
    rest: &'a [u8],
    /// After a failure for want of bytes: at least how many more are needed.
    lacking: u64,
    items: u64,
}

impl<'a> Cursor<'a> {
    fn need(&mut self, length: u64) -> Result<()> {
        self.lacking = length.saturating_sub(self.rest.len() as u64);
        ensure!(self.lacking == 0, InvalidModel, "the header is incomplete");
        Ok(())
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        self.need(length)?;
        Ok(self.rest.split_off(..length as usize).unwrap_or_default())
    }

    fn unsigned(&mut self, length: u8) -> Result<u64> {
        let mut bytes = [0; 8];
        bytes[..length.into()].copy_from_slice(self.take(length.into())?);
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.unsigned(4)? as u32)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.unsigned(8)
    }

    fn text(&mut self, what: &str, limit: u64) -> Result<String> {
        let length = self.u64()?;
        ensure!(length <= limit, InvalidModel, "a {what} claims {length} bytes; the limit is {limit}");
        Ok(String::from_utf8_lossy(self.take(length)?).into_owned())
    }

    pub fn key_and_value(&mut self) -> Result<(String, Value)> {
        let key = self.text("key", MAX_NAME_BYTES)?;
        let tag = self.u32()?;
        let about = |cause: Error| cause.about(format_args!("metadata {}", key.escape_debug()));
        let value = self.value(tag, 0).map_err(about)?;
        Ok((key, value))
    }

    fn value(&mut self, tag: u32, depth: u32) -> Result<Value> {
        let size = least_bytes(tag)?;
        Ok(match tag {
            tag::F32 => Value::Float(f32::from_bits(self.u32()?).into()),
            tag::F64 => Value::Float(f64::from_bits(self.u64()?)),
            tag::BOOL => Value::Bool(self.unsigned(1)? != 0),
            tag::TEXT => Value::Text(self.text("string", MAX_TEXT_BYTES)?),
            tag::ARRAY => Value::Array(self.array(depth)?),
            0 | 2 | tag::U32 | tag::U64 => Value::Int(self.unsigned(size)?.into()),
            _ => Value::Int(((self.unsigned(size)? << (64 - 8 * size)) as i64 >> (64 - 8 * size)).into()),
        })
    }

    fn array(&mut self, depth: u32) -> Result<Array> {
        ensure!(depth < MAX_NESTING, InvalidModel, "arrays are nested past the limit of {MAX_NESTING}");
        let tag = self.u32()?;
        let count = self.u64()?;
        self.items = self.items.saturating_add(count);
        ensure!(
            self.items <= MAX_ARRAY_ITEMS,
            InvalidModel,
            "an array claims {count} items; the limit is {MAX_ARRAY_ITEMS} in all"
        );
        self.need(count * u64::from(least_bytes(tag)?))?;
        let mut array = match tag {
            tag::F32 | tag::F64 => Array::Floats(Vec::new()),
            tag::BOOL => Array::Bools(Vec::new()),
            tag::TEXT => Array::Texts(Vec::new()),
            tag::ARRAY => Array::Nested(Vec::new()),
            _ => Array::Ints(Vec::new()),
        };
        for _ in 0..count {
            match (&mut array, self.value(tag, depth + 1)?) {
                (Array::Ints(items), Value::Int(item)) => items.push(item as i64),
                (Array::Floats(items), Value::Float(item)) => items.push(item),
                (Array::Bools(items), Value::Bool(item)) => items.push(item),
                (Array::Texts(items), Value::Text(item)) => items.push(item),
                (Array::Nested(items), Value::Array(item)) => items.push(item),
                _ => bail!(InvalidModel, "an array holds a value of another type"),
            }
        }
        Ok(array)
    }

    pub fn tensor_entry(&mut self) -> Result<TensorEntry> {
        let name = self.text("tensor name", MAX_NAME_BYTES)?;
        let rank = self.u32()?;
        ensure!(
            rank <= MAX_DIMENSIONS,
            InvalidModel,
            "tensor {} claims {rank} dimensions; the limit is {MAX_DIMENSIONS}",
            name.escape_debug()
        );
        let shape = (0..rank).map(|_| self.u64()).collect::<Result<_>>()?;
        Ok(TensorEntry { name, shape, ggml_type: self.u32()?, offset: self.u64()? })
    }
}

fn least_bytes(tag: u32) -> Result<u8> {
    tag::LEAST_BYTES.get(tag as usize).copied().ok_or_else(|| error!(InvalidModel, "its type, {tag}, is unknown"))
}
