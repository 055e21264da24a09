// Small floats by their bits: the run-time compilers have no headers for them.

FUNCTION u32 short_at(IN(u8) bytes, u32 at) { return (u32)bytes[at] | (u32)bytes[at + 1] << 8; }
FUNCTION u32 word_at(IN(u8) bytes, u32 at) { return short_at(bytes, at) | short_at(bytes, at + 2) << 16; }
FUNCTION float signed_byte(u32 byte) { return (float)((int)(byte ^ 128) - 128); }

FUNCTION float widen(u32 bits) {
    u32 sign = (bits & 0x8000) << 16, exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 0) return from_bits(sign | to_bits((float)fraction * (1.0f / 16777216.0f)));
    return from_bits(sign | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
}

FUNCTION float half_at(IN(u8) bytes, u32 at) { return widen(short_at(bytes, at)); }

// To the nearest f16, with ties to even. The magnitude is at most 65504.
FUNCTION u32 narrow(float value) {
    u32 sign = to_bits(value) >> 16 & 0x8000, magnitude = to_bits(value) & 0x7fffffff;
    // Beside a half, the last bit of an f32 is worth the smallest f16, so the addition does the rounding.
    if (magnitude < 113u << 23) return sign | (to_bits(from_bits(magnitude) + 0.5f) - to_bits(0.5f));
    return sign | (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

FUNCTION bool is_finite(float value) { return (to_bits(value) >> 23 & 255) != 255; }

// Four bits of exponent and three of fraction, without a sign or a NaN.
FUNCTION float small_float(u32 bits) {
    u32 exponent = bits >> 3 & 15, fraction = bits & 7;
    return exponent == 0 ? (float)fraction / 512.0f : from_bits((exponent + 120) << 23 | fraction << 20);
}
