// Fields: an f16 factor, 8 × four indices, 8 × 32 signs, 8 × the indices' top bit pairs, then 8 × two scales.

fn decode_iq2_s(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 82u);
    let part = at.unit % 8u;
    let tops = (vec4(field1(record + 66u + part, at.lane)) << vec4(8u, 6u, 4u, 2u)) & vec4(0x300u);
    let indices = bytes_of(field4(record + 2u + part * 4u, at.lane)) | tops;
    let signs = bytes_of(field4(record + 34u + part * 4u, at.lane));
    return iq2_unit(IQ2S, indices, signs, half_field(record, at.lane), field1(record + 74u + part, at.lane));
}
