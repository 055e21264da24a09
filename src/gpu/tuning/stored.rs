//! The stored form of tunings: a JSON object of them, oldest first.
//!
//! A tuning run's is under the key of its device, and holds for every model. What a first load has chosen is under that
//! key and the shape of the model's layers. A setting that is missing or damaged keeps its default.

use super::{SETTINGS, Setting, Tuning};
use crate::format::parse_json;
use crate::platform::{MemoryText, StoredText};
use serde_json::{Map, Value as Json};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A new format gets another name.
pub const FILE_NAME: &str = "tuning-v1.json";

/// It comes before the shape in a key.
const SHAPE_PREFIX: &str = ", layers of ";
/// Each update of a driver or a browser leaves some behind.
const MAX_SHAPES: usize = 256;

type Entries = Map<String, Json>;

/// A tuning holds for one adapter and driver, with the same features, and for one version of the kernels.
pub fn key(device: &wgpu::Device) -> String {
    let wgpu::AdapterInfo { name, backend, driver, driver_info, .. } = device.adapter_info();
    let subgroups = if device.features().contains(wgpu::Features::SUBGROUP) { ", subgroups" } else { "" };
    format!("weft {}, {name}, {backend}, {driver} {driver_info}{subgroups}", env!("CARGO_PKG_VERSION"))
}

impl Tuning {
    /// This, with whatever the stored text has under the key.
    pub fn read(self, stored: &str, key: &str) -> Self {
        entries(stored).get(key).map_or(self, |entry| self.overridden_by(entry))
    }

    /// The stored text, with this under the key.
    pub fn write(self, stored: &str, key: &str) -> String {
        let mut all = entries(stored);
        all.insert(key.into(), SETTINGS.iter().map(|setting| (setting.name, setting.get(self))).collect());
        Json::Object(all).to_string()
    }

    fn overridden_by(self, entry: &Json) -> Self {
        let apply =
            |tuning, setting: &Setting| value_in(entry, setting).map_or(tuning, |value| setting.with(tuning, value));
        SETTINGS.iter().fold(self, apply)
    }
}

/// What first loads have chosen on one device, by the shape of a model's layers.
pub struct Tunings {
    /// Whether a tuning run has made the choice for every model.
    pub is_tuned: bool,
    /// Whether what is stored outlasts the program.
    pub is_kept: bool,
    device: String,
    stored: Arc<dyn StoredText>,
    known: Mutex<Entries>,
}

impl Default for Tunings {
    fn default() -> Self {
        Self::new("", "", Arc::new(MemoryText::default()))
    }
}

impl Tunings {
    /// `adapter_name` is what a browser tells of its adapter.
    pub fn new(key: &str, adapter_name: &str, stored: Arc<dyn StoredText>) -> Self {
        let known = entries(&stored.read());
        Self {
            is_tuned: known.get(key).is_some_and(Json::is_object),
            is_kept: stored.is_kept(),
            device: format!("{key} {adapter_name}").trim_end().into(),
            known: Mutex::new(known),
            stored,
        }
    }

    /// `default`, with what has been chosen for this shape.
    pub fn of_shape(&self, shape: &str, default: Tuning) -> Tuning {
        self.known().get(&self.key(shape)).map_or(default, |entry| default.overridden_by(entry))
    }

    pub fn has_chosen(&self, shape: &str, setting: &Setting) -> bool {
        self.known().get(&self.key(shape)).and_then(|entry| value_in(entry, setting)).is_some()
    }

    /// The first choice of a setting stands. What other programs have stored in the meantime is kept.
    pub fn choose(&self, shape: &str, setting: &Setting, value: u32) {
        let key = self.key(shape);
        let mut known = self.known();
        let mut entry = known.get(&key).filter(|entry| entry.is_object()).cloned().unwrap_or_default();
        if value_in(&entry, setting).is_some() {
            return;
        }
        entry[setting.name] = value.into();
        known.insert(key.clone(), entry.clone());

        let mut all = entries(&self.stored.read());
        all.insert(key, entry);
        let shapes = Vec::from_iter(all.keys().filter(|key| key.contains(SHAPE_PREFIX)).cloned());
        for oldest in &shapes[..shapes.len().saturating_sub(MAX_SHAPES)] {
            all.shift_remove(oldest);
        }
        self.stored.write(&Json::Object(all).to_string());
    }

    fn key(&self, shape: &str) -> String {
        format!("{}{SHAPE_PREFIX}{shape}", self.device)
    }

    fn known(&self) -> MutexGuard<'_, Entries> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn value_in(entry: &Json, setting: &Setting) -> Option<u32> {
    setting.values.iter().copied().find(|&value| entry[setting.name] == value)
}

fn entries(stored: &str) -> Entries {
    match parse_json(stored.as_bytes(), FILE_NAME) {
        Ok(Json::Object(entries)) => entries,
        _ => Entries::new(),
    }
}
