// Reductions over lanes and groups. Every thread of the wave, or of the group, must call them together.

#define ALL_LANES (~(u64)0 >> (64 - LANES))
// The length of the `partial` arrays.
#define MOST_WAVES (GROUP / 32)
// Finite, so that differences of it are numbers.
#define LOWEST (-3.0e38f)

FUNCTION u32 least(u32 a, u32 b) { return a < b ? a : b; }
FUNCTION u32 groups_of(u32 count, u32 size) { return (count + size - 1) / size; }

// Over each run of `team` lanes, a power of two.
FUNCTION float team_sum(float value, u32 team) {
    for (u32 distance = team / 2; distance > 0; distance /= 2) value += shuffle_xor(value, distance);
    return value;
}

FUNCTION float group_sum(float value, u32 me, LOCAL float* partial) {
    value = team_sum(value, LANES);
    if (me % LANES == 0) partial[me / LANES] = value;
    group_barrier();
    float sum = 0.0f;
    for (u32 wave = 0; wave < GROUP / LANES; wave++) sum += partial[wave];
    group_barrier();
    return sum;
}

FUNCTION float group_max(float value, u32 me, LOCAL float* partial) {
    for (u32 distance = LANES / 2; distance > 0; distance /= 2) value = fmaxf(value, shuffle_xor(value, distance));
    if (me % LANES == 0) partial[me / LANES] = value;
    group_barrier();
    for (u32 wave = 0; wave < GROUP / LANES; wave++) value = fmaxf(value, partial[wave]);
    group_barrier();
    return value;
}
