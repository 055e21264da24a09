// Reductions across a workgroup of `threads`, or across each of its `teams`. They leave the result in every thread.
//
// `shuffle` neighbouring threads first combine by subgroup shuffles. It is at most the smallest subgroup that
// the device may use, so any actual width from 4 to 128 gives the same result, and 1 is the portable form.
#set team_count = teams if teams is defined else 1
#set members = threads // team_count
#set groups = members // shuffle

#macro combine(op, a, b)
{{ a ~ " + " ~ b if op == "sum" else "max(" ~ a ~ ", " ~ b ~ ")" }}
{%- endmacro %}

// Defines `<op>_<name>` for each op, over `count` values of `type` at once.
//
// With `borrows`, the kernel lends workgroup memory of its own, through `<name>_partial` and `set_<name>_partial`.
#macro reductions(name, ops, type, count=1, borrows=false)
#set values = "array<" ~ type ~ ", " ~ count ~ ">" if count > 1 else type
#if groups > 1 and not borrows
var<workgroup> {{ name }}_partials: array<array<{{ type }}, {{ team_count * groups }}>, {{ count }}>;

fn {{ name }}_partial(nth: u32, at: u32) -> {{ type }} { return {{ name }}_partials[nth][at]; }
fn set_{{ name }}_partial(nth: u32, at: u32, value: {{ type }}) { {{ name }}_partials[nth][at] = value; }
#endif

#for op in ops
fn {{ op }}_{{ name }}(own: {{ values }}, thread: u32) -> {{ values }} {
#for i in range(count)
    var v{{ i }} = own{{ "[" ~ i ~ "]" if count > 1 else "" }};
#for mask in [1, 2, 4, 8, 16, 32, 64] if mask < shuffle
    v{{ i }} = {{ combine(op, "v" ~ i, "subgroupShuffleXor(v" ~ i ~ ", " ~ mask ~ "u)") }};
#endfor
#endfor
#if groups > 1
    let first = {{ "thread / " ~ members ~ "u * " ~ groups ~ "u" if team_count > 1 else "0u" }};
    workgroupBarrier();
    if (thread % {{ shuffle }}u == 0u) {
#for i in range(count)
        set_{{ name }}_partial({{ i }}u, thread / {{ shuffle }}u, v{{ i }});
#endfor
    }
    workgroupBarrier();
#if groups > 8
    let member = thread % {{ members }}u;
    if (member < {{ 8 * count }}u) {
        var folded = {{ name }}_partial(member / 8u, first + member % 8u);
        for (var at = member % 8u + 8u; at < {{ groups }}u; at += 8u) {
            folded = {{ combine(op, "folded", name ~ "_partial(member / 8u, first + at)") }};
        }
        set_{{ name }}_partial(member / 8u, first + member % 8u, folded);
    }
    workgroupBarrier();
#endif
#for i in range(count)
    v{{ i }} = {{ name }}_partial({{ i }}u, first);
#for at in range(1, [groups, 8] | min)
    v{{ i }} = {{ combine(op, "v" ~ i, name ~ "_partial(" ~ i ~ "u, first + " ~ at ~ "u)") }};
#endfor
#endfor
#if borrows
    workgroupBarrier();
#endif
#endif
    return {{ values }}({% for i in range(count) %}v{{ i }}, {% endfor %});
}
#endfor
#endmacro
