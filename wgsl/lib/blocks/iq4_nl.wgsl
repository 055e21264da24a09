// Fields: an f16 scale, then 16 bytes of nibbles.

fn decode_iq4_nl(at: UnitAt) -> Unit {
    let record = record_of(at, 1u, 18u);
    return iq4_unit(field16(record + 2u, at.lane), half_field(record, at.lane));
}
