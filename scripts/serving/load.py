"""32 clients make 2,000 greedy requests, and hang up on a third of them.

Every finished answer must be what it is alone, and the server's memory must stay flat.

    python -m serving.load WEFT serve MODEL [FLAGS]
"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from .server import Json, Server, running

CLIENTS = 32
REQUESTS = 2000
ROUNDS = 10
MAX_GROWTH_MEGABYTES = 5
THINGS = ["a weft", "a loom", "the sea", "a prime", "the moon", "bread", "a river", "music"]
QUESTIONS = [form.format(thing) for form in ["What is {}?", "Describe {}.", "A poem on {}:"] for thing in THINGS]


def ask(server: Server, question: str, chunks: int | None = None) -> str:
    messages = [{"role": "user", "content": question}]
    request: Json = {"messages": messages, "temperature": 0, "max_tokens": 12}
    stream = islice(server.chunks("/v1/chat/completions", request), chunks)
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in stream)


def main() -> None:
    with running(sys.argv[1:]) as server, ThreadPoolExecutor(CLIENTS) as pool:
        alone = {question: ask(server, question) for question in QUESTIONS}

        def is_wrong(index: int) -> bool:
            draws = random.Random(index)
            question = draws.choice(QUESTIONS)
            if index % 3 == 0:
                return not alone[question].startswith(ask(server, question, draws.randint(1, 5)))
            return ask(server, question) != alone[question]

        wrong = 0
        megabytes = []
        for start in range(0, REQUESTS, REQUESTS // ROUNDS):
            wrong += sum(pool.map(is_wrong, range(start, start + REQUESTS // ROUNDS)))
            megabytes.append(server.resident_megabytes())
    growth = megabytes[-1] - megabytes[ROUNDS // 2 - 1]
    print(f"{wrong} of {REQUESTS} answers differ; resident MB by round:", *(f"{size:.1f}" for size in megabytes))
    sys.exit(wrong > 0 or growth > MAX_GROWTH_MEGABYTES)


if __name__ == "__main__":
    main()
