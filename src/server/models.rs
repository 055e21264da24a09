//! The models that the server was started with, and which of them are loaded.

use super::worker::Worker;
use crate::api::failure::Failure;
use crate::engine::Model;
use crate::error::{ErrorKind, Result, error};
use futures_util::future::{Either, select};
use hyper::StatusCode;
use serde_json::{Value as Json, json};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use tokio::sync::{Mutex, watch};

pub struct ServedModel {
    /// What requests call it.
    pub name: String,
    /// What the loader is given. Requests may call it that too.
    pub source: String,
}

/// It is called on the model's own thread.
pub type Loader = Arc<dyn Fn(&str) -> Result<Model> + Send + Sync>;

struct Slot {
    model: ServedModel,
    worker: watch::Sender<Option<Arc<Worker>>>,
    last_use: AtomicU64,
}

pub struct Models {
    slots: Vec<Slot>,
    loader: Loader,
    max_loaded: usize,
    /// Models load one at a time, in the order in which they were asked for.
    loading: Arc<Mutex<()>>,
    uses: AtomicU64,
    /// Seconds since 1970.
    started: u64,
    log: fn(&str),
}

fn usable(worker: &Option<Arc<Worker>>) -> Option<Arc<Worker>> {
    worker.clone().filter(|worker| !worker.is_lost())
}

impl Models {
    pub fn new(models: Vec<ServedModel>, loader: Loader, max_loaded: usize, log: fn(&str)) -> Self {
        let slot = |model| Slot { model, worker: watch::Sender::new(None), last_use: AtomicU64::new(0) };
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let slots = models.into_iter().map(slot).collect();
        Self { slots, loader, max_loaded, loading: Arc::default(), uses: AtomicU64::new(0), started, log }
    }

    /// Only a name that the server was started with is found, so a request can name no other file.
    pub fn find(&self, name: Option<&str>) -> std::result::Result<usize, Failure> {
        let by = |field: fn(&ServedModel) -> &str| self.slots.iter().position(|slot| Some(field(&slot.model)) == name);
        let only = (self.slots.len() == 1).then_some(0);
        only.or_else(|| by(|model| &model.name)).or_else(|| by(|model| &model.source)).ok_or_else(|| {
            let names = Vec::from_iter(self.slots.iter().map(|slot| slot.model.name.as_str())).join(", ");
            match name {
                Some(_) => Failure::new(
                    StatusCode::NOT_FOUND.as_u16(),
                    "model_not_found",
                    format!("there is no such model (these exist: {names})"),
                ),
                None => error!(InvalidInput, "model must be one of {names}").into(),
            }
        })
    }

    pub fn name(&self, index: usize) -> &str {
        &self.slots[index].model.name
    }

    pub fn descriptions(&self) -> Vec<Json> {
        let describe =
            |(name, _)| json!({ "id": name, "object": "model", "created": self.started, "owned_by": "weft" });
        self.states().map(describe).collect()
    }

    /// Each name, and whether its model is loaded.
    pub fn states(&self) -> impl Iterator<Item = (&str, bool)> {
        self.slots.iter().map(|slot| (slot.model.name.as_str(), usable(&slot.worker.borrow()).is_some()))
    }

    /// The model's worker, once it is loaded.
    pub async fn acquire(self: &Arc<Self>, index: usize) -> Result<Arc<Worker>> {
        let slot = &self.slots[index];
        slot.last_use.store(self.uses.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        let mut changes = slot.worker.subscribe();
        let loaded = async { changes.wait_for(|worker| usable(worker).is_some()).await.ok()?.clone() };
        let turn = match select(pin!(loaded), pin!(self.loading.clone().lock_owned())).await {
            Either::Left((worker, _)) => return worker.ok_or_else(|| error!(Io, "the server is stopping")),
            Either::Right((turn, _)) => turn,
        };
        // A task of its own goes on if the client hangs up.
        let models = self.clone();
        let load = tokio::spawn(async move {
            let worker = models.load(index).await;
            drop(turn);
            worker
        });
        load.await.map_err(|cause| error!(Io, "{cause}"))?
    }

    async fn load(&self, index: usize) -> Result<Arc<Worker>> {
        let slot = &self.slots[index];
        let ServedModel { name, source } = &slot.model;
        if self.unload(slot).await {
            (self.log)(&format!("{name} has lost its device, which is opened again"));
        }
        if self.loaded().count() >= self.max_loaded {
            self.make_room().await;
        }
        loop {
            let started = Instant::now();
            let (loader, source) = (self.loader.clone(), source.clone());
            let cause = match Worker::start(name.clone(), move || loader(&source)).await.map(Arc::new) {
                Ok(worker) => {
                    (self.log)(&format!("loaded {name} in {:.1} s", started.elapsed().as_secs_f64()));
                    slot.worker.send_replace(Some(worker.clone()));
                    return Ok(worker);
                }
                Err(cause) => cause,
            };
            if cause.kind() != ErrorKind::OutOfMemory || !self.make_room().await {
                return Err(cause.about(name));
            }
        }
    }

    fn loaded(&self) -> impl Iterator<Item = (&Slot, Arc<Worker>)> {
        self.slots.iter().filter_map(|slot| Some((slot, slot.worker.borrow().clone()?)))
    }

    /// Unloads the idle model that was used longest ago. If none is idle, one takes no more requests and ends those that
    /// it has. Returns whether any was loaded.
    async fn make_room(&self) -> bool {
        let rank = |(slot, worker): &(&Slot, Arc<Worker>)| (!worker.is_idle(), slot.last_use.load(Ordering::Relaxed));
        let Some(slot) = self.loaded().min_by_key(rank).map(|(slot, _)| slot) else { return false };
        self.unload(slot).await;
        (self.log)(&format!("unloaded {} to make room", slot.model.name));
        true
    }

    /// Returns whether it was loaded.
    async fn unload(&self, slot: &Slot) -> bool {
        let Some(worker) = slot.worker.send_replace(None) else { return false };
        worker.stop().await;
        true
    }

    /// A thread that still runs while the program exits can crash inside a driver.
    pub async fn unload_all(&self) {
        let _turn = self.loading.lock().await;
        for slot in &self.slots {
            self.unload(slot).await;
        }
    }
}
