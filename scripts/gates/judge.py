"""The pass marks of scripts/acceptance. Each check prints its figure, and exits with 1 on a miss."""

import array
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any


def read_npy(path: str) -> "array.array[float]":
    data = Path(path).read_bytes()
    return array.array("f", data[10 + int.from_bytes(data[8:10], "little") :])


def logits(label: str, actual_path: str, expected_path: str, most: str = "1e-4") -> bool:
    actual, expected = read_npy(actual_path), read_npy(expected_path)
    nmse = sum((a - e) ** 2 for a, e in zip(actual, expected, strict=True)) / sum(e * e for e in expected)
    print(f"{label:48} NMSE {nmse:.1e}")
    return nmse <= float(most)


def embeddings(label: str, actual_path: str, expected_path: str) -> bool:
    actual = [json.loads(line) for line in Path(actual_path).read_text().splitlines()]
    pairs = zip(actual, json.loads(Path(expected_path).read_text())["embeddings"], strict=True)
    lowest = min(sum(x * y for x, y in zip(a, e, strict=True)) / math.hypot(*a) / math.hypot(*e) for a, e in pairs)
    print(f"{label}: the lowest cosine of {len(actual)} is {lowest:.8f}")
    return bool(lowest >= 0.9999)


def perplexity(label: str, our_output: str, their_output: str) -> bool:
    ours, theirs = (float(re.findall(r"PPL = ([\d.]+)", output)[0]) for output in (our_output, their_output))
    print(f"{label:28} {ours:.4f}, llama.cpp {theirs:.4f}: {ours / theirs - 1:+.3%}")
    return abs(ours / theirs - 1) <= 0.01


def precision(label: str, fast_output: str, exact_output: str) -> bool:
    fast, exact = (float(re.findall(r"PPL = ([\d.]+)", output)[0]) for output in (fast_output, exact_output))
    print(f"{label:36} fast {fast:.4f}, exact {exact:.4f}: {fast / exact - 1:+.3%}")
    if fast == exact:
        print("MISSED: the two are the same, so nothing was rounded")
        return False
    return abs(fast / exact - 1) <= 0.003


def counts(most_dispatches: str, report_json: str) -> bool:
    report = json.loads(report_json)
    limits = {"dispatches": int(most_dispatches), "buffer_writes": 4, "new_bind_groups": 0, "new_buffers": 0}
    found = {name: report[f"{name}_per_token"] for name in limits}
    read, needed = report["bytes_per_token"] / 2**20, report["needed_bytes_per_token"] / 2**20
    print(
        f"a token at depth {report['depth']}: {found}, {read:.1f} MiB read for {needed:.1f} ({read / needed - 1:+.1%})"
    )
    return bool(0 < read <= 1.1 * needed) and 0 < found["dispatches"] and all(found[n] <= limits[n] for n in limits)


def rows(reports_json: str) -> bool:
    """A cliff is a step whose rows each take half as long again as those of a shorter step."""
    each = {
        report["prompt_tokens"]: 1e3 / report["prefill_tok_s"] for report in map(json.loads, reports_json.splitlines())
    }
    for count, ms in each.items():
        print(f"{count:3} rows {count * ms:7.1f} ms, {ms:6.1f} a row")
    if 16 not in each or 17 not in each:
        print("MISSED: there are no times for 16 and 17 rows, between which the kernel changes")
        return False
    met: bool = each[17] <= 1.2 * each[16]
    print(f"{'' if met else 'MISSED: '}a row of 17 takes {each[17] / each[16]:.2f} times as long as one of 16")
    for count in sorted(each)[1:]:
        best = min((fewer for fewer in each if fewer < count), key=lambda fewer: each[fewer])
        if each[count] > 1.5 * each[best]:
            print(f"MISSED at {count} rows: each takes {each[count] / each[best]:.2f} times as long as at {best}")
            met = False
    return met


def start(rounds_json: str) -> bool:
    """What the check at load adds: a start that runs it, against one that finds its results stored."""
    rounds = [json.loads(line) for line in rounds_json.splitlines()]
    if any(pair["checked"]["pipelines"] <= pair["remembered"]["pipelines"] for pair in rounds):
        print("MISSED: the check compiled no pipeline of its own, so the two kinds of start did not differ by it")
        return False
    met = True
    for cache, limit in {"cold": 0.25, "warm": 0.10}.items():
        seconds = {}
        for kind in ("remembered", "checked"):
            reports = [pair[kind] for pair in rounds if pair["cache"] == cache]
            phases = {name: median(report[f"{name}_s"] for report in reports) for name in ("device", "load", "prompt")}
            seconds[kind] = median(report["first_token_s"] for report in reports)
            times = ", ".join(f"{name} {took:.2f} s" for name, took in phases.items())
            print(f"{cache}, {kind:10}: {times}, in all {seconds[kind]:.2f} s")
        added = seconds["checked"] / seconds["remembered"] - 1
        print(f"the check adds {added:+.1%} to a {cache} start")
        if added >= limit:
            print(f"MISSED: it must add under {limit:.0%}")
            met = False
    return met


def exits(runs: str, statuses: str) -> bool:
    found = Counter(statuses.split())
    print(f"runs by exit status, of {runs}: {dict(found)}")
    return found == {"0": int(runs)}


def prefill(reports_json: str) -> bool:
    short, long = map(json.loads, reports_json.splitlines())
    seconds = [report["prompt_tokens"] / report["prefill_tok_s"] for report in (short, long)]
    time, work = seconds[1] / seconds[0], long["prefill_multiply_adds"] / short["prefill_multiply_adds"]
    print(f"{seconds[0]:.1f} s, then {seconds[1]:.1f} s: {time:.2f} times as long, for {work:.2f} times the arithmetic")
    return bool(time <= work)


def fits_memory(report: dict[str, Any]) -> bool:
    weights, caches, slots, used = (
        report[f"{part}_bytes"] / 2**20 for part in ("weight", "cache", "state_slot", "gpu")
    )
    limit = 1.1 * weights + caches + slots + 64
    print(f"GPU memory {used:.1f} MiB of {limit:.1f}: weights {weights:.1f}, caches {caches:.1f}, slots {slots:.1f}")
    return bool(used <= limit)


def hybrid(report_json: str) -> bool:
    report = json.loads(report_json)
    print(f"{report['dispatches_per_token']} dispatches a token")
    return fits_memory(report) and 0 < report["dispatches_per_token"] <= 180


def recurrence(report_json: str) -> bool:
    report = json.loads(report_json)
    chunked, sequential = (
        sum(row["share"] for row in report["profile"]["prefill"] if row["kernel"].startswith(prefix))
        for prefix in ("chunk_", "recurrence")
    )
    print(f"of prefill on {report['adapter']}: chunked kernels {chunked:.1%}, sequential {sequential:.1%}")
    return fits_memory(report) and sequential == 0 and 0 < chunked <= 0.15


def matvec(reports_json: str) -> bool:
    passes = [json.loads(line)["matvec"] for line in reports_json.splitlines()]
    times = {same[0]["type"]: min(row["ms"] for row in same) for same in zip(*passes, strict=True)}
    common = ["Q4_0", "Q5_0", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"]
    fastest = min(times.values())
    for name, ms in times.items():
        print(f"{name:8} {ms:8.2f} ms {ms / fastest:5.2f} times the fastest")
    return all(times[name] <= 2 * fastest for name in common)


def sparse(report_json: str) -> bool:
    rows = json.loads(report_json)["attention"]
    for row in rows:
        times = ", ".join(f"{kind} {row[f'{kind}_ms']:.1f} ms" for kind in ("all_keys", "dense", "sparse"))
        ratios = " and ".join(f"{row[f'{kind}_ms'] / row['sparse_ms']:.1f}" for kind in ("all_keys", "dense"))
        print(f"{row['sizes']} at {row['depth']:6}: {times}: {ratios} times")
    over_all, over_masked = (
        min(row[f"{kind}_ms"] / row["sparse_ms"] for row in rows if row["depth"] == 32768)
        for kind in ("all_keys", "dense")
    )
    if over_all < 4:
        print(f"MISSED against attending to all keys: {over_all:.1f} times")
    if over_masked < 4:
        print(f"MISSED against the dense path, which itself skips the keys that are masked: {over_masked:.1f} times")
    return bool(over_all >= 4 and over_masked >= 4)


def experts(report_json: str) -> bool:
    times = {row["experts"]: row["ms"] for row in json.loads(report_json)["decode"]}
    print(f"ms a token by experts: {times}: {times[64] / times[8] - 1:+.1%}")
    return bool(abs(times[64] / times[8] - 1) < 0.2)


def requests(report_json: str) -> bool:
    report = json.loads(report_json)
    one, together = report["decode_tok_s"], report["requests_tok_s"]
    print(f"{one:.1f} tokens/s alone, {together:.1f} for {report['requests']} requests: {together / one:.2f} times")
    return bool(together >= 1.5 * one)


RESULTS = (logits, embeddings, perplexity, precision, counts, hybrid, exits)
TIMES = (rows, start, prefill, recurrence, matvec, sparse, experts, requests)
CHECKS: dict[str, Callable[..., bool]] = {check.__name__: check for check in RESULTS + TIMES}

if __name__ == "__main__" and not CHECKS[sys.argv[1]](*sys.argv[2:]):
    sys.exit("error: that misses the mark")
