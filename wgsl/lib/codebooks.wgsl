// The codebooks of the IQ1, IQ2 and IQ3 types, which lie at the start of `constants` with a byte for each value.

#for name in codebooks
const {{ name }} = {{ codebooks[name] }}u;
#endfor

fn entry4(book: u32, index: u32) -> u32 { return constants[book + index / 4u][index % 4u]; }

fn entry8(book: u32, index: u32) -> vec2u {
    let both = constants[book + index / 2u];
    return select(both.xy, both.zw, index % 2u == 1u);
}

fn entries4(book: u32, at: vec4u) -> vec4u {
    return vec4(entry4(book, at.x), entry4(book, at.y), entry4(book, at.z), entry4(book, at.w));
}

fn entries8(book: u32, at: vec2u) -> vec4u { return vec4(entry8(book, at.x), entry8(book, at.y)); }

// A half's two bytes of a word that has four for the unit.
fn byte_pair(word: u32, half: u32) -> vec2u { return bytes_of(word >> (16u * half)).xy; }

// Seven stored signs, and an eighth that makes the number of minuses even.
fn with_parity(signs: vec2u) -> vec2u {
    let seven = signs & vec2(127u);
    return seven | (countOneBits(seven) << vec2(7u));
}

// A half's signs, from a word that has four times seven.
fn seven_signs(word: u32, half: u32) -> vec2u { return with_parity(vec2(word >> (14u * half)) >> vec2(0u, 7u)); }

// Sixteen magnitudes with a sign each from the low bytes of `signs`.
fn with_signs(magnitudes: vec4u, signs: vec2u, scale: f32) -> Codes {
    // The product puts four bits in four bytes.
    let negative = (((signs.xxyy >> vec4(0u, 4u, 0u, 4u)) & vec4(15u)) * 0x00204081u) & BYTE_ONES;
    return centered(((magnitudes | (128u * BYTE_ONES)) ^ (255u * negative)) + negative, scale, 128u);
}

fn odd(number: u32) -> f32 { return f32(2u * number + 1u); }

// The scale is the low nibble of `scales`.
fn iq2_codes(book: u32, indices: vec2u, signs: vec2u, factor: f32, scales: u32) -> Codes {
    return with_signs(entries8(book, indices), signs, 0.125 * factor * odd(scales & 15u));
}

// `high` has three more bits of each index, then whether its entry is shifted down by an eighth rather than up.
fn iq1_codes(low: vec2u, high: vec2u, scale: f32) -> Codes {
    let shifts = select(2u * BYTE_ONES.xy, vec2(0u), (high & vec2(8u)) != vec2(0u));
    return centered(8u * entries8(IQ1, low | ((high & vec2(7u)) << vec2(8u))) + shifts.xxyy, 0.125 * scale, 9u);
}
