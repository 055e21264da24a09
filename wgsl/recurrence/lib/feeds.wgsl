// A feed is one input of a recurrence, such as its queries or its gate, with the ops before it fused in.
//
// Defines `read_<name>(row, column)` for each of `feeds`: an expression, which may read a causal convolution of another.
// It has no branch and no store, so the loads of all a kernel's feeds can be in flight together. On a span's last row,
// `keep_<name>` then stores that convolution's history. `feed_<name>` does both.
#include "lib/formula.wgsl"

#for feed in feeds
#set name = feed.name
#set history = feed.taps - 1
struct Read_{{ name }} {
    value: f32,
#if feed.taps
    history: array<f32, {{ history }}>,
#endif
}

#if feed.taps
fn input_{{ name }}(row: u32, column: u32) -> f32 { return {{ feed.input }}; }

#endif
fn read_{{ name }}(row: u32, column: u32) -> Read_{{ name }} {
    var products = vec2(0.0);
    var read: Read_{{ name }};
#if feed.taps
    let shape = params.leaves[{{ feed.leaf }}]; // taps, history, channels, columns
    let span = span_of(row_span(row));
    let channel = column % shape.z;
    let before = select(span.before, 0u, span.before == NONE) * params.slot_size + shape.y + channel;
    let done = row - span.first;
#for tap in range(history)
    let given{{ tap }} = input_{{ name }}(row - min(done, {{ history - tap }}u), channel);
    let kept{{ tap }} = states[before + min(done + {{ tap }}u, {{ history - 1 }}u) * shape.z];
#endfor
    let tap{{ history }} = input_{{ name }}(row, channel);
#for tap in range(history)
    let tap{{ tap }} = select(select(kept{{ tap }}, 0.0, span.before == NONE), given{{ tap }}, done >= {{ history - tap }}u);
#endfor
#for tap in range(feed.taps)
    products.x += constant_value(shape.x + {{ tap }}u * shape.w + column) * tap{{ tap }};
#endfor
    read.history = array({% for tap in range(1, feed.taps) %}tap{{ tap }}, {% endfor %});
#endif
    read.value = {{ feed.formula }};
    return read;
}

fn keep_{{ name }}(read: Read_{{ name }}, row: u32, column: u32, keeps: bool) {
#if feed.taps
    let shape = params.leaves[{{ feed.leaf }}];
    let span = span_of(row_span(row));
    if (keeps && row + 1u == span.end && column < shape.z) {
#for tap in range(history)
        states[span.after * params.slot_size + shape.y + {{ tap }}u * shape.z + column] = read.history[{{ tap }}];
#endfor
    }
#endif
}

fn feed_{{ name }}(row: u32, column: u32, keeps: bool) -> f32 {
    let read = read_{{ name }}(row, column);
    keep_{{ name }}(read, row, column, keeps);
    return read.value;
}

#endfor
