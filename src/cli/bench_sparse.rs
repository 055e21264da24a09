//! `weft bench --sparse`.

use super::io::say;
use crate::check::timing::{MASKED_HEADS, masked_seconds};
use crate::engine::load::choose_gpu;
use crate::error::{Result, error};
use crate::gpu::choice::sparse_from;
use crate::{AttentionPath, LoadOptions};
use serde_json::json;

const DEPTHS: [u32; 3] = [4096, 16_384, 32_768];
const CHOSEN: u32 = 2048;
/// The rule has chosen badly if its path takes this many times the other's time.
const TOO_SLOW: f64 = 1.1;

pub async fn run(options: &LoadOptions, repeats: u32, as_json: bool) -> Result<()> {
    let gpu = choose_gpu(options).await?.ok_or_else(|| error!(InvalidInput, "--sparse needs the GPU"))?;
    if !as_json {
        say!("adapter     {}\n{CHOSEN} chosen keys  heads   depth   dense ms  sparse ms  speed-up  taken", gpu.name())?;
    }
    let mut rows = Vec::new();
    for (shape, (sizes, heads, _)) in (0..).zip(MASKED_HEADS) {
        for depth in DEPTHS {
            let dense = 1e3 * masked_seconds(&gpu, [shape, depth, CHOSEN], AttentionPath::Dense, repeats).await?;
            let sparse = 1e3 * masked_seconds(&gpu, [shape, depth, CHOSEN], AttentionPath::Sparse, repeats).await?;
            let (taken, ratio) = if depth >= sparse_from(options.attention, CHOSEN) {
                ("sparse", sparse / dense)
            } else {
                ("dense", dense / sparse)
            };
            if !as_json {
                let flag = if ratio > TOO_SLOW { ", which is OVER 10% SLOWER than the other" } else { "" };
                say!(
                    "{sizes:16} {heads:6} {depth:7} {dense:10.3} {sparse:10.3} {:8.2}x  {taken}{flag}",
                    dense / sparse
                )?;
            }
            rows.push(
                json!({ "sizes": sizes, "depth": depth, "dense_ms": dense, "sparse_ms": sparse, "taken": taken }),
            );
        }
    }
    if as_json { say!("{}", json!({ "adapter": gpu.name(), "repeats": repeats, "attention": rows })) } else { Ok(()) }
}
