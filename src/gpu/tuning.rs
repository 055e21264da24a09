//! The choices of kernels and tiles that a tuning run may change, and their stored form.

use serde_json::{Map, Value as Json};

/// A new format gets another name.
pub const FILE_NAME: &str = "tuning-v1.json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// The matvec's slices, in percent of what its rule gives.
    pub slices: u32,
    /// The most rows that take the kernel for a few rows, and not the matmul.
    pub few_rows: u32,
    /// The rows of input in a tile of the matmul. 0 leaves it to the rule.
    pub tile_rows: u32,
    /// 1 has prompts use cooperative matrices, where there are any.
    pub cooperative: u32,
    /// 1 has the matmul stage its tiles as f16.
    pub f16: u32,
    /// 1 has prompts of fast precision use 8-bit dot products, before either of those.
    pub int8: u32,
    /// 1 converts the weights' bytes with `unpack4x8unorm`.
    pub unorm: u32,
}

pub struct Setting {
    pub name: &'static str,
    /// The default comes first.
    pub values: &'static [u32],
    pub field: fn(&mut Tuning) -> &mut u32,
}

pub const SETTINGS: [Setting; 7] = [
    Setting { name: "slices", values: &[100, 50, 200], field: |tuning| &mut tuning.slices },
    Setting { name: "few_rows", values: &[16, 4, 32], field: |tuning| &mut tuning.few_rows },
    Setting { name: "tile_rows", values: &[0, 32, 64], field: |tuning| &mut tuning.tile_rows },
    Setting { name: "cooperative", values: &[0, 1], field: |tuning| &mut tuning.cooperative },
    Setting { name: "f16", values: &[0, 1], field: |tuning| &mut tuning.f16 },
    Setting { name: "int8", values: &[0, 1], field: |tuning| &mut tuning.int8 },
    Setting { name: "unorm", values: &[0, 1], field: |tuning| &mut tuning.unorm },
];

impl Tuning {
    pub const DEFAULT: Self = Self { slices: 100, few_rows: 16, tile_rows: 0, cooperative: 0, f16: 0, int8: 0, unorm: 0 };

    /// What the stored text has under this key. A setting that is missing or damaged keeps its default.
    pub fn read(stored: &str, key: &str) -> Self {
        let all = Json::Object(entries(stored));
        let mut tuning = Self::DEFAULT;
        for Setting { name, values, field } in SETTINGS {
            *field(&mut tuning) = values.iter().copied().find(|&value| all[key][name] == value).unwrap_or(values[0]);
        }
        tuning
    }

    /// The stored text, with this under the key.
    pub fn write(mut self, stored: &str, key: &str) -> String {
        let mut all = entries(stored);
        all.insert(key.into(), SETTINGS.iter().map(|setting| (setting.name, *(setting.field)(&mut self))).collect());
        Json::Object(all).to_string()
    }
}

/// A tuning holds for one adapter and driver, with the same features, and for one version of the kernels.
pub fn key(device: &wgpu::Device) -> String {
    let wgpu::AdapterInfo { name, backend, driver, driver_info, .. } = device.adapter_info();
    let subgroups = if device.features().contains(wgpu::Features::SUBGROUP) { ", subgroups" } else { "" };
    format!("weft {}, {name}, {backend}, {driver} {driver_info}{subgroups}", env!("CARGO_PKG_VERSION"))
}

fn entries(stored: &str) -> Map<String, Json> {
    match crate::format::parse_json(stored.as_bytes(), FILE_NAME) {
        Ok(Json::Object(entries)) => entries,
        _ => Map::new(),
    }
}
