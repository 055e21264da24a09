//! Weight types and their block sizes.

use std::fmt;

macro_rules! dtypes {
    ($($name:ident = $id:literal: $values:literal in $bytes:literal,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum DType {
            $($name = $id,)*
        }

        impl DType {
            pub const ALL: [Self; [$($id),*].len()] = [$(Self::$name),*];

            pub const fn block_values(self) -> usize {
                match self {
                    $(Self::$name => $values,)*
                }
            }

            pub const fn block_bytes(self) -> usize {
                match self {
                    $(Self::$name => $bytes,)*
                }
            }
        }
    };
}

// Each with its number in ggml, and the values and bytes of a block.
dtypes! {
    F32 = 0: 1 in 4,
    F16 = 1: 1 in 2,
    BF16 = 30: 1 in 2,
    F8_E4M3 = 43: 1 in 1,
    Q8_0 = 8: 32 in 34,
    Q5_1 = 7: 32 in 24,
    Q5_0 = 6: 32 in 22,
    Q4_1 = 3: 32 in 20,
    Q4_0 = 2: 32 in 18,
    Q2_0 = 42: 64 in 18,
    Q1_0 = 41: 128 in 18,
    Q6_K = 14: 256 in 210,
    Q5_K = 13: 256 in 176,
    Q4_K = 12: 256 in 144,
    Q3_K = 11: 256 in 110,
    Q2_K = 10: 256 in 84,
    IQ4_NL = 20: 32 in 18,
    IQ4_XS = 23: 256 in 136,
    IQ3_S = 21: 256 in 110,
    IQ3_XXS = 18: 256 in 98,
    IQ2_S = 22: 256 in 82,
    IQ2_XS = 17: 256 in 74,
    IQ2_XXS = 16: 256 in 66,
    IQ1_M = 29: 256 in 56,
    IQ1_S = 19: 256 in 50,
    TQ2_0 = 35: 256 in 66,
    TQ1_0 = 34: 256 in 54,
    MXFP4 = 39: 32 in 17,
    NVFP4 = 40: 64 in 36,
}

impl DType {
    pub fn from_ggml(id: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| *dtype as u32 == id)
    }

    /// What a ggml type that has no decoder here is.
    pub fn describe_unsupported(id: u32) -> &'static str {
        match id {
            4 | 5 => "Q4_2 or Q4_3, which llama.cpp has dropped too",
            9 | 15 => "Q8_1 or Q8_K, which are for activations",
            24..=28 => "an integer type or F64",
            31..=33 | 36..=38 => "rows interleaved for one processor, which llama.cpp has dropped too; use Q4_0",
            _ => "unknown: the file may be for a fork of llama.cpp, or newer than this release",
        }
    }

    /// Bytes that hold `values` values, a whole number of blocks.
    pub const fn bytes(self, values: usize) -> usize {
        values / self.block_values() * self.block_bytes()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
