// A matmul's input as narrow.wgsl and quantize.wgsl leave it. Each item has zeros up to a whole unit of 32 columns.

fn rounded_columns() -> u32 { return (params.columns + 31u) / 32u * 32u; }

// In f16, 16 more values follow. The first is the exponent of a power of two that the item has been divided by.
fn power_of_two(exponent: f32) -> f32 { return ldexp(1.0, i32(exponent)); }

// In 8 bits, a unit is a vector of codes for each half, and a vector of factors.
const UNIT_VECTORS = 3u;
