// One weight of any type, from blocks as the file stores them. WGSL reads repacked tiles, so the two share no layout.

// As in ggml.
enum WeightType {
    F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8,
    Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13, Q6_K = 14,
    IQ2_XXS = 16, IQ2_XS = 17, IQ3_XXS = 18, IQ1_S = 19, IQ4_NL = 20, IQ3_S = 21, IQ2_S = 22, IQ4_XS = 23, IQ1_M = 29,
    BF16 = 30, TQ1_0 = 34, TQ2_0 = 35, MXFP4 = 39, NVFP4 = 40, Q1_0 = 41, Q2_0 = 42, F8_E4M3 = 43,
};

struct Matrix { u32 type, block_values, block_bytes, columns; };

// Value `i` of `2 * span` nibbles, of which the low ones come first.
FUNCTION u32 nibble(IN(u8) bytes, u32 i, u32 span) { return bytes[i % span] >> (i / span * 4) & 15; }
FUNCTION u32 bit(IN(u8) bytes, u32 i) { return bytes[i / 8] >> (i % 8) & 1; }
// Value `i` of 256, where each 32 bytes hold four runs of 32 values.
FUNCTION u32 two_bits(IN(u8) bytes, u32 i) { return bytes[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3; }
FUNCTION float odd(u32 number) { return (float)(2 * number + 1); }
FUNCTION float with_sign(u32 magnitude, u32 is_negative) { return is_negative ? -(float)magnitude : (float)magnitude; }

// The eighth sign is not stored. It makes the number of minuses even.
FUNCTION u32 sign_of_seven(u32 signs, u32 i) { return (i == 7 ? count_bits(signs & 127) : signs >> i) & 1; }

FUNCTION float iq4_level(u32 code) {
    u32 four = code < 4 ? 0xbfad9881u : code < 8 ? 0xf6eaddcfu : code < 12 ? 0x26190d01u : 0x71594535u;
    return signed_byte(four >> (code % 4 * 8) & 255);
}

FUNCTION float fp4_level(u32 code) { return 0.5f * with_sign(0xc8643210u >> (code % 8 * 4) & 15, code / 8); }

FUNCTION float k_quant(u32 type, IN(u8) b, u32 i) {
    u32 run = i / 32, pair = i / 16;
    if (type == Q2_K) {
        return half_at(b, 80) * (b[pair] & 15) * two_bits(b + 16, i) - half_at(b, 82) * (b[pair] >> 4);
    }
    if (type == Q3_K) {
        u32 scale = nibble(b + 96, pair, 8) | (b[104 + pair % 4] >> (pair / 4 * 2) & 3) << 4;
        u32 code = two_bits(b + 32, i) | (b[i % 32] >> run & 1) << 2;
        return half_at(b, 108) * (scale - 32.0f) * (code - 4.0f);
    }
    if (type == Q6_K) {
        u32 code = nibble(b + i / 128 * 64, i % 128, 64) | two_bits(b + 128, i) << 4;
        return half_at(b, 208) * signed_byte(b[192 + pair]) * (code - 32.0f);
    }
    u32 scale = run < 4 ? b[4 + run] & 63 : (b[8 + run] & 15) | b[run] >> 6 << 4;
    u32 minimum = run < 4 ? b[8 + run] & 63 : b[8 + run] >> 4 | b[4 + run] >> 6 << 4;
    u32 code = nibble(b + (type == Q5_K ? 48 : 16) + i / 64 * 32, i % 64, 32);
    if (type == Q5_K) code |= (b[16 + i % 32] >> run & 1) << 4;
    return half_at(b, 0) * scale * code - half_at(b, 2) * minimum;
}

// `book` is the type's own codebook, with a byte for each value. IQ1's holds its values plus one.
FUNCTION float codebook_quant(u32 type, IN(u8) b, u32 i, IN(u8) book) {
    u32 run = i / 32, octet = i / 8, within = octet % 4, place = i % 8;
    if (type == IQ1_M) {
        u32 high = b[32 + octet / 2] >> (octet % 2 * 4) & 15;
        u32 factor = b[49] >> 4 | b[51] >> 4 << 4 | b[53] >> 4 << 8 | b[55] >> 4 << 12;
        float level = book[8 * (b[octet] | (high & 7) << 8) + place] - (high & 8 ? 1.125f : 0.875f);
        return widen(factor) * odd(short_at(b, 48 + i / 64 * 2) >> (i / 16 % 4 * 3) & 7) * level;
    }
    float factor = half_at(b, 0);
    if (type == IQ1_S) {
        u32 extra = short_at(b, 34 + 2 * run), entry = b[2 + octet] | (extra >> (3 * within) & 7) << 8;
        return factor * odd(extra >> 12 & 7) * (book[8 * entry + place] - (extra >> 15 ? 1.125f : 0.875f));
    }
    if (type == IQ2_XXS) {
        u32 extra = word_at(b, 6 + 8 * run), level = book[8 * b[2 + 8 * run + within] + place];
        return factor * odd(extra >> 28) / 8 * with_sign(level, sign_of_seven(extra >> (7 * within), place));
    }
    if (type == IQ2_XS) {
        u32 both = short_at(b, 2 + 2 * octet), level = book[8 * (both & 511) + place];
        return factor * odd(nibble(b + 66 + run, within / 2, 1)) / 8 * with_sign(level, sign_of_seven(both >> 9, place));
    }
    if (type == IQ2_S) {
        u32 level = book[8 * (b[2 + octet] | (b[66 + run] >> (2 * within) & 3) << 8) + place];
        return factor * odd(nibble(b + 74 + run, within / 2, 1)) / 8 * with_sign(level, bit(b + 34, i));
    }
    if (type == IQ3_XXS) {
        u32 extra = word_at(b, 66 + 4 * run), level = book[4 * b[2 + i / 4] + i % 4];
        return factor * odd(extra >> 28) / 4 * with_sign(level, sign_of_seven(extra >> (7 * within), place));
    }
    u32 level = book[4 * (b[2 + i / 4] | bit(b + 66, i / 4) << 8) + i % 4];
    return factor * odd(nibble(b + 106 + run / 2, run % 2, 1)) * with_sign(level, bit(b + 74, i));
}

// A byte is a fraction of 256, whose digits in base 3 are the codes.
FUNCTION u32 ternary_digit(IN(u8) b, u32 i) {
    u32 first = i < 160 ? 0 : i < 240 ? 160 : 240, span = i < 160 ? 32 : i < 240 ? 16 : 4;
    u32 fraction = b[first / 5 + (i - first) % span];
    for (u32 digit = (i - first) / span; digit > 0; digit--) fraction = fraction * 3 & 255;
    return fraction * 3 >> 8;
}

LARGE_FUNCTION float block_value(u32 type, IN(u8) b, u32 i, IN(u8) book) {
    switch (type) {
    case F32: return from_bits(word_at(b, 0));
    case F16: return half_at(b, 0);
    case BF16: return from_bits(short_at(b, 0) << 16);
    case F8_E4M3: return (b[0] & 127) == 127 ? widen(0x7e00) : b[0] & 128 ? -small_float(b[0]) : small_float(b[0]);
    case Q8_0: return half_at(b, 0) * signed_byte(b[2 + i]);
    case Q4_0: return half_at(b, 0) * (nibble(b + 2, i, 16) - 8.0f);
    case Q4_1: return half_at(b, 0) * nibble(b + 4, i, 16) + half_at(b, 2);
    case Q5_0: return half_at(b, 0) * ((nibble(b + 6, i, 16) | bit(b + 2, i) << 4) - 16.0f);
    case Q5_1: return half_at(b, 0) * (nibble(b + 8, i, 16) | bit(b + 4, i) << 4) + half_at(b, 2);
    case Q2_0: return half_at(b, 0) * ((b[2 + i / 4] >> (i % 4 * 2) & 3) - 1.0f);
    case Q1_0: return bit(b + 2, i) ? half_at(b, 0) : -half_at(b, 0);
    case TQ2_0: return half_at(b, 64) * (two_bits(b, i) - 1.0f);
    case TQ1_0: return half_at(b, 52) * (ternary_digit(b, i) - 1.0f);
    case IQ4_NL: return half_at(b, 0) * iq4_level(nibble(b + 2, i, 16));
    case IQ4_XS: {
        u32 run = i / 32, scale = (word_at(b, 4) >> (4 * run) & 15) | (short_at(b, 2) >> (2 * run) & 3) << 4;
        return half_at(b, 0) * (scale - 32.0f) * iq4_level(nibble(b + 8 + 16 * run, i % 32, 16));
    }
    case MXFP4: return from_bits(b[0] == 0 ? 1u << 22 : (u32)b[0] << 23) * fp4_level(nibble(b + 1, i, 16));
    case NVFP4: {
        float scale = b[i / 16] == 127 ? 0.0f : small_float(b[i / 16]);
        return scale * fp4_level(nibble(b + 4 + i / 16 * 8, i % 16, 8));
    }
    case Q2_K: case Q3_K: case Q4_K: case Q5_K: case Q6_K: return k_quant(type, b, i);
    case IQ1_S: case IQ1_M: case IQ2_XXS: case IQ2_XS: case IQ2_S: case IQ3_XXS: case IQ3_S:
        return codebook_quant(type, b, i, book);
    default: return widen(0x7e00);
    }
}

FUNCTION float weight_at(Matrix m, IN(u8) weights, IN(u8) book, u32 row, u32 column) {
    u64 block = (u64)row * (m.columns / m.block_values) + column / m.block_values;
    return block_value(m.type, weights + block * m.block_bytes, column % m.block_values, book);
}
