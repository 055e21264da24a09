// How 128 threads share a matmul's tile. Each has eight rows of weights, eight apart, and TOKENS consecutive items.
// A thread whose items all lie past the tile's last can skip its arithmetic, and so can a whole wave of them.

const THREADS = 128u;
const TOKENS = TILE_ITEMS / 16u;

// By item, the sums of the first four rows and of the last four. If paired, those are of the second matrix.
alias Sums = array<mat2x4f, TOKENS>;

fn first_place(thread: u32) -> u32 { return thread / 8u * TOKENS; }

fn store_sums(tile: Tile, id: vec3u, thread: u32, sums: Sums) {
    var pending = sums;
    let first = tile.part.group * OUTPUTS + thread % 8u;
    for (var place = first_place(thread); place < min(first_place(thread) + TOKENS, tile.items); place++) {
        let item = item_of(tile, id, place);
#if rounding == "f16"
        let own = pending[0] * power_of_two(unpack_halves(x[(input_start(item) + rounded_columns()) / 8u].x).x);
#else
        let own = pending[0];
#endif
#for row in range(4 if paired else 8)
        let result{{ row }} = epilogue(tile.part, item, first + {{ 8 * row }}u, vec2(own[{{ row // 4 }}][{{ row % 4 }}], own[1][{{ row % 4 }}]));
#endfor
#for row in range(4 if paired else 8)
        store(tile.part, item, first + {{ 8 * row }}u, result{{ row }});
#endfor
        // Shifting, where indexing would move the sums out of registers.
#for t in range(1, tile_rows // 16)
        pending[{{ t - 1 }}] = pending[{{ t }}];
#endfor
    }
}
