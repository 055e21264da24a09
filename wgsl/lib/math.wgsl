// Maths that stays finite, and keeps a NaN visible, under fast-math compilers.

// Stands for minus infinity.
const LOWEST = -1e30;

fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u; }

fn are_finite(x: vec4f) -> vec4<bool> { return (bitcast<vec4u>(x) & vec4(0x7f800000u)) != vec4(0x7f800000u); }

fn logistic(x: f32) -> f32 { return select(1.0 / (1.0 + exp(min(-x, 80.0))), 0.0, x < -80.0); }

fn sigmoid(x: f32) -> f32 { return select(x, logistic(x), is_finite(x)); }

fn silu(x: f32) -> f32 { return x * logistic(x); }

// The tanh approximation, since (1 + tanh(y)) / 2 is logistic(2y).
fn gelu(x: f32) -> f32 {
    let bounded = clamp(x, -20.0, 20.0);
    return x * logistic(1.5957691216 * (bounded + 0.044715 * bounded * bounded * bounded));
}

// Metal's tanh overflows from about 44. In f32 it is 1 from 10 on.
fn safe_tanh(x: f32) -> f32 { return select(x, tanh(clamp(x, -10.0, 10.0)), is_finite(x)); }
