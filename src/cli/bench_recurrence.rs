//! `weft bench --recurrence`.

use super::io::say;
use crate::LoadOptions;
use crate::check::recurrence::{Form, Setup};
use crate::check::timing::seconds;
use crate::engine::load::choose_gpu;
use crate::error::{Result, error};
use serde_json::json;

const PROMPTS: [u32; 3] = [64, 512, 2048];

pub async fn run(options: &LoadOptions, repeats: u32, as_json: bool) -> Result<()> {
    let gpu = choose_gpu(options).await?.ok_or_else(|| error!(InvalidInput, "--recurrence needs the GPU"))?;
    if !as_json {
        say!("adapter     {}", gpu.name())?;
        say!(
            "{:16} {:>7} {:>14} {:>11} {:>9}",
            "16 heads of 128",
            "tokens",
            "sequential ms",
            "chunked ms",
            "speed-up"
        )?;
    }
    let mut rows = Vec::new();
    for (op, setup) in Setup::benchmarked() {
        for tokens in PROMPTS {
            let sequential = 1e3 * seconds(&gpu, setup, Form::Sequential, tokens, repeats).await?;
            let chunked = 1e3 * seconds(&gpu, setup, Form::Chunked, tokens, repeats).await?;
            if !as_json {
                say!("{op:16} {tokens:7} {sequential:14.3} {chunked:11.3} {:8.2}x", sequential / chunked)?;
            }
            rows.push(json!({ "op": op, "tokens": tokens, "sequential_ms": sequential, "chunked_ms": chunked }));
        }
    }
    if as_json { say!("{}", json!({ "adapter": gpu.name(), "repeats": repeats, "recurrences": rows })) } else { Ok(()) }
}
