"""Both versions of Cohere's client rerank.

python -m serving.cohere_client WEFT serve RERANKER [FLAGS]
"""

import sys

import cohere

from .server import running

QUERY = "What is the capital of France?"
DOCUMENTS = ["Looms are old.", "Paris is the capital of France.", "Oslo is in Norway."]


def main() -> None:
    with running(sys.argv[1:]) as server:
        for kind in cohere.Client, cohere.ClientV2:
            client = kind(api_key="none", base_url=f"http://127.0.0.1:{server.port}")
            best, second = client.rerank(model="any", query=QUERY, documents=DOCUMENTS, top_n=2).results
            assert best.index == 1 and best.relevance_score > 0.9 > second.relevance_score
    print(f"cohere {cohere.__version__} for Python passed")


if __name__ == "__main__":
    main()
