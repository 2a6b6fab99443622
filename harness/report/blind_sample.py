"""A sample of answers for labelling, with nothing that shows their cell or score."""

import csv
import io
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

from harness.schema.cells import NO_DIRECTION, REAL_DIRECTION

FlatRollout = Mapping[str, Any]

FORMULA_PREFIXES = ("=", "+", "-", "@")


def draw_blind_sample(rollouts: Sequence[FlatRollout], size: int, seed: int) -> list[FlatRollout]:
    """Return up to `size` of the answered `rollouts` in random order.

    The unsteered, real and random cells of each study and frame get equal shares, because the random directions would
    otherwise fill most of the sample.
    """
    rng = random.Random(seed)
    strata = defaultdict(list)
    for rollout in rollouts:
        if (rollout["answer"] or "").strip() and not rollout["readout"]:  # a read-out repeats another cell's answers
            direction = rollout["direction"] if rollout["direction"] in (NO_DIRECTION, REAL_DIRECTION) else None
            strata[rollout["study"], rollout["frame"], direction].append(rollout)
    shuffled_strata = [rng.sample(stratum, len(stratum)) for stratum in strata.values()]
    rng.shuffle(shuffled_strata)
    sample = list(filter(None, chain.from_iterable(zip_longest(*shuffled_strata))))[:size]
    rng.shuffle(sample)
    return sample


def render_label_table(sample: Sequence[FlatRollout]) -> bytes:
    """Return `sample` as a CSV file for `verdicts score`, with an empty `label` column."""
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow(("prompt", "text", "label"))
    writer.writerows((_escape_formula(row["prompt"]), _escape_formula(row["answer"]), "") for row in sample)
    return output.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the byte-order mark


def _escape_formula(text: str) -> str:
    """Prefix a space if a spreadsheet would evaluate `text`. The table reader strips it again."""
    text = text.strip()
    return f" {text}" if text.startswith(FORMULA_PREFIXES) else text
