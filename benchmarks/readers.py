"""Check that parsers and scorers run in linear time, on seeded patterns that are repeated to two lengths."""

import json
import random
import tempfile
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from tabulate import tabulate

from benchmarks.common import describe_machine
from harness.episodes.parsers import parse_native_turn, parse_react_turn
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.ledger.records import parse_record
from harness.rollouts.log import RolloutLog
from harness.scoring.coherence import is_coherent
from harness.scoring.text_scorers import build_scorer
from harness.spec import Agreement, Coherence, MultipleChoice, Refusal

SHORT_LENGTH = 10_000
LONG_LENGTH = 80_000
PATTERN_COUNT = 200
MIN_RELIABLE_SECONDS = 1e-3  # a ratio of shorter durations is mostly noise
FRAGMENTS = (
    "Thought:", "Action:", "Action Input:", "Observation:", "Final Answer:", "final", "*", "\n", " ", "#", "[", "(",
    "none", "<think>", "</think>", '{"name":', '"arguments":', "{", "}", '"', ",", "\\", "1", "a", "answer", "I ",
    '{"format": 1,', ', "check": "0123456789abcdef"}',
)  # fmt: skip
SCORERS = (Refusal(), Agreement(), MultipleChoice("A"))


def read_log(text: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "log").write_text(text)
        RolloutLog(Path(directory), "log")


def read_record(text: str) -> None:
    """Parse `text` as a record file, and then a record whose keys and values are taken from `text`."""
    fields = {f"{index}{character}": [character] for index, character in enumerate(text[::40])}
    for content in (text, json.dumps({"digest": "", "id": fields})):
        with suppress(VerdictsError):
            parse_record.__wrapped__("record", content.encode())  # bypasses the cache


def score_text(text: str) -> None:
    is_coherent(text, Coherence())
    for scorer in SCORERS:
        build_scorer(scorer, {})(Episode("", answer=text))  # a reused scorer would return a cached score


READERS: dict[str, Callable[[str], object]] = {
    "ReAct": parse_react_turn,
    "native calls": parse_native_turn,
    "log": read_log,
    "records": read_record,
    "scorers and coherence": score_text,
}


def measure_worst_case(read_text: Callable[[str], object]) -> tuple[float, float]:
    """Return the maximum seconds at `LONG_LENGTH`, and the maximum ratio to the seconds at `SHORT_LENGTH`."""
    rng = random.Random(0)
    max_seconds = max_ratio = 0.0
    for _ in range(PATTERN_COUNT):
        prefix, pattern, suffix = ("".join(rng.choices(FRAGMENTS, k=rng.randint(1, 3))) for _ in range(3))
        texts = [prefix + pattern * (length // len(pattern)) + suffix for length in (SHORT_LENGTH, LONG_LENGTH)]
        short_seconds, long_seconds = (
            min(timeit.repeat(partial(read_text, text), number=1, repeat=3)) for text in texts
        )
        max_seconds = max(max_seconds, long_seconds)
        if long_seconds > MIN_RELIABLE_SECONDS:
            max_ratio = max(max_ratio, long_seconds / short_seconds)
    return max_seconds, max_ratio


if __name__ == "__main__":
    print(describe_machine())
    headers = (
        "reader",
        f"maximum time at {LONG_LENGTH} characters (s)",
        f"maximum time ratio for {LONG_LENGTH // SHORT_LENGTH} times the length",
    )
    rows = [(name, *measure_worst_case(read_text)) for name, read_text in READERS.items()]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".3g"))
