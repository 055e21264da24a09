// Norm weights, biases and RoPE tables share one buffer, `constants: array<vec4u>`.

fn constant_word(at: u32) -> u32 { return constants[at / 4u][at % 4u]; }
fn constant_value(at: u32) -> f32 { return bitcast<f32>(constant_word(at)); }
