// Finds the top-k, top-p and min-p cut-offs by radix selection over the whole vocabulary, draws a token, and
// leaves it where the next step's gather reads it. A workgroup takes one output row.
//
// No barrier depends on what the threads have agreed on, which FXC refuses. And they agree through atomics: on an M1,
// `workgroupUniformLoad` of what one thread has stored can give the value from before.
#include "sampling/lib/sampling.wgsl"

@group(0) @binding(2) var<storage, read> scores: array<f32>; // [outputs, vocabulary]
@group(0) @binding(3) var<storage, read> summaries: array<Summary>; // [outputs, partitions]
@group(0) @binding(4) var<storage, read_write> records: array<vec2u>; // [slots, vocabulary]
@group(0) @binding(5) var<storage, read_write> tokens: array<u32>; // by slot, then by output row

#from "lib/reduce.wgsl" import reductions
{{ reductions("ranks", ["max"], "vec4u") }}
{{ reductions("masses", ["sum"], "f32") }}

const THREADS = 256u;
// Probabilities are added as integers, which makes the sums independent of the order of the atomics.
const WHOLE_MASS = 2147483648.0;

var<workgroup> bins: array<atomic<u32>, THREADS>;
var<workgroup> bin_totals: array<u32, 16>;
var<workgroup> chosen_bin: array<atomic<u32>, 3>; // bin, the weight still needed from it, its weight

// A score's rank is its `order_of`, which this undoes.
fn score_of(rank: u32) -> f32 { return bitcast<f32>(select(~rank, rank & 0x7fffffffu, rank >= 0x80000000u)); }

// Keeps the tokens of a higher rank, and those of this rank up to `last`.
struct Cut {
    rank: u32,
    last: u32,
}

fn keeps(cut: Cut, rank: u32, token: u32) -> bool { return rank > cut.rank || (rank == cut.rank && token <= cut.last); }

fn raised(cut: Cut, rank: u32) -> Cut { return Cut(max(cut.rank, rank), select(cut.last, NONE, rank > cut.rank)); }

// Partitions past the last repeat it.
fn summary_of(output: u32, part: u32) -> Summary { return summaries[output * params.partitions + min(part, params.partitions - 1u)]; }

#include "sampling/lib/candidates.wgsl"

// Runs its body, with `token` and `score`, for this thread's share of what `cut` keeps.
#macro each_kept(cut)
    if (candidates.token != NONE && keeps({{ cut }}, order_of(candidates.score), candidates.token)) {
        let token = candidates.token;
        let score = candidates.score;
{{ caller() }}
    }
    for (var part = thread; part < params.partitions && !candidates.are_listed; part += THREADS) {
        if (order_of(summary_of(output, part).highest) < {{ cut }}.rank) { continue; }
        for (var token = part; token < params.vocabulary; token += params.partitions) {
            let score = scores[output * params.vocabulary + token];
            if (keeps({{ cut }}, order_of(score), token)) {
{{ caller() }}
            }
        }
    }
#endmacro

// With a mass of 0, every token weighs 1.
fn weight_of(score: f32, top: u32, mass: f32) -> u32 {
    if (mass == 0.0) { return 1u; }
    return u32(exp(score - score_of(top)) / mass * WHOLE_MASS + 0.5);
}

// Leaves in `chosen_bin` the first bin at which the running weight reaches `goal`.
fn find_bin(goal: u32, thread: u32) {
    workgroupBarrier();
    let own = atomicLoad(&bins[thread]);
    var before = 0u;
    for (var bin = thread & ~15u; bin < thread; bin++) { before += atomicLoad(&bins[bin]); }
    if (thread % 16u == 15u) { bin_totals[thread / 16u] = before + own; }
    workgroupBarrier();
    var total = 0u;
    for (var group = 0u; group < 16u; group++) {
        total += bin_totals[group];
        if (group < thread / 16u) { before += bin_totals[group]; }
    }
    // Rounding can leave the total short of the goal.
    let reachable = min(goal, total);
    if (before < reachable && reachable <= before + own) {
        atomicStore(&chosen_bin[0], thread);
        atomicStore(&chosen_bin[1], reachable - before);
        atomicStore(&chosen_bin[2], own);
    }
    workgroupBarrier();
}

// A search for a cut, whose keys lie in `range`. They are ranks, or among ties inverted ids.
struct Search {
    cut: Cut,
    range: vec2u,
    needed: u32,
    among_ties: bool,
    is_done: bool,
}

// The bits of a key that lie below its bin.
fn shift_of(range: vec2u) -> u32 { return max(32u - countLeadingZeros(range.y - range.x), 8u) - 8u; }

fn fill_bins(search: Search, candidates: Candidates, top: u32, mass: f32, output: u32, thread: u32) {
    let range = search.range;
    let shift = shift_of(range);
#call each_kept("search.cut")
                let key = select(order_of(score), ~token, search.among_ties);
                if (key >= range.x && key <= range.y && (!search.among_ties || order_of(score) == search.cut.rank)) {
                    atomicAdd(&bins[(range.y - key) >> shift], weight_of(score, top, mass));
                }
#endcall
}

fn within_chosen_bin(before: Search, top: u32, mass: f32) -> Search {
    let shift = shift_of(before.range);
    let high = before.range.y - (atomicLoad(&chosen_bin[0]) << shift);
    let low = high - min(high - before.range.x, (1u << shift) - 1u);
    var search = Search(before.cut, vec2(low, high), atomicLoad(&chosen_bin[1]), before.among_ties, false);
    if (search.among_ties) {
        search.cut.last = min(search.cut.last, ~low);
    } else {
        search.cut = raised(search.cut, low);
    }
    let spare = atomicLoad(&chosen_bin[2]) - search.needed;
    search.is_done = spare == 0u;
    if (spare > 0u && shift == 0u) {
        search.is_done = search.among_ties || spare < weight_of(score_of(search.cut.rank), top, mass);
        search.among_ties = true;
        search.range = vec2(~(params.vocabulary - 1u), NONE);
    }
    return search;
}

// Narrows `outer` to the fewest tokens, best first, that weigh `goal`: 8 bits of the rank at a time, and then,
// if the cut falls among equal scores, 8 bits of the id at a time.
fn narrow(outer: Cut, candidates: Candidates, top: u32, mass: f32, goal: u32, failed: bool, output: u32, thread: u32) -> Cut {
    var search = Search(outer, vec2(outer.rank, top), goal, false, failed);
    for (var round = 0u; round < 8u; round++) {
        atomicStore(&bins[thread], 0u);
        workgroupBarrier();
        if (!search.is_done) { fill_bins(search, candidates, top, mass, output, thread); }
        find_bin(search.needed, thread);
        if (!search.is_done) { search = within_chosen_bin(search, top, mass); }
    }
    return search.cut;
}

// The sum of exp(score - highest) over this thread's share of the whole vocabulary.
fn whole_mass(highest: f32, output: u32, thread: u32) -> f32 {
    var mass = 0.0;
    for (var first = thread; first < params.partitions; first += BATCH * THREADS) {
#for u in range(8)
        let summary{{ u }} = summary_of(output, first + {{ u }}u * THREADS);
#endfor
#for u in range(8)
        mass += select(0.0, summary{{ u }}.mass * exp(summary{{ u }}.highest - highest), first + {{ u }}u * THREADS < params.partitions);
#endfor
    }
    return mass;
}

// This thread's best token, with noise, among those that the cut-offs keep. `top` is the highest rank of all, and
// `own_top` that of the thread's partitions.
fn best_kept(draw: Draw, top: u32, own_top: u32, failed: bool, output: u32, thread: u32) -> vec2u {
    let highest = score_of(top);
    let has_top_k = draw.top_k != 0u && draw.top_k < params.vocabulary;
    // All the tokens below the first of these together hold less than what top-p drops.
    let negligible = highest + log(max(1.0 - draw.top_p, 1e-9) / f32(params.vocabulary)) - 1.0;
    let lowest = max(select(0u, order_of(negligible), draw.top_p < 1.0), order_of(highest + draw.log_min_p));
    // Top-p is a share of all that top-k keeps, so those tokens are listed even if they are negligible.
    var cut = Cut(lowest, NONE);
    if (has_top_k) { cut.rank = floor_for(draw.top_k, own_top, thread); }
    let candidates = list_candidates(cut.rank, output, thread);

    if (has_top_k) { cut = narrow(cut, candidates, top, 0.0, draw.top_k, failed, output, thread); }
    var mass = 0.0;
    if (draw.top_p < 1.0 && has_top_k) {
#call each_kept("cut")
                mass += exp(score - highest);
#endcall
    } else if (draw.top_p < 1.0) {
        mass = whole_mass(highest, output, thread);
    }
    cut = raised(cut, lowest);
    if (draw.top_p < 1.0) {
        let goal = max(u32(draw.top_p * WHOLE_MASS), 1u);
        cut = narrow(cut, candidates, top, sum_masses(mass, thread), goal, failed, output, thread);
    }

    var best = vec2(0u);
#call each_kept("cut")
                best = better(best, vec2(order_of(with_gumbel_noise(draw, token, score)), ~token));
#endcall
    return best;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let output = id.y;
    let draw = draw_of(output);

    var best = vec2(0u);
    var top = 0u;
    var failed = 0u;
    for (var first = thread; first < params.partitions; first += BATCH * THREADS) {
#for u in range(8)
        let summary{{ u }} = summary_of(output, first + {{ u }}u * THREADS);
#endfor
#for u in range(8)
        best = better(best, vec2(order_of(summary{{ u }}.best), ~summary{{ u }}.winner));
        top = max(top, select(0u, order_of(summary{{ u }}.highest), first + {{ u }}u * THREADS < params.partitions));
        failed |= u32(summary{{ u }}.winner == NONE);
#endfor
    }
    var overall = max_ranks(vec4(best.x, top, 0u, failed), thread);

    if (draw.truncates) {
        best = best_kept(draw, overall.y, top, overall.w != 0u, output, thread);
        overall.x = max_ranks(vec4(best.x), thread).x;
    }
    let winner = ~max_ranks(vec4(select(0u, best.y, best.x == overall.x)), thread).x;

    if (thread == 0u) {
        let token = select(NONE, winner, overall.w == 0u);
        // A sequence that verifies draft tokens has several draws.
        if (output + 1u == batch.counts[1] || draw_word(output + 1u, 0u) != draw.slot) { tokens[draw.slot] = token; }
        tokens[params.results_at + output] = token;
        if (draw.uses_records && token != NONE) { records[draw.slot * params.vocabulary + token].y += 2u; }
    }
}
