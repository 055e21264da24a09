// Norm weights, biases and RoPE tables share one buffer, `constants: array<vec4u>`.

fn constant_word(at: u32) -> u32 { return constants[at / 4u][at % 4u]; }
fn constant_value(at: u32) -> f32 { return bitcast<f32>(constant_word(at)); }
// Each vector starts at a whole quad, and has zeros up to a multiple of 32 values.
fn constant_quad(start: u32, quad: u32) -> vec4f { return bitcast<vec4f>(constants[start / 4u + quad]); }
