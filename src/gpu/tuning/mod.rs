//! The choices of kernels and tiles that depend on the device.

mod stored;
mod vendors;

pub use stored::{FILE_NAME, Tunings, key};
pub use vendors::vendor_default;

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
    pub values: &'static [u32],
    field: fn(&mut Tuning) -> &mut u32,
}

impl Setting {
    pub fn get(&self, mut tuning: Tuning) -> u32 {
        *(self.field)(&mut tuning)
    }

    pub fn with(&self, mut tuning: Tuning, value: u32) -> Tuning {
        *(self.field)(&mut tuning) = value;
        tuning
    }
}

pub const SETTINGS: [Setting; 7] = [
    Setting { name: "slices", values: &[100, 50, 200], field: |tuning| &mut tuning.slices },
    Setting { name: "few_rows", values: &[32, 4, 16], field: |tuning| &mut tuning.few_rows },
    Setting { name: "tile_rows", values: &[0, 32, 64], field: |tuning| &mut tuning.tile_rows },
    Setting { name: "cooperative", values: &[0, 1], field: |tuning| &mut tuning.cooperative },
    Setting { name: "f16", values: &[0, 1], field: |tuning| &mut tuning.f16 },
    Setting { name: "int8", values: &[0, 1], field: |tuning| &mut tuning.int8 },
    Setting { name: "unorm", values: &[0, 1], field: |tuning| &mut tuning.unorm },
];

impl Tuning {
    /// What suits a device of which nothing is known.
    pub const DEFAULT: Self =
        Self { slices: 100, few_rows: 32, tile_rows: 0, cooperative: 0, f16: 0, int8: 0, unorm: 0 };
}
