"""The pass marks of scripts/acceptance. Each check prints its figure, and exits with 1 on a miss."""

import array
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path


def read_npy(path: str) -> "array.array[float]":
    data = Path(path).read_bytes()
    return array.array("f", data[10 + int.from_bytes(data[8:10], "little") :])


def logits(label: str, actual_path: str, expected_path: str) -> bool:
    actual, expected = read_npy(actual_path), read_npy(expected_path)
    nmse = sum((a - e) ** 2 for a, e in zip(actual, expected, strict=True)) / sum(e * e for e in expected)
    print(f"{label:48} NMSE {nmse:.1e}")
    return nmse <= 1e-4


def perplexity(label: str, our_output: str, their_output: str) -> bool:
    ours, theirs = (float(re.findall(r"PPL = ([\d.]+)", output)[0]) for output in (our_output, their_output))
    print(f"{label:28} {ours:.4f}, llama.cpp {theirs:.4f}: {ours / theirs - 1:+.3%}")
    return abs(ours / theirs - 1) <= 0.01


def counts(report_json: str) -> bool:
    limits = {"dispatches": 280, "buffer_writes": 4, "new_bind_groups": 0, "new_buffers": 0}
    found = {name: json.loads(report_json)[f"{name}_per_token"] for name in limits}
    print(f"a token: {found}")
    return found["dispatches"] > 0 and all(found[name] <= limit for name, limit in limits.items())


CHECKS: dict[str, Callable[..., bool]] = {"logits": logits, "perplexity": perplexity, "counts": counts}

if __name__ == "__main__" and not CHECKS[sys.argv[1]](*sys.argv[2:]):
    sys.exit("error: that misses the mark")
