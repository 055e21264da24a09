// Pairs of f16 values in a word. WGSL lets a GPU flush subnormal ones, which would zero the blocks with the smallest
// scales. On such a GPU, `soft_subnormals` converts them by integer arithmetic.

#if soft_subnormals is defined
const SMALLEST_HALF = 0x1p-24f;
const SMALLEST_NORMAL_HALF = 0x1p-14f;

fn unpack_halves(word: u32) -> vec2f {
    let halves = vec2(word & 0xffffu, word >> 16u);
    let step = select(vec2(SMALLEST_HALF), vec2(-SMALLEST_HALF), halves >= vec2(0x8000u));
    return select(unpack2x16float(word), step * vec2f(halves & vec2(0x3ffu)), (halves & vec2(0x7c00u)) == vec2(0u));
}

fn pack_halves(values: vec2f) -> u32 {
    let packed = pack2x16float(values);
    let signs = (bitcast<vec2u>(values) >> vec2(16u)) & vec2(0x8000u);
    let small = signs | vec2u(round(min(abs(values), vec2(SMALLEST_NORMAL_HALF)) / SMALLEST_HALF));
    let halves = select(vec2(packed & 0xffffu, packed >> 16u), small, abs(values) < vec2(SMALLEST_NORMAL_HALF));
    return halves.x | (halves.y << 16u);
}
#else
fn unpack_halves(word: u32) -> vec2f { return unpack2x16float(word); }
fn pack_halves(values: vec2f) -> u32 { return pack2x16float(values); }
#endif

fn unpack_quad(words: vec2u) -> vec4f { return vec4(unpack_halves(words.x), unpack_halves(words.y)); }
fn pack_quad(values: vec4f) -> vec2u { return vec2(pack_halves(values.xy), pack_halves(values.zw)); }
