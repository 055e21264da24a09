//! The check that a device passes before a model answers on it.
//!
//! Each kernel that the model uses runs once with each of its weight types, on seeded values, and is compared with the
//! CPU. These probes imitate the model's own stages, so the model uses most of the pipelines that they compile.

mod attention;
mod builder;
pub mod coverage;
mod probe;
mod projection;
mod recurrence;
mod sampler;

use super::{FLOOR, Outcome, compare};
use crate::error::{ErrorKind, Result};
use crate::gpu::dispatch::Dispatch;
use crate::gpu::layout::Layout;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::gpu::{Capabilities, Gpu};
use crate::graph::{Output, Precision};
use coverage::{Coverage, Probe, Probes};
use futures_util::future::join_all;
use std::collections::BTreeSet;
use std::sync::Arc;

/// What the model may rely on.
pub struct Verified {
    pub capabilities: Capabilities,
    /// One for each thing that it had to give up, or could not check.
    pub notices: Vec<String>,
}

/// The error is the kernel that computes wrongly in every form, and how.
pub type Verdict = std::result::Result<Verified, String>;

/// It fails only where the device is lost or out of memory, which says nothing about its kernels.
pub async fn check(gpu: Arc<Gpu>, layout: Layout) -> Result<Verdict> {
    let gpu = Arc::new(gpu.with_own_counts());
    let verdict = find_working_kernels(&gpu, layout).await;
    gpu.checks.store();
    verdict
}

/// Compiles what a short prompt and its answer need, all at once, so that the first token does not wait for it.
pub async fn compile_first_plans(gpu: &Gpu, layout: &Layout) -> Result<()> {
    let writes_answers = layout.graph.has_output(Output::Logits);
    let precision = if writes_answers { Precision::Fast } else { Precision::Exact };
    let step_rows = if writes_answers { &[32, 64, 1][..] } else { &[32] };
    let key =
        |rows: &u32| PlanKey { precision, ..PlanKey::new(layout.step_rows().min(*rows) as usize, 1, writes_answers) };
    let dispatches = step_rows.iter().flat_map(|rows| Recipe::new(layout, key(rows), true).dispatches);
    gpu.with_own_counts().compile_dispatches(&Vec::from_iter(dispatches)).await.map(drop)
}

async fn find_working_kernels(gpu: &Arc<Gpu>, mut layout: Layout) -> Result<Verdict> {
    let mut notices = Vec::new();
    loop {
        let coverage = Coverage::new(&layout);
        let capabilities = layout.capabilities;
        let cache_key = cache_key(coverage.dispatches());
        if gpu.checks.get(&cache_key) == Some(true) {
            return Ok(Ok(Verified { capabilities, notices }));
        }
        let Probes { built, unchecked } = coverage.probes();
        let Some((probe, fault)) = first_failure(gpu, &built).await? else {
            match unchecked.is_empty() {
                true => gpu.checks.set(&cache_key, true),
                false => notices.push(format!("the kernel {} could not be checked on this GPU", quoted(&unchecked))),
            }
            return Ok(Ok(Verified { capabilities, notices }));
        };
        let Some(fallback) = find_fallback(gpu, &mut layout, probe).await? else {
            return Ok(Err(format!(
                "the kernel {} failed a check on {} ({fault})",
                quoted(&probe.kernels),
                gpu.name()
            )));
        };
        layout.capabilities = fallback.capabilities;
        notices.push(fallback.notice);
    }
}

/// The probes compile together and run together, since a browser may take 100 ms for each result.
async fn first_failure<'a>(gpu: &Arc<Gpu>, probes: &'a [Probe]) -> Result<Option<(&'a Probe, String)>> {
    let unknown = probes.iter().filter(|probe| gpu.checks.get(&cache_key(&probe.dispatches)).is_none());
    // A kernel that does not compile fails again in its own probe.
    let _ = gpu.compile_dispatches(&Vec::from_iter(unknown.flat_map(|probe| probe.dispatches.clone()))).await;
    let faults = join_all(probes.iter().map(|probe| fault_of(gpu, probe))).await;
    let faults = faults.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(probes.iter().zip(faults).find_map(|(probe, fault)| Some((probe, fault?))))
}

/// What is wrong with the probe's results on this device, if anything.
async fn fault_of(gpu: &Arc<Gpu>, Probe { test, dispatches, capabilities, .. }: &Probe) -> Result<Option<String>> {
    let cache_key = cache_key(dispatches);
    if let Some(passed) = gpu.checks.get(&cache_key) {
        return Ok((!passed).then(|| "it has failed before".into()));
    }
    let expected = test.on_cpu(&test.steps).await?;
    let fault = match test.on_gpu(gpu, *capabilities).await {
        Ok(actual) => match compare(&actual, &expected, test.tolerance, FLOOR) {
            Outcome::Failed(fault) => Some(fault),
            _ => None,
        },
        Err(cause) if cause.kind() == ErrorKind::Device && gpu.flush().await.is_ok() => Some(cause.to_string()),
        Err(cause) => return Err(cause),
    };
    // One failure of a portable kernel must not keep the model off the GPU for good, so that is tried at each load.
    if fault.is_none() || dispatches.iter().any(|dispatch| dispatch.shader.is_fast()) {
        gpu.checks.set(&cache_key, fault.is_none());
    }
    Ok(fault)
}

struct Fallback {
    capabilities: Capabilities,
    notice: String,
}

/// The least that must be given up for the probe to pass.
async fn find_fallback(gpu: &Arc<Gpu>, layout: &mut Layout, failed: &Probe) -> Result<Option<Fallback>> {
    for fallback in fallbacks(failed) {
        layout.capabilities = fallback.capabilities;
        if fault_of(gpu, &failed.rebuilt_for(layout)?).await?.is_none() {
            return Ok(Some(fallback));
        }
    }
    Ok(None)
}

/// Each fast kernel of the probe alone, then all of them, and then the device's own handling of subnormals too.
fn fallbacks(Probe { dispatches, capabilities, .. }: &Probe) -> Vec<Fallback> {
    let shaders = dispatches.iter().map(|dispatch| &dispatch.shader);
    let fast = BTreeSet::from_iter(shaders.filter(|shader| shader.is_fast()).map(|shader| shader.kernel));
    let fast = Vec::from_iter(fast);
    let portable = |kernels: &[&str]| Fallback {
        capabilities: capabilities.with_portable(kernels),
        notice: format!("the fast form of the kernel {} failed a check, so its portable form is used", quoted(kernels)),
    };
    let mut fallbacks = Vec::from_iter(fast.chunks(1).map(portable));
    if fast.len() > 1 {
        fallbacks.push(portable(&fast));
    }
    if !capabilities.flushes_subnormals {
        fallbacks.push(Fallback {
            capabilities: Capabilities { flushes_subnormals: true, ..*capabilities },
            notice: "this GPU loses small f16 values, so the kernels convert those themselves".into(),
        });
    }
    fallbacks
}

/// What a result is remembered by: the variants that ran.
fn cache_key<'a>(dispatches: impl IntoIterator<Item = &'a Dispatch>) -> String {
    let name = |dispatch: &Dispatch| format!("{} {}\n", dispatch.shader.kernel, dispatch.shader.settings);
    BTreeSet::from_iter(dispatches.into_iter().map(name)).into_iter().collect()
}

fn quoted(kernels: &[&str]) -> String {
    Vec::from_iter(kernels.iter().map(|kernel| format!("`{kernel}`"))).join(" or ")
}
