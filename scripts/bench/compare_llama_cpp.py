"""Times Weft and llama.cpp on the same file, taking turns, and prints the medians and their ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from typing import Any, NamedTuple

# For each backend: the depths, and the least ratios in prefill and in decoding.
TARGETS = {"gpu": ([0], 3.0, 1.2), "cpu": ([0, 2048], 1.0, 1.0)}


class Speeds(NamedTuple):
    prefill: float
    decode: float
    device: str


def run_json(command: list[str], environment: dict[str, str]) -> Any:
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"error: {command[0]} failed:\n{result.stderr}")
    return json.loads(result.stdout)


def time_weft(options: argparse.Namespace, backend: str, depth: int) -> Speeds:
    sizes = ["-p", options.p, "-n", options.n, "-d", str(depth), "-r", "1"]
    report = run_json([options.weft, "bench", options.model, *sizes, "--backend", backend, "--json"], {})
    return Speeds(report["prefill_tok_s"], report["decode_tok_s"], report["adapter"])


def time_llama_cpp(options: argparse.Namespace, backend: str, depth: int) -> Speeds:
    sizes = ["-p", options.p, "-n", options.n, "-d", str(depth), "-r", "1", "-t", str(os.cpu_count())]
    place = ["-ngl", "99"] if backend == "gpu" else ["-dev", "none", "-fa", "1"]
    # Unless it is named, llama.cpp passes over a software adapter and silently uses the CPU.
    visible = {"GGML_VK_VISIBLE_DEVICES": "0"} if backend == "gpu" else {}
    prefill, decode = run_json([options.llama_bench, "-m", options.model, *sizes, *place, "-o", "json"], visible)
    device = decode["gpu_info"] if backend == "gpu" else "CPU"
    if not device:
        sys.exit("error: llama.cpp found no Vulkan device")
    return Speeds(prefill["avg_ts"], decode["avg_ts"], f"{device}, build {decode['build_commit']}")


def median(runs: list[Speeds]) -> Speeds:
    return Speeds(
        statistics.median(run.prefill for run in runs), statistics.median(run.decode for run in runs), runs[0].device
    )


def compare(options: argparse.Namespace, backend: str, depth: int) -> tuple[float, float]:
    print(f"{backend}, at depth {depth}")
    rounds = [
        (time_weft(options, backend, depth), time_llama_cpp(options, backend, depth)) for _ in range(options.rounds)
    ]
    ours, theirs = median([pair[0] for pair in rounds]), median([pair[1] for pair in rounds])
    for name, speeds in [("Weft", ours), ("llama.cpp", theirs)]:
        print(f"{name:10} prefill {speeds.prefill:8.2f}  decode {speeds.decode:8.2f}  tokens/s on {speeds.device}")
    ratios = ours.prefill / theirs.prefill, ours.decode / theirs.decode
    print(f"{'ratio':10} prefill {ratios[0]:7.2f}x  decode {ratios[1]:7.2f}x\n", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--weft", required=True)
    parser.add_argument("--llama-bench", required=True)
    parser.add_argument("-p", default="64", help="prompt tokens")
    parser.add_argument("-n", default="16", help="new tokens")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--backend", choices=TARGETS, help="time only this one")
    parser.add_argument("--require", action="store_true", help="fail if a ratio misses the project's target")
    options = parser.parse_args()
    misses = []
    for backend in [options.backend] if options.backend else TARGETS:
        depths, least_prefill, least_decode = TARGETS[backend]
        for depth in depths:
            prefill, decode = compare(options, backend, depth)
            if prefill < least_prefill or decode < least_decode:
                target = f"{least_prefill}x in prefill and {least_decode}x in decoding"
                misses.append(f"{backend} at depth {depth} needs {target}")
    if options.require and misses:
        sys.exit("error: " + "; ".join(misses))


if __name__ == "__main__":
    main()
