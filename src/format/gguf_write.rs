//! The GGUF writer.

use super::gguf_header::tag;
use super::{Array, Container, Value};
use crate::error::{Result, error};
use std::io::Write;

const ALIGNMENT: u64 = 32;

/// Streams `container` to `out` as one version 3 file, and reports the bytes of each piece written.
pub async fn write(container: &Container, out: &mut impl Write, mut wrote: impl FnMut(u64)) -> Result<()> {
    let mut put = |bytes: &[u8]| out.write_all(bytes).map_err(|cause| error!(Io, "cannot write the file: {cause}"));
    let padding = |length: u64| vec![0; (length.next_multiple_of(ALIGNMENT) - length) as usize];
    let header = header(container);
    put(&header)?;
    put(&padding(header.len() as u64))?;
    for (name, tensor) in &container.tensors {
        for rows in tensor.pieces(0..tensor.rows(), 1) {
            let bytes = tensor.read_rows(rows).await.map_err(|cause| cause.about(name))?;
            put(&bytes)?;
            wrote(bytes.len() as u64);
        }
        put(&padding(tensor.bytes()))?;
    }
    Ok(())
}

fn header(container: &Container) -> Vec<u8> {
    // These keys describe the layout of the file that was read, not of this one.
    let kept = |key: &str| key != "general.alignment" && !key.starts_with("split.");
    let entries: Vec<_> = container.metadata.0.iter().filter(|(key, _)| kept(key)).collect();
    let mut out = b"GGUF".to_vec();
    out.extend(3u32.to_le_bytes());
    out.extend((container.tensors.len() as u64).to_le_bytes());
    out.extend((entries.len() as u64).to_le_bytes());
    for (key, entry) in entries {
        text(&mut out, key);
        match entry {
            // llama.cpp takes this one only as bytes.
            Value::Array(Array::Ints(bytes)) if key.ends_with(".precompiled_charsmap") => {
                out.extend([tag::ARRAY, tag::U8].into_iter().flat_map(u32::to_le_bytes));
                out.extend((bytes.len() as u64).to_le_bytes());
                out.extend(bytes.iter().map(|&byte| byte as u8));
            }
            _ => value(&mut out, entry),
        }
    }
    let mut offset = 0u64;
    for (name, tensor) in &container.tensors {
        text(&mut out, name);
        out.extend((tensor.shape.len() as u32).to_le_bytes());
        out.extend(tensor.shape.iter().flat_map(|&size| u64::from(size).to_le_bytes()));
        out.extend((tensor.dtype as u32).to_le_bytes());
        out.extend(offset.to_le_bytes());
        offset += tensor.bytes().next_multiple_of(ALIGNMENT);
    }
    out
}

fn text(out: &mut Vec<u8>, text: &str) {
    out.extend((text.len() as u64).to_le_bytes());
    out.extend(text.as_bytes());
}

/// llama.cpp insists on u32 and f32 for scalars and on i32 for arrays.
fn value(out: &mut Vec<u8>, value: &Value) {
    let mut tagged = |tag: u32, bytes: &[u8]| out.extend(tag.to_le_bytes().iter().chain(bytes));
    match value {
        Value::Int(int) => match u32::try_from(*int) {
            Ok(small) => tagged(tag::U32, &small.to_le_bytes()),
            Err(_) if *int > i64::MAX.into() => tagged(tag::U64, &(*int as u64).to_le_bytes()),
            Err(_) => tagged(tag::I64, &(*int as i64).to_le_bytes()),
        },
        Value::Float(float) => tagged(tag::F32, &(*float as f32).to_le_bytes()),
        Value::Bool(flag) => tagged(tag::BOOL, &[u8::from(*flag)]),
        Value::Text(string) => {
            tagged(tag::TEXT, &[]);
            text(out, string);
        }
        Value::Array(items) => {
            tagged(tag::ARRAY, &[]);
            array(out, items);
        }
    }
}

fn array(out: &mut Vec<u8>, items: &Array) {
    let mut body = Vec::new();
    let tag = match items {
        Array::Ints(ints) if ints.iter().all(|&int| i32::try_from(int).is_ok()) => {
            body.extend(ints.iter().flat_map(|&int| (int as i32).to_le_bytes()));
            tag::I32
        }
        Array::Ints(ints) => {
            body.extend(ints.iter().flat_map(|int| int.to_le_bytes()));
            tag::I64
        }
        Array::Floats(floats) => {
            body.extend(floats.iter().flat_map(|&float| (float as f32).to_le_bytes()));
            tag::F32
        }
        Array::Bools(flags) => {
            body.extend(flags.iter().map(|&flag| u8::from(flag)));
            tag::BOOL
        }
        Array::Texts(texts) => {
            texts.iter().for_each(|item| text(&mut body, item));
            tag::TEXT
        }
        Array::Nested(arrays) => {
            arrays.iter().for_each(|item| array(&mut body, item));
            tag::ARRAY
        }
    };
    out.extend(tag.to_le_bytes());
    out.extend((items.count() as u64).to_le_bytes());
    out.append(&mut body);
}
