//! The MXFP4 matrices of gpt-oss's checkpoints, read as GGUF's blocks.
//!
//! A checkpoint keeps the scales apart from the codes, and has neighbouring codes in one byte. A block of GGUF starts
//! with its scale, and has codes that are 16 apart in one byte.

use super::{ByteSource, DType, Source, Tensor};
use crate::error::{Result, ensure};
use crate::platform::BoxFuture;
use std::sync::Arc;

const CODE_BYTES: usize = 16;

/// A tensor of bytes in a file.
pub struct Bytes {
    /// Fastest-varying dimension first.
    pub shape: Vec<u64>,
    pub source: Source,
    pub offset: u64,
}

struct Blocks {
    codes: Bytes,
    scales: Bytes,
}

pub fn tensor(codes: Bytes, scales: Bytes) -> Result<Tensor> {
    let fits = !scales.shape.is_empty() && codes.shape.split_first() == Some((&(CODE_BYTES as u64), &scales.shape));
    ensure!(fits, InvalidModel, "its blocks {:?} do not fit its scales {:?}", codes.shape, scales.shape);
    let mut shape = scales.shape.clone();
    shape[0] = shape[0].saturating_mul(DType::MXFP4.block_values() as u64);
    Tensor::new(DType::MXFP4, &shape, Arc::new(Blocks { codes, scales }), 0)
}

impl ByteSource for Blocks {
    /// The shape bounds every read.
    fn size(&self) -> u64 {
        u64::MAX
    }

    /// Tensors read whole rows.
    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        let Self { codes, scales } = self;
        let first = offset / DType::MXFP4.block_bytes() as u64;
        let count = length / DType::MXFP4.block_bytes();
        Box::pin(async move {
            let scales = scales.source.read(scales.offset + first, count).await?;
            let codes = codes.source.read(codes.offset + first * CODE_BYTES as u64, count * CODE_BYTES).await?;
            let mut bytes = Vec::with_capacity(length);
            for (scale, codes) in scales.into_iter().zip(codes.chunks_exact(CODE_BYTES)) {
                bytes.push(scale);
                let (early, late) = codes.split_at(CODE_BYTES / 2);
                for (early, late) in early.iter().zip(late) {
                    bytes.extend([early & 15 | late << 4, early >> 4 | late & 0xf0]);
                }
            }
            Ok(bytes)
        })
    }
}
