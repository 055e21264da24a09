// Lists the tokens at or above a floor, so that each thread holds one of them and the search for a cut-off reads no
// memory. If there are more than threads, there is no list.

struct Candidates {
    are_listed: bool,
    // This thread's, or NONE. They are in order of rank, so that sums over them do not vary from run to run.
    token: u32,
    score: f32,
}

var<workgroup> list_lengths: array<atomic<u32>, 2>; // of partitions, and of tokens
var<workgroup> listed_parts: array<u32, THREADS>;
var<workgroup> listed: array<vec2u, THREADS>; // as `better` takes them
var<workgroup> sorted: array<vec2u, THREADS>;

// Candidates are (rank, inverted token), so that the larger wins and a tie goes to the lowest id.
fn beats(a: vec2u, b: vec2u) -> bool { return (a.x > b.x) | ((a.x == b.x) & (a.y > b.y)); }
fn better(a: vec2u, b: vec2u) -> vec2u { return select(a, b, beats(b, a)); }

// Sorts the first `count` of `listed` into `sorted`, best first. Each counts those that beat it.
fn sort_listed(count: u32, thread: u32) {
    workgroupBarrier();
    if (thread < count) {
        let own = listed[thread];
        var place = 0u;
        for (var other = 0u; other < count; other++) { place += u32(beats(listed[other], own)); }
        sorted[place] = own;
    }
    workgroupBarrier();
}

// A rank that at least `count` tokens reach, since that many threads have one. `own` is the thread's highest.
fn floor_for(count: u32, own: u32, thread: u32) -> u32 {
    listed[thread] = vec2(own, thread);
    sort_listed(THREADS, thread);
    return select(0u, sorted[min(count, THREADS) - 1u].x, count <= THREADS);
}

// The place of a new entry in one of the two lists. It is THREADS or more if the list is full.
fn next_place(list: u32) -> u32 { return atomicAdd(&list_lengths[list], 1u); }

fn list_candidates(lowest: u32, output: u32, thread: u32) -> Candidates {
    if (thread < 2u) { atomicStore(&list_lengths[thread], 0u); }
    workgroupBarrier();
    for (var first = thread; first < params.partitions; first += BATCH * THREADS) {
        // A bit for each, so that all the loads come before the first branch.
        var reached = 0u;
#for u in range(8)
        reached |= u32(order_of(summary_of(output, first + {{ u }}u * THREADS).highest) >= lowest) << {{ u }}u;
#endfor
        for (; reached != 0u; reached &= reached - 1u) {
            let part = first + firstTrailingBit(reached) * THREADS;
            if (part >= params.partitions) { break; }
            let place = next_place(0u);
            if (place < THREADS) { listed_parts[place] = part; }
        }
    }
    workgroupBarrier();

    // 32 neighbouring threads take the tokens of a partition.
    let parts = atomicLoad(&list_lengths[0]);
    for (var first = thread / 32u; first < parts && parts <= THREADS; first += BATCH * THREADS / 32u) {
#for u in range(8)
        let token{{ u }} = listed_parts[min(first + {{ 8 * u }}u, parts - 1u)] + thread % 32u * params.partitions;
        let rank{{ u }} = order_of(scores[output * params.vocabulary + min(token{{ u }}, params.vocabulary - 1u)]);
#endfor
#for u in range(8)
        if (first + {{ 8 * u }}u < parts && token{{ u }} < params.vocabulary && rank{{ u }} >= lowest) {
            let place = next_place(1u);
            if (place < THREADS) { listed[place] = vec2(rank{{ u }}, ~token{{ u }}); }
        }
#endfor
    }
    workgroupBarrier();

    let count = atomicLoad(&list_lengths[1]);
    let are_listed = parts <= THREADS && count <= THREADS;
    sort_listed(select(0u, count, are_listed), thread);
    let own = sorted[thread];
    return Candidates(are_listed, select(NONE, ~own.y, are_listed && thread < count), score_of(own.x));
}
