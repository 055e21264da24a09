// Lists the entries that a mask keeps, in order. A workgroup takes a row, THREADS entries at a time.
//
// Each set of lanes votes, by a subgroup ballot of any width or, with a `shuffle` of 1, in workgroup memory. A kept
// entry's place is then the votes of the sets before its own, and those of the lanes before it.
#include "lib/batch.wgsl"

struct Params {
    stride: u32,
    space: u32,
    @align(16) mask: Mask,
}

@group(0) @binding(2) var<storage, read> flags: array<f32>;
@group(0) @binding(3) var<storage, read_write> lists: array<u32>;

#include "lib/mask.wgsl"

const THREADS = {{ threads }}u;
// Subgroups may be wider than this, and never narrower.
const LANES = {{ lanes }}u;

var<workgroup> votes: array<u32, THREADS / LANES>;

// The bits of a ballot that belong to the lanes before this one. A ballot has up to 128, in four words.
fn lanes_before(lane: u32) -> vec4u {
    let word = vec4(0u, 1u, 2u, 3u);
    let partial = select(vec4(0u), vec4((1u << (lane % 32u)) - 1u), word == vec4(lane / 32u));
    return select(partial, vec4(NONE), word < vec4(lane / 32u));
}

fn count(ballot: vec4u) -> u32 { return dot(countOneBits(ballot), vec4(1u)); }

#if shuffle == 1
var<workgroup> ballots: array<atomic<u32>, 4u * THREADS / LANES>;

fn ballot_of(kept: bool, thread: u32) -> vec4u {
    let first = thread / LANES * 4u;
    if (thread % LANES < 4u) { atomicStore(&ballots[first + thread % LANES], 0u); }
    workgroupBarrier();
    if (kept) { atomicOr(&ballots[first + thread % LANES / 32u], 1u << (thread % LANES % 32u)); }
    workgroupBarrier();
    return vec4({% for word in range(4) %}atomicLoad(&ballots[first + {{ word }}u]), {% endfor %});
}
#endif

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) thread: u32,
#if shuffle > 1
    @builtin(subgroup_size) lanes: u32,
#endif
) {
#if shuffle == 1
    let lanes = LANES;
#endif
    let entries = (row_index(token_row(params.space, id.y)) + 1u) / params.stride;
    var listed = 0u;
    for (var first = 0u; first < entries; first += THREADS) {
        let entry = first + thread;
        let kept = entry < entries && is_kept(id.y, entry, entries);
        let ballot = {{ "subgroupBallot(kept)" if shuffle > 1 else "ballot_of(kept, thread)" }};
        if (thread % lanes == 0u) { votes[thread / lanes] = count(ballot); }
        workgroupBarrier();
        var place = listed + count(ballot & lanes_before(thread % lanes));
        for (var other = 0u; other < THREADS / lanes; other++) {
            place += select(0u, votes[other], other < thread / lanes);
            listed += votes[other];
        }
        if (kept && place < params.mask.capacity) { lists[list_start(id.y) + 1u + place] = entry; }
        workgroupBarrier();
    }
    if (thread == 0u) { lists[list_start(id.y)] = listed; }
}
