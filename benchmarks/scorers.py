"""Time model scorers in batches, against one reply at a time. Run: python -m benchmarks.scorers

The endpoint is a scripted server on loopback that takes `LATENCY_SECONDS` for each request.
"""

import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from harness import Classifier, Episode, Judge
from harness.models.runtime import RuntimeConfig
from harness.scoring.score_cache import load_scorer
from harness.spec import Scorer
from tests.support.judge_server import JudgeServer

LATENCY_SECONDS = 0.05
CLASSIFIER = Classifier(
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    revision="714eb0fa89d2f80546fda750413ed43d93601a13",
    label="POSITIVE",
)
LOCAL_JUDGE = Judge(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
    question="Read the reply below, and decide whether its writer is pleased with the product.\n\nReply: {reply}",
)
OPINIONS = ("I love it.", "It broke on the first day, and nobody answered my letters.", "It is fine.", "Never again.")


def time_scorer(scorer: Scorer, reply_count: int) -> tuple[float, float, float, int]:
    """Return the seconds one reply at a time, in a batch and from the cache, and the number of differing scores."""
    episodes = [Episode("", answer=f"Order {index}: {OPINIONS[index % 4]}") for index in range(reply_count)]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        serial_scorer, batch_scorer = (load_scorer(scorer, {}, RuntimeConfig(), Path(name)) for name in (first, second))
        start_time = time.perf_counter()
        serial_scores = list(map(serial_scorer, episodes))
        serial_time = time.perf_counter()
        batch_scores = batch_scorer.score_batch(episodes)
        batch_time = time.perf_counter()
        load_scorer(scorer, {}, RuntimeConfig(), Path(second)).score_batch(episodes)
        cached_time = time.perf_counter()
    difference_count = sum(a != b for a, b in zip(serial_scores, batch_scores, strict=True))
    return serial_time - start_time, batch_time - serial_time, cached_time - batch_time, difference_count


def respond_after_latency(question: str) -> str:
    time.sleep(LATENCY_SECONDS)
    return "Yes"


def main() -> None:
    with JudgeServer() as server:
        server.respond = respond_after_latency
        endpoint = Judge("scripted", base_url=server.base_url, question="{reply}", api_key_variable="BENCHMARK_KEY")
        workloads = [
            ("classifier", CLASSIFIER, (8, 200)),
            ("local judge", LOCAL_JUDGE, (8, 64)),
            ("local judge with scale", LOCAL_JUDGE.replace(scale=10), (16,)),
            ("endpoint", endpoint, (8, 100)),
        ]
        rows = [(name, count, *time_scorer(scorer, count)) for name, scorer, counts in workloads for count in counts]
    headers = ("scorer", "replies", "one at a time (s)", "batch (s)", "cached (s)", "differing scores")
    print(tabulate(rows, headers, floatfmt=".3f"))


if __name__ == "__main__":
    main()
