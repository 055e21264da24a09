//! The memory that a model needs, and what is said when there is not that much.

use crate::error::{Error, ErrorKind, Result, ensure};
use crate::gpu::layout::Layout;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::platform::option_name;

/// Bytes on the GPU. The CPU needs about as much, and takes the cache and the slots only as they are used.
pub struct Memory {
    pub layout: Layout,
    pub context: u32,
    /// The rows of the longest step.
    pub prompt_rows: u32,
    pub activations: u64,
}

impl Memory {
    pub fn of_layout(layout: Layout, context: u32) -> Self {
        let prompt_rows = layout.step_rows().min(context);
        let scratch = Recipe::new(&layout, PlanKey::new(prompt_rows as usize, 1, true), true).scratch;
        let sampler = u64::from(layout.config.slots) * (layout.record_bytes() + layout.mask_bytes());
        Self { activations: scratch.iter().sum::<u64>() + sampler, layout, context, prompt_rows }
    }

    pub fn total(&self) -> u64 {
        self.layout.weight_bytes() + self.layout.cache_bytes() + self.layout.slot_bytes() + self.activations
    }
}

/// Systems grant many small allocations that they cannot honour, and then kill the process. They refuse one large one.
pub fn check_host_memory(bytes: u64) -> Result<()> {
    let fits = match cfg!(target_pointer_width = "32") {
        // No one allocation may pass 2 GiB here, and the rest of the program needs room too.
        true => bytes <= 15 << 28,
        false => {
            let mut untouched = Vec::<u8>::new();
            // The compiler would drop an allocation that nothing sees.
            untouched.try_reserve_exact(bytes as usize).map(|()| std::hint::black_box(untouched)).is_ok()
        }
    };
    ensure!(fits, OutOfMemory, "the model needs {}, which is more memory than there is here", describe(bytes));
    Ok(())
}

/// About how many of `wanted` bytes the host grants.
pub fn grantable_host_memory(wanted: u64) -> u64 {
    let shares = (1..=64).rev().map(|share| wanted.div_ceil(64) * share);
    shares.into_iter().find(|&bytes| check_host_memory(bytes).is_ok()).unwrap_or(0)
}

/// What would fit into `available` bytes. `needs` has the model with its own context, and then with ever smaller ones.
pub fn remedy(needs: &[Memory], available: u64) -> String {
    let mebibytes = available >> 20;
    let fitting = needs.iter().position(|memory| memory.total() <= available);
    match (fitting, needs.last()) {
        (Some(0), _) | (_, None) => "that much is free now, so another try may work".into(),
        (Some(at), _) => {
            let option = option_name("--ctx", "the option ctx");
            format!("about {mebibytes} MiB can be had, so a context of {} would fit ({option})", needs[at].context)
        }
        (None, Some(least)) => {
            let weights = least.layout.weight_bytes();
            format!(
                "about {mebibytes} MiB can be had, so with a context of {} a smaller model or quantisation of up to {} \
                 MiB would fit, where this one has {} MiB",
                least.context,
                available.saturating_sub(least.total() - weights) >> 20,
                weights.div_ceil(1 << 20)
            )
        }
    }
}

/// Adds to a failed allocation what the whole model needs.
pub fn with_need(cause: Error, bytes: u64, context: u32, device: &str) -> Error {
    match cause.kind() {
        ErrorKind::OutOfMemory => {
            cause.about(format_args!("the model needs {} on {device}, with a context of {context}", describe(bytes)))
        }
        _ => cause,
    }
}

fn describe(bytes: u64) -> String {
    format!("{bytes} bytes ({} MiB)", bytes.div_ceil(1 << 20))
}
