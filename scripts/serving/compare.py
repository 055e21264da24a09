"""Times `weft serve` and llama-server in turns on the CPU, and what Weft's server adds to a request.

python -m serving.compare WEFT LLAMA-SERVER MODEL.gguf
"""

import json
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from .server import Server, running

ROUNDS = 3
PROMPT_TOKENS = 128
ANSWER_TOKENS = 64
MAX_OVERHEAD_MILLISECONDS = 2
# SmolLM2's end tokens.
BANS = {"0": -100, "1": -100, "2": -100}


def timed(server: Server, seed: int) -> tuple[float, float]:
    """When the first and the last chunk came. No two prompts share a prefix."""
    prompt = random.Random(seed).choices(range(1000, 9000), k=PROMPT_TOKENS)
    request = {"prompt": prompt, "temperature": 0, "max_tokens": ANSWER_TOKENS, "logit_bias": BANS}
    chunks = [(time.perf_counter(), chunk) for chunk in server.chunks("/v1/completions", request)]
    assert chunks[-1][1]["usage"]["completion_tokens"] == ANSWER_TOKENS
    return chunks[0][0], chunks[-1][0]


def measure(server: Server, clients: int, first_seed: int) -> tuple[float, float]:
    """The mean seconds to a first token, and the tokens a second of all clients from the earliest of those on."""
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        firsts, lasts = zip(*pool.map(timed, [server] * clients, range(first_seed, first_seed + clients)), strict=True)
    return sum(firsts) / clients - start, (clients * ANSWER_TOKENS - 1) / (max(lasts) - min(firsts))


def overhead_milliseconds(server: Server) -> float:
    """What the client waits beyond the model's own timings. It includes the client's own work."""
    connection = server.connect()
    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}).encode()
    extra = []
    for _ in range(200):
        start = time.perf_counter()
        connection.request("POST", "/v1/chat/completions", body)
        reply = connection.getresponse().read()
        waited = 1000 * (time.perf_counter() - start)
        timings = json.loads(reply)["timings"]
        extra.append(waited - timings["prompt_ms"] - timings["predicted_ms"])
    return float(median(extra))


def main() -> None:
    weft, llama, model = sys.argv[1:]
    # Draft tokens would speed up answers that repeat themselves.
    ours = [weft, "serve", model, "--backend", "cpu", "--speculation", "off"]
    theirs = [llama, "-m", model, "-dev", "none", "-fa", "on", "-np", "8", "-c", "4096", "-t", str(os.cpu_count())]
    is_level = True
    with running(ours) as own, running(theirs) as peer:
        for server in own, peer:
            timed(server, 0)
        for clients in 1, 8:
            seeds = [100 * clients + 10 * turn for turn in range(ROUNDS)]
            rounds = [(*measure(own, clients, seed), *measure(peer, clients, seed)) for seed in seeds]
            wait, speed, peer_wait, peer_speed = map(median, zip(*rounds, strict=True))
            print(f"{clients} at once: the first token in {wait:.2f} s against {peer_wait:.2f}; ", end="")
            print(f"{speed:.1f} tokens/s against {peer_speed:.1f}")
            is_level &= wait <= peer_wait and speed >= peer_speed
        overhead = overhead_milliseconds(own)
    print(f"the server adds {overhead:.2f} ms to a request")
    sys.exit(not is_level or overhead >= MAX_OVERHEAD_MILLISECONDS)


if __name__ == "__main__":
    main()
