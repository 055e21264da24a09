//! OpenAI's HTTP API over the request layer.
//!
//! One thread serves all connections, and never waits for a model. Each loaded model has a worker thread, which runs its
//! requests and sends back their bodies.

mod access;
mod connections;
mod form;
mod job;
mod metrics;
mod models;
mod pictures;
mod record;
mod routes;
mod signals;
mod worker;

pub use access::Access;
pub use models::{Loader, ServedModel};
pub use signals::first_signal;

use crate::api::responses::RecentItems;
use crate::error::{Result, error};
use metrics::Metrics;
use models::Models;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;

pub struct Settings {
    pub models: Vec<ServedModel>,
    pub loader: Loader,
    /// How many models may be loaded at once.
    pub max_loaded: usize,
    pub access: Access,
    /// Whether a request may name its pictures by `http:` and `https:` URLs.
    pub fetches_images: bool,
    /// Takes each line of the log.
    pub log: fn(&str),
}

/// What all requests share.
struct Server {
    models: Arc<Models>,
    access: Access,
    fetches_images: bool,
    metrics: Arc<Metrics>,
    recent_items: Arc<RecentItems>,
    log: fn(&str),
}

/// Serves until the future that `stop` makes has ended. An only model is loaded before that is called.
pub fn serve<F: Future>(listener: TcpListener, settings: Settings, stop: impl FnOnce() -> io::Result<F>) -> Result<()> {
    let Settings { models, loader, max_loaded, access, fetches_images, log } = settings;
    let metrics = Metrics::new().map_err(|cause| error!(Io, "cannot set up the metrics: {cause}"))?;
    let server = Arc::new(Server {
        models: Arc::new(Models::new(models, loader, max_loaded, log)),
        access,
        fetches_images,
        metrics: Arc::new(metrics),
        recent_items: Arc::default(),
        log,
    });
    let failed = |cause| error!(Io, "cannot serve: {cause}");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    runtime.block_on(async {
        if let Ok(only) = server.models.find(None) {
            server.models.acquire(only).await?;
        }
        connections::accept_all(listener, &server, stop().map_err(failed)?).await.map_err(failed)?;
        server.models.unload_all().await;
        Ok(())
    })
}
