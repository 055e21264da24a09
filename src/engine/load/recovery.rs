//! After a device is lost: opening another, and putting a graph on it again.

use super::upload::load_backend;
use super::{Event, LoadOptions};
use crate::backend::AnyBackend;
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::gpu::layout::Layout;
use crate::graph::PAGE_ROWS;
use crate::platform::{BoxFuture, Shareable};
use std::sync::Arc;

/// With no progress between them, further losses are likely to come from the work itself.
const MAX_LOSSES: u32 = 3;

pub trait Reopen: Shareable {
    /// A device like the one that was lost.
    fn open(&self) -> BoxFuture<'_, Result<Arc<Gpu>>>;
}

pub struct Recovery {
    pub reopen: Arc<dyn Reopen>,
    /// Since the last token or embedding.
    pub losses: u32,
}

impl Recovery {
    /// The next device, unless too many have been lost. A later call may then try again.
    pub async fn next_device(&mut self, fault: Error, options: &LoadOptions) -> Result<Arc<Gpu>> {
        if self.losses >= MAX_LOSSES {
            self.losses = 0;
            return Err(fault.followed_by(format_args!("{MAX_LOSSES} new devices in a row have failed too")));
        }
        options.report(Event::Notice(&format!("the model moves to a new device, since {fault}")));
        let gpu = self.reopen.open().await?;
        self.losses += 1;
        Ok(gpu)
    }
}

/// Reads the weights of a lost backend again.
pub async fn reload(layout: Layout, gpu: &Arc<Gpu>, options: &LoadOptions) -> Result<AnyBackend> {
    load_backend(layout.graph, layout.config, layout.config.pages * PAGE_ROWS, Some(gpu.clone()), options).await
}
