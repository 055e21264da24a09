"""RADV and its compiler ACO, on a null device of the RDNA2 generation."""

import re
from typing import ClassVar

from .compiler import Figures
from .loops import Syntax, count_classes, find_loops, parse
from .mesa import Mesa, statistics

# A wait for loads goes by the name `vmcnt(N)`, where N loads may stay in flight.
SYNTAX = Syntax(
    label=r"(BB\d+):",
    instruction=r"\t(?:s_waitcnt (?=vmcnt))?(\w+(?:\(\d+\))?)",
    jump=r"branch\w* (BB\d+)",
)
LOAD = r"(buffer|global)_load"
CLASSES = {
    "valu": r"v_",
    "fma": r"v_(pk_)?(fma|mac|mad)\w*_f(32|16)|v_fma_mix|v_dot",
    "salu": r"s_(?!waitcnt|.*load|clause|delay)",
    "loads": LOAD,
    "x4": LOAD + r"_(dwordx4|b128)",
    "scalar_loads": r"s_.*load",
    "lds": r"ds_",
    "scratch": r"scratch_",
    "barriers": r"s_barrier",
}
# This Mesa counts occupancy in waves of 32, of which a SIMD holds this many. It allows for LDS too.
MOST_WAVES = 16


def count_trips(code: list[str]) -> int:
    """How often a wave waits for a load that it issued after its last wait."""
    issued = issued_at_last_trip = trips = 0
    for op in code:
        if re.match(LOAD, op):
            issued += 1
        elif wait := re.match(r"vmcnt\((\d+)\)", op):
            awaited = issued - int(wait[1])
            if awaited > issued_at_last_trip:
                trips += 1
                issued_at_last_trip = issued
    return trips


def loads_in_flight(code: list[str]) -> int:
    """How many loads have been issued and not waited for, at the end of this code."""
    pending = at_condition = 0
    for op in code:
        if re.match(LOAD, op):
            pending += 1
        elif op.startswith("s_cbranch"):
            at_condition = pending
        elif op == "s_branch":
            # What follows is the other side of the condition.
            pending = at_condition
        elif wait := re.match(r"vmcnt\((\d+)\)", op):
            pending = min(pending, int(wait[1]))
    return pending


def count(code: list[str]) -> dict[str, int]:
    return count_classes(code, CLASSES) | {"trips": count_trips(code)}


class Amd(Mesa):
    name = "amd"
    widths = (32,)
    full_occupancy = MOST_WAVES
    driver = "radeon"
    device: ClassVar = {"RADV_FORCE_FAMILY": "navi21"}

    def measure(self, log: str) -> Figures:
        stated = statistics(log)
        code, spans = parse(log, SYNTAX)
        loops = find_loops(log, SYNTAX, count)
        for loop, span in zip(loops, spans, strict=True):
            loop.counts["in_flight"] = loads_in_flight(code[: span.stop])
        return Figures(
            registers=stated["VGPRs"],
            spills=stated["Spilled VGPRs"],
            occupancy=min(stated["Subgroups per SIMD"], MOST_WAVES),
            details={
                "instructions": stated["Instructions"],
                "shared": stated["LDS size"],
                "scratch": stated["Scratch size"],
                "barriers": code.count("s_barrier"),
                "trips": count_trips(code),
            },
            loops=loops,
        )
