// Products with quantised matrices. An item is one slot of one row; a plain product has one slot and one matrix.

struct ProjectionParams {
    Matrix matrix;
    // Of each matrix.
    u32 outputs;
    u32 items, slots;
    // How many items read the same input.
    u32 sharing;
    // The width of `routes`, or 0 if each slot has its own matrix.
    u32 route_width;
    // The lanes that share an output of the matvec.
    u32 team;
};

FUNCTION u32 matrix_of(ProjectionParams p, IN(float) routes, u32 item) {
    return p.route_width ? (u32)routes[item / p.slots * p.route_width + item % p.slots] : item % p.slots;
}

KERNEL(matvec, ProjectionParams, IN(u8) weights, IN(u8) book, IN(float) x, IN(float) routes, OUT(float) out) {
    u32 at = BLOCK * (GROUP / p.team) + THREAD / p.team, item = at / p.outputs;
    float sum = 0.0f;
    // Lanes past the end stay for the shuffles.
    if (item < p.items) {
        u32 row = matrix_of(p, routes, item) * p.outputs + at % p.outputs;
        x += item / p.sharing * p.matrix.columns;
        for (u32 column = THREAD % p.team; column < p.matrix.columns; column += p.team) {
            sum += weight_at(p.matrix, weights, book, row, column) * x[column];
        }
    }
    sum = team_sum(sum, p.team);
    if (item < p.items && THREAD % p.team == 0) out[at] = sum;
}

#define TILE_COLUMNS 32
// One more than the columns, so that rows start in different banks.
#define TILE_STRIDE 33
#define ITEMS_A_THREAD (TILE_ITEMS * TILE_OUTPUTS / GROUP)
#define TILE_FLOATS ((TILE_OUTPUTS + TILE_ITEMS) * TILE_STRIDE)

// The whole group multiplies the first `count` of `items` by a matrix's outputs from `first` on.
FUNCTION void multiply_tile(ProjectionParams p, IN(u8) weights, IN(u8) book, IN(float) x, OUT(float) out, u32 matrix,
                            u32 first, PRIVATE const u32* items, u32 count, u32 me, LOCAL float* tile) {
    LOCAL float* inputs = tile + TILE_OUTPUTS * TILE_STRIDE;
    u32 output = me % TILE_OUTPUTS, own = me / TILE_OUTPUTS * ITEMS_A_THREAD;
    float sums[ITEMS_A_THREAD] = {};
    for (u32 start = 0; start < p.matrix.columns; start += TILE_COLUMNS) {
        u32 within = me % TILE_COLUMNS, column = start + within;
        bool exists = column < p.matrix.columns;
        for (u32 line = me / TILE_COLUMNS; line < TILE_OUTPUTS; line += GROUP / TILE_COLUMNS) {
            u32 row = matrix * p.outputs + first + line;
            bool is_weight = exists && first + line < p.outputs;
            tile[line * TILE_STRIDE + within] = is_weight ? weight_at(p.matrix, weights, book, row, column) : 0.0f;
        }
        for (u32 line = me / TILE_COLUMNS; line < TILE_ITEMS; line += GROUP / TILE_COLUMNS) {
            bool is_input = exists && line < count;
            inputs[line * TILE_STRIDE + within] = is_input ? x[items[line] / p.sharing * p.matrix.columns + column] : 0.0f;
        }
        group_barrier();
        for (u32 i = 0; i < ITEMS_A_THREAD && own + i < count; i++) {
            float sum = 0.0f;
            for (u32 c = 0; c < TILE_COLUMNS; c++) sum += tile[output * TILE_STRIDE + c] * inputs[(own + i) * TILE_STRIDE + c];
            sums[i] += sum;
        }
        group_barrier();
    }
    for (u32 i = 0; i < ITEMS_A_THREAD; i++) {
        if (own + i < count && first + output < p.outputs) out[items[own + i] * p.outputs + first + output] = sums[i];
    }
}

// A group for each tile of outputs and of rows.
KERNEL(matmul, ProjectionParams, IN(u8) weights, IN(u8) book, IN(float) x, OUT(float) out) {
    SHARED float tile[TILE_FLOATS];
    u32 tiles = groups_of(p.outputs, TILE_OUTPUTS), first_item = BLOCK / tiles * TILE_ITEMS, items[TILE_ITEMS];
    for (u32 i = 0; i < TILE_ITEMS; i++) items[i] = first_item + i;
    u32 count = least(TILE_ITEMS, p.items - first_item);
    multiply_tile(p, weights, book, x, out, 0, BLOCK % tiles * TILE_OUTPUTS, items, count, THREAD, tile);
}

// A group for each tile of outputs of each expert. It collects the expert's items, a tile at a time.
KERNEL(expert_matmul, ProjectionParams, IN(u8) weights, IN(u8) book, IN(float) x, IN(float) routes, OUT(float) out) {
    SHARED float tile[TILE_FLOATS];
    u32 tiles = groups_of(p.outputs, TILE_OUTPUTS), matrix = BLOCK / tiles, items[TILE_ITEMS];
    for (u32 next = 0; next < p.items;) {
        u32 count = 0;
        for (; next < p.items && count < TILE_ITEMS; next++) {
            if (matrix_of(p, routes, next) == matrix) items[count++] = next;
        }
        if (count == 0) break;
        multiply_tile(p, weights, book, x, out, matrix, BLOCK % tiles * TILE_OUTPUTS, items, count, THREAD, tile);
    }
}
