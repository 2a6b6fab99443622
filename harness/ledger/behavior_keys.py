"""Identify a behaviour by its scorer, its contrast data and its direction, and not by its name."""

import ast
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from harness._utils.hashing import compute_digest
from harness.datasets.prompt_store import HASH_LENGTH, get_content_hash
from harness.ledger.letter_keys import compute_letter_key
from harness.ledger.records import BehaviorKeys
from harness.schema.cells import REAL_DIRECTION
from harness.spec import Behavior, Contrast, Items, Judge, SealedFunction, Vector
from harness.spec.scorers import FrameScorer, ToolCalled, list_scorers

MIN_DIRECTION_COSINE = 0.8
MIN_TERM_LENGTH = 2  # in letters, so that the "b" in a pattern such as r"\b" is not a term


def build_behavior_keys(behavior: Behavior, code_by_digest: Mapping[str, str]) -> BehaviorKeys:
    """Return the keys of the resolved `behavior`, without its direction, which is known only once it is extracted."""
    terms = (term for part in list_scorers(behavior.scorer) for term in _iterate_scorer_terms(part, code_by_digest))
    term_keys = {compute_letter_key(term) for term in terms if sum(map(str.isalpha, term)) >= MIN_TERM_LENGTH}
    return BehaviorKeys(
        scorer_digest=_compute_key(behavior.scorer.model_dump(mode="json")),
        scorer_terms=tuple(sorted(term_keys)),
        contrast_rows=tuple(sorted(set(_list_contrast_keys(behavior.direction)))),
    )


def add_directions(keys: BehaviorKeys, fingerprints: Mapping[str, tuple[float, ...]]) -> BehaviorKeys:
    """Return `keys` with the real direction's entries in `fingerprints`, which are keyed by "NAME at LAYER"."""
    directions = [value for name, value in fingerprints.items() if name.startswith(f"{REAL_DIRECTION} ")]
    return keys.model_copy(update={"directions": (*keys.directions, *directions)})


def is_same_behavior(first: BehaviorKeys | None, second: BehaviorKeys | None) -> bool:
    """Return whether the scorer, the contrast data or the direction is the same or nearly so.

    None stands for the behaviour of a format-1 exploration, which is not recorded and may have been any.
    """
    if first is None or second is None:
        return True
    return (
        first.scorer_digest == second.scorer_digest
        or _is_mostly_shared(first.scorer_terms, second.scorer_terms)
        or _is_mostly_shared(first.contrast_rows, second.contrast_rows)
        or any(_is_nearly_parallel(*pair) for pair in product(first.directions, second.directions))
    )


def _iterate_scorer_terms(scorer: FrameScorer, code_by_digest: Mapping[str, str]) -> Iterator[str]:
    """Yield what `scorer` searches for: its phrases, patterns, question or tool, or the string literals in its code."""
    if isinstance(scorer, SealedFunction):
        for digest in scorer.parts.values():
            nodes = list(ast.walk(ast.parse(code_by_digest.get(digest, ""))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                    yield node.value
    elif isinstance(scorer, Judge):
        yield scorer.question
    elif isinstance(scorer, ToolCalled):
        yield scorer.name or ""
    else:
        for _, value in scorer:
            if isinstance(value, tuple):
                yield from map(str, value)


def _list_contrast_keys(direction: Contrast | Vector | None) -> Iterable[str]:
    """Return a key for each positive example. Unrelated behaviours often share their negative examples."""
    if direction is None:
        return []
    if isinstance(direction, Vector):
        return [_compute_key(direction.sha256 if direction.row is None else [direction.sha256, direction.row])]
    if isinstance(items := direction.positive, Items):
        return map(get_content_hash, items.ids) if items.ids else [_compute_key(items.sha256)]
    return [_compute_key(list(map(get_content_hash, pair.split()[:2]))) for pair in direction.pairs or ()]


def _compute_key(value: object) -> str:
    return compute_digest(value)[:HASH_LENGTH]


def _is_mostly_shared(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether at least half of the smaller set of keys is in the other."""
    return 2 * len(set(first).intersection(second)) >= min(len(first), len(second)) > 0


def _is_nearly_parallel(first: Sequence[float], second: Sequence[float]) -> bool:
    """Compare two projection fingerprints, whose cosine estimates that of their directions. The sign is ignored."""
    dot_product = sum(a * b for a, b in zip(first, second, strict=False))
    return abs(dot_product) > MIN_DIRECTION_COSINE * math.hypot(*first) * math.hypot(*second)
