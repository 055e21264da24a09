"""The limits that the kernels of four presets must keep. docs/compilers.md says how each figure is counted."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .compiler import Figures
from .loops import Loop
from .report import Results
from .shaders import MODELS, Shader

PRESETS = ("qwen3.5-0.8b", "smollm2-135m", "llama-3.2-1b", "gemma4-e2b")
DISPATCHES = {"gemma4-e2b": 300, "qwen3.5-0.8b": 160, "smollm2-135m": 190}
MATVEC_INSTRUCTIONS = {"q4_k": 3.4, "q6_k": 4.1, "q8_0": 2.8}
# A vocabulary's matrix has more rows, and fills any chip whatever its workgroups are like.
LAYER_ROWS = range(1024, 32768)

# In a turn of its loop, a thread of the matvec takes 32 columns of four rows.
MATVEC_WEIGHTS = 128
# In a turn of its inner loop, a thread of the 8-bit matmul takes 32 columns of 8 x 4 results.
INT8_MULTIPLY_ADDS = 1024
# The sampler's loops over batches of loads have at most this many turns, for a vocabulary of 262,144.
SAMPLER_TURNS = 4


@dataclass(frozen=True)
class Figure:
    budget: str
    value: float
    limit: float
    is_floor: bool = False

    @property
    def is_met(self) -> bool:
        return self.value >= self.limit if self.is_floor else self.value <= self.limit


def at_least(budget: str, value: float, limit: float) -> Figure:
    return Figure(budget, value, limit, is_floor=True)


def loading(figures: Figures, depth: int) -> list[Loop]:
    return [loop for loop in figures.loops if loop.depth == depth and loop.counts["loads"]]


def trips(loops: Iterable[Loop]) -> int:
    return sum(loop.counts["trips"] for loop in loops)


def straight_trips(figures: Figures) -> int:
    """Those outside any loop."""
    return max(0, figures.details["trips"] - trips(figures.loops))


def multiplying(figures: Figures) -> list[Loop]:
    """A matmul has one inner loop for each weight type."""
    loops = [loop for loop in figures.loops if loop.depth == 1 and loop.counts["fma"] >= 64]
    if not loops:
        raise ValueError("it has no inner loop of multiply-adds")
    return loops


def of_matvec(shader: Shader, figures: Figures) -> Iterator[Figure]:
    dtypes = shader.path.stem.split("-")[2:-1]
    # Both sides of a branch count, so a loop for two types has the instructions of both.
    instructions = max(loop.counts["valu"] for loop in figures.loops) / MATVEC_WEIGHTS
    if not MATVEC_INSTRUCTIONS.keys() >= set(dtypes):
        return
    limit = sum(MATVEC_INSTRUCTIONS[dtype] for dtype in dtypes)
    yield Figure(f"matvec {' + '.join(dtypes)}: vector instructions a weight", instructions, limit)


def of_matmul(shader: Shader, figures: Figures) -> Iterator[Figure]:
    yield at_least("matmul: threads that share a tile", shader.constant("THREADS"), 128)
    for loop in multiplying(figures):
        counts = loop.counts
        yield at_least("matmul: loads in flight during the inner loop", counts["in_flight"], 1)
        if shader.kernel == "matmul_int8":
            yield at_least("8-bit matmul: multiply-adds an instruction", INT8_MULTIPLY_ADDS / counts["valu"], 2.3)
        else:
            share = 100 * counts["fma"] / counts["valu"]
            yield at_least("matmul: % of vector instructions that are multiply-adds", share, 85)


def of_attention(shader: Shader, figures: Figures) -> Iterator[Figure]:
    keys, values = loading(figures, 1)
    page = trips([keys]) * shader.constant("KEY_TURNS") + trips([values]) * shader.constant("VALUE_TURNS")
    is_prompt = shader.constant("RUN_ROWS") > 1
    name, limit = ("prompts", 24) if is_prompt else ("decoding", 16)
    yield Figure(f"attention, {name}: trips for 64 keys", page, limit)
    if is_prompt:
        queries = 4 * shader.constant("VECTORS") * shader.constant("TEAMS")
        yield at_least("attention, prompts: queries that share each key", queries, 4)
    if "fn raw_pair" in shader.path.read_text():
        turns = math.ceil(4 * shader.constant("KEY_QUADS") / (64 * shader.constant("PARTS")))
        yield Figure("attention: trips for staging", straight_trips(figures) + turns * trips(loading(figures, 0)), 10)


def of_attention_stage(shader: Shader, figures: Figures) -> Iterator[Figure]:
    turns = math.ceil(shader.constant("HEAD_SIZE") / shader.constant("THREADS"))
    yield Figure("attention: trips for staging", straight_trips(figures) + turns * trips(figures.loops), 10)


def of_recurrence(_: Shader, figures: Figures) -> Iterator[Figure]:
    yield Figure("the delta step: trips", figures.details["trips"], 4)


def of_chunk_scan(shader: Shader, figures: Figures) -> Iterator[Figure]:
    keys, rows = loading(figures, 1)
    inner = trips([keys]) * shader.constant("KEY_TURNS") + trips([rows]) * shader.constant("ROW_TURNS")
    yield Figure("chunk_scan: trips a chunk", trips(loading(figures, 0)) + inner, 8)


def of_sampler(_: Shader, figures: Figures) -> Iterator[Figure]:
    # Loops with a single load run only where the candidates do not fit their list. Each kernel gets half of the 150.
    batched = [loop for loop in figures.loops if loop.counts["loads"] >= 8]
    if not batched:
        raise ValueError("it has no loop over batches of loads")
    yield Figure(
        "sampling, each of its two kernels: trips", straight_trips(figures) + SAMPLER_TURNS * trips(batched), 75
    )


ON_AMD = {
    "matvec": of_matvec,
    "matmul": of_matmul,
    "matmul_int8": of_matmul,
    "attention": of_attention,
    "attention_stage": of_attention_stage,
    "recurrence": of_recurrence,
    "chunk_scan": of_chunk_scan,
    "sample_score": of_sampler,
    "sample_pick": of_sampler,
}


def of_dispatches(shader: Shader) -> Iterator[Figure]:
    """Those of a decoding step that have this shader."""
    step = json.loads((shader.path.parent / "dispatches.json").read_text())["decode"]
    if shader.preset in DISPATCHES and step[0]["file"] == shader.path.name:
        yield Figure(f"{shader.preset}: dispatches a token", len(step), DISPATCHES[shader.preset])
    for dispatch in step:
        if dispatch["file"] != shader.path.name:
            continue
        workgroups = math.prod(dispatch["workgroups"])
        if shader.kernel == "recurrence":
            yield at_least("the delta step: workgroups", workgroups, 64)
        elif (rows := re.fullmatch(r"matvec \S+ (\d+)x\d+", dispatch["label"])) and int(rows[1]) in LAYER_ROWS:
            yield at_least("a layer's matrix of 1,024 rows or more: workgroups", workgroups, 128)
            yield at_least("a layer's matrix of 1,024 rows or more: threads in each", shader.constant("THREADS"), 64)


def of_shader(compiler: str, shader: Shader, figures: Figures) -> Iterator[Figure]:
    if compiler == "intel" and figures.spills is not None:
        yield Figure("spills on Intel", figures.spills, 0)
    if compiler == "amd" and figures.occupancy is not None:
        yield at_least("waves of 16 on AMD", figures.occupancy, 8)
        yield from of_dispatches(shader)
        if shader.kernel in ON_AMD:
            yield from ON_AMD[shader.kernel](shader, figures)


def has_budgets(shader: Shader) -> bool:
    return shader.preset in PRESETS or shader.name.startswith(MODELS)


def judge(results: Results) -> int:
    """Prints the worst figure of each budget, and every shader that misses one. Gives the number of misses."""
    found: dict[str, list[tuple[Figure, Shader]]] = {}
    misses = 0
    for compiler, own in results.items():
        for result in own:
            for shader in (shader for shader in result.shaders if has_budgets(shader) and result.accepted):
                try:
                    for figure in of_shader(compiler.name, shader, result.figures):
                        found.setdefault(figure.budget, []).append((figure, shader))
                except ValueError as cause:
                    print(f"MISSED: the loops of {shader.name} are not those that its budgets count: {cause}")
                    misses += 1
    if found:
        print(f"\n{'worst':>7}  {'budget':>7}")
    for budget, figures in sorted(found.items()):
        worst, _ = max(figures, key=lambda pair: -pair[0].value if pair[0].is_floor else pair[0].value)
        print(f"{worst.value:7.3g}  {'≥' if worst.is_floor else '≤'}{worst.limit:6.3g}  {budget}")
        for figure, shader in dict.fromkeys(pair for pair in figures if not pair[0].is_met):
            print(f"{figure.value:7.3g}   MISSED  by {shader.name}")
            misses += 1
    return misses
