// Shows what the wrappers of platform.h give each thread of one group.

struct ProbeParams { u32 divisor; };

// For each thread: the width, the sum of its wave's thread numbers, and two ballots of its multiples of `divisor`,
// low word first. The second is masked to the thread's half of the wave, while the other half votes too.
KERNEL(probe, ProbeParams, OUT(u32) out) {
    u64 lower = ALL_LANES >> (LANES / 2), own_half = THREAD % LANES < LANES / 2 ? lower : ALL_LANES ^ lower;
    u64 whole = ballot(ALL_LANES, THREAD % p.divisor == 0), masked = ballot(own_half, THREAD % p.divisor == 0);
    out += 6 * THREAD;
    out[0] = LANES;
    out[1] = (u32)team_sum((float)THREAD, LANES);
    out[2] = (u32)whole;
    out[3] = (u32)(whole >> 32);
    out[4] = (u32)masked;
    out[5] = (u32)(masked >> 32);
}
