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

// The tail of the normal distribution by Abramowitz and Stegun's formula 26.2.17, which is within 8e-8.
fn exact_gelu(x: f32) -> f32 {
    let size = min(abs(x), 14.0);
    let t = 1.0 / (1.0 + 0.2316419 * size);
    let series = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    let tail = select(0.3989422804 * exp(-0.5 * size * size) * series, 0.0, size >= 14.0);
    return x * select(1.0 - tail, tail, x < 0.0);
}

// Metal's tanh overflows from about 44. In f32 it is 1 from 10 on.
fn safe_tanh(x: f32) -> f32 { return select(x, tanh(clamp(x, -10.0, 10.0)), is_finite(x)); }

fn safe_exp(x: f32) -> f32 { return select(x, exp(clamp(x, -120.0, 80.0)), is_finite(x)); }

// 1 - exp(x). A GPU's exp may be off by several units near 1, and a slow decay would compound that.
fn one_minus_exp(x: f32) -> f32 {
    let series = -x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x / 120.0))));
    return select(1.0 - safe_exp(x), series, abs(x) < 0.0625);
}

fn decay_of(log_decay: f32) -> f32 { return select(safe_exp(log_decay), 1.0 - one_minus_exp(log_decay), abs(log_decay) < 0.0625); }

fn softplus(x: f32) -> f32 {
    let y = safe_exp(-abs(x));
    // A GPU's log is only absolutely accurate near 1.
    let series = y * (1.0 - y * (0.5 - y * (1.0 / 3.0 - y * (0.25 - y * 0.2))));
    return select(x, max(x, 0.0) + select(log(1.0 + y), series, y < 0.0625), is_finite(x));
}

fn squared_relu(x: f32) -> f32 { return select(x, max(x, 0.0) * max(x, 0.0), is_finite(x)); }

fn signed_root(x: f32) -> f32 { return select(x, sign(x) * sqrt(max(abs(x), 1e-6)), is_finite(x)); }

fn safe_log(x: f32) -> f32 { return select(x, log(x), is_finite(x)); }

// WGSL promises no accuracy for the root of 0.
fn safe_sqrt(x: f32) -> f32 { return select(x, sqrt(x), is_finite(x) && x != 0.0); }

fn at_most(x: f32, limit: f32) -> f32 { return select(x, min(x, limit), is_finite(x)); }

// An integer in the order of the floats. It also orders NaNs, and takes -0 for 0.
fn order_of(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(bits | 0x80000000u, ~bits, bits > 0x80000000u);
}
