// The codebooks of the IQ1, IQ2 and IQ3 types, which lie at the start of `constants` with a byte for each value.

#for name in codebooks
const {{ name }} = {{ codebooks[name] }}u;
#endfor

fn entry4(book: u32, index: u32) -> u32 { return constants[book + index / 4u][index % 4u]; }

fn entry8(book: u32, index: u32) -> vec2u {
    let both = constants[book + index / 2u];
    return select(both.xy, both.zw, index % 2u == 1u);
}

fn bytes_of(word: u32) -> vec4u { return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u); }

fn entries4(book: u32, at: vec4u) -> vec4u {
    return vec4(entry4(book, at.x), entry4(book, at.y), entry4(book, at.z), entry4(book, at.w));
}

fn entries8(book: u32, at: vec2u) -> vec4u { return vec4(entry8(book, at.x), entry8(book, at.y)); }

// Seven stored signs, and an eighth that makes the number of minuses even.
fn with_parity(signs: vec4u) -> vec4u {
    let stored = signs & vec4(127u);
    return stored | (countOneBits(stored) << vec4(7u));
}

// Sixteen magnitudes with a sign each from the low bytes of `signs`, plus 128.
fn with_signs(magnitudes: vec4u, signs: vec2u) -> vec4u {
    // The product puts four bits in four bytes.
    let negative = (((signs.xxyy >> vec4(0u, 4u, 0u, 4u)) & vec4(15u)) * 0x00204081u) & BYTE_ONES;
    return ((magnitudes | (128u * BYTE_ONES)) ^ (255u * negative)) + negative;
}

fn signed_unit(low: vec4u, high: vec4u, signs: vec4u, scale: vec2f) -> Unit {
    return byte_unit(with_signs(low, signs.xy), with_signs(high, signs.zw), scale, -128.0 * scale);
}

fn odd(numbers: vec2u) -> vec2f { return vec2f(2u * numbers + 1u); }

// `scales` has a nibble for each half.
fn iq2_unit(book: u32, indices: vec4u, signs: vec4u, factor: f32, scales: u32) -> Unit {
    let scale = 0.125 * factor * odd(vec2(scales, scales >> 4u) & vec2(15u));
    return signed_unit(entries8(book, indices.xy), entries8(book, indices.zw), signs, scale);
}

// `high` has three more bits of each index, then whether its entry is shifted down by an eighth rather than up.
fn iq1_unit(low: u32, high: vec4u, scale: vec2f) -> Unit {
    let indices = bytes_of(low) | ((high & vec4(7u)) << vec4(8u));
    let shifts = select(2u * BYTE_ONES, vec4(0u), (high & vec4(8u)) != vec4(0u));
    let first = 8u * entries8(IQ1, indices.xy) + shifts.xxyy;
    return byte_unit(first, 8u * entries8(IQ1, indices.zw) + shifts.zzww, 0.125 * scale, -1.125 * scale);
}
