// How the threads of a team of attention exchange values.

// A value for each of a team's queries.
// Give it values with `array(…)`. Under this name too, naga's HLSL would define that constructor twice.
alias ByQuery = array<vec4f, VECTORS>;

// For each thread: the softmax weights of a page, and at the end the sums. The dimensions are those of the loop over
// values, which then has few indices to clamp.
var<workgroup> shares: array<array<array<array<vec4f, SETS>, VALUE_BATCH>, TEAMS * PARTS * VALUE_TURNS>, VECTORS>;

fn share_of(v: u32, thread: u32) -> vec4f { return shares[v][thread / (SETS * VALUE_BATCH)][thread / SETS % VALUE_BATCH][thread % SETS]; }

fn set_share(v: u32, thread: u32, value: vec4f) {
    shares[v][thread / (SETS * VALUE_BATCH)][thread / SETS % VALUE_BATCH][thread % SETS] = value;
}

// Without shuffles, a reduction needs as much memory as `shares`, and there is no room for both.
#from "lib/reduce.wgsl" import reductions
{{ reductions("keys", ["max", "sum"], "vec4f", vectors, shuffle == 1) }}
#if shuffle == 1
fn keys_partial(v: u32, thread: u32) -> vec4f { return share_of(v, thread); }
fn set_keys_partial(v: u32, thread: u32, value: vec4f) { set_share(v, thread, value); }
#endif

#for op in ["max", "sum"]
fn team_{{ op }}(own: ByQuery, thread: u32) -> ByQuery { return {{ "array(" ~ op ~ "_keys(own[0], thread))" if vectors == 1 else op ~ "_keys(own, thread)" }}; }
#endfor
