//! The kernels' text, and the sizes that they share with their callers.

use crate::{Error, Result};
use std::fmt::Write;
use std::path::Path;

macro_rules! sizes {
    ($($(#[$doc:meta])* $name:ident = $value:literal,)*) => {
        $($(#[$doc])* pub const $name: u32 = $value;)*
        const SIZES: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

sizes! {
    /// Threads in a group: several waves at either width.
    GROUP = 128,
    TILE_OUTPUTS = 32,
    TILE_ITEMS = 16,
    PAGE_ROWS = 64,
    /// Rows in a chunk of a recurrence.
    CHUNK = 16,
    /// Of a recurrence.
    LARGEST_HEAD = 256,
}

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../kernels/", $name)))),*] };
}

/// Each may use those before it. Only the emulator takes the first.
const FILES: &[(&str, &str)] = files!(
    "emulator.h" "platform.h" "lanes.h" "numbers.h" "weights.h"
    "probe.cu" "rowwise.cu" "projection.cu" "cache.cu" "attention.cu" "recurrence.cu" "chunked.cu"
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    #[cfg(not(target_os = "macos"))]
    Cuda,
    Hip,
    #[cfg(target_os = "macos")]
    Metal,
    Emulator,
}

pub struct Source {
    files: Vec<(&'static str, String)>,
}

impl Source {
    /// The built-in files, except those of which `folder` has one by the same name.
    pub fn new(folder: Option<&Path>) -> Result<Self> {
        let mut files = Vec::from_iter(FILES.iter().map(|&(name, text)| (name, text.to_owned())));
        if let Some(folder) = folder {
            let mut replaced = 0;
            for (name, text) in files.iter_mut().filter(|(name, _)| folder.join(name).exists()) {
                let path = folder.join(name);
                *text = std::fs::read_to_string(&path)
                    .map_err(|cause| Error::Failed(format!("cannot read {}: {cause}", path.display())))?;
                replaced += 1;
            }
            if replaced == 0 {
                let names = Vec::from_iter(FILES.iter().map(|file| file.0)).join(", ");
                return Err(Error::Failed(format!("{} holds none of the kernel files: {names}", folder.display())));
            }
        }
        Ok(Self { files })
    }

    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        let lines = self.files.iter().flat_map(|(_, text)| text.lines());
        lines.filter_map(|line| line.strip_prefix("KERNEL(")?.split(',').next())
    }

    /// One translation unit, whose errors name the files.
    pub(crate) fn text(&self, dialect: Dialect) -> String {
        let mut whole = format!("#define WEFT_{}\n", format!("{dialect:?}").to_uppercase());
        for (name, value) in SIZES {
            _ = writeln!(whole, "#define {name} {value}u");
        }
        for (name, text) in &self.files[usize::from(dialect != Dialect::Emulator)..] {
            _ = writeln!(whole, "#line 1 \"{name}\"\n{text}");
        }
        whole
    }
}
