//! `weft bench --experts`.

use super::io::{mebibytes, say};
use crate::LoadOptions;
use crate::engine::bench::{self, Workload};
use crate::engine::load::{Opened, choose_gpu};
use crate::error::Result;
use crate::models::synth;
use serde_json::json;

const COUNTS: [u32; 3] = [8, 24, 64];
const USED: u32 = 2;
const TOKENS: u32 = 16;

/// Two layers of Qwen3-30B-A3B, with a vocabulary so small that the output matrix hides nothing.
pub async fn run(options: &LoadOptions, repeats: u32, as_json: bool) -> Result<()> {
    let gpu = choose_gpu(options).await?;
    let mut preset = synth::preset("qwen3-30b-a3b")?;
    let mut rows = Vec::new();
    let adapter = gpu.as_ref().map_or("CPU".into(), |gpu| gpu.name());
    if !as_json {
        say!("adapter     {adapter}\nexperts  used  ms a token     weights")?;
    }
    for count in COUNTS {
        preset.vocabulary = 512;
        preset.experts = [count, USED];
        let opened = Opened { container: preset.container(Some(2), None)?, tokenizer_error: None };
        let mut model = opened.load(gpu.clone(), options).await?;
        let ms = 1e3
            / bench::measure(&mut model, Workload::decode(TOKENS, 0), &bench::greedy(), repeats)
                .await?
                .tokens_per_second;
        if !as_json {
            say!(
                "{count:7} {USED:5} {ms:11.3} {:>11}",
                mebibytes(model.runner.graphs.language.graph().weight_bytes())
            )?;
        }
        rows.push(json!({ "experts": count, "used": USED, "ms": ms }));
    }
    if as_json { say!("{}", json!({ "adapter": adapter, "repeats": repeats, "decode": rows })) } else { Ok(()) }
}
