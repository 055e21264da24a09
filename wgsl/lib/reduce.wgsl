// Reductions across a workgroup of `threads`. They leave the result in every thread.
//
// `shuffle` neighbouring threads first combine by subgroup shuffles. It is at most the smallest subgroup that
// the device may use, so any actual width from 4 to 128 gives the same result, and 1 is the portable form.
#set groups = threads // shuffle

#macro combine(op, a, b)
{{ a ~ " + " ~ b if op == "sum" else "max(" ~ a ~ ", " ~ b ~ ")" }}
{%- endmacro %}

// Defines `<op>_<name>` for each op, over `count` values of `type` at once.
#macro reductions(name, ops, type, count=1)
#set values = "array<" ~ type ~ ", " ~ count ~ ">" if count > 1 else type
#if groups > 1
var<workgroup> {{ name }}_partials: array<array<{{ type }}, {{ groups }}>, {{ count }}>;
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
    workgroupBarrier();
    if (thread % {{ shuffle }}u == 0u) {
#for i in range(count)
        {{ name }}_partials[{{ i }}][thread / {{ shuffle }}u] = v{{ i }};
#endfor
    }
    workgroupBarrier();
#if groups > 8
    if (thread < {{ 8 * count }}u) {
        let partials = &{{ name }}_partials[thread / 8u];
        var folded = (*partials)[thread % 8u];
        for (var at = thread % 8u + 8u; at < {{ groups }}u; at += 8u) {
            folded = {{ combine(op, "folded", "(*partials)[at]") }};
        }
        (*partials)[thread % 8u] = folded;
    }
    workgroupBarrier();
#endif
#for i in range(count)
    v{{ i }} = {{ name }}_partials[{{ i }}][0];
#for at in range(1, [groups, 8] | min)
    v{{ i }} = {{ combine(op, "v" ~ i, name ~ "_partials[" ~ i ~ "][" ~ at ~ "]") }};
#endfor
#endfor
#endif
    return {{ values }}({% for i in range(count) %}v{{ i }}, {% endfor %});
}
#endfor
#endmacro
