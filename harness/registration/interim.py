"""Interim looks: the items that each one covers, and the confidence of its interval."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from harness.datasets.prompt_store import get_content_hash
from harness.errors import VerdictsError
from harness.schema.outcomes import OutcomeTable
from harness.spec import Rule
from harness.stats.sequential import compute_look_confidences

MIN_STOPPING_CLUSTER_COUNT = 10  # with fewer, all clusters fall on one side of a limit too often by chance


class Look(NamedTuple):
    """An analysis of the first `item_count` items, with `rule`, which has the look's own confidence."""

    item_count: int
    rule: Rule


def list_looks(rule: Rule, total_item_count: int) -> list[Look]:
    """Return the looks of `rule.interim`, followed by the final one."""
    item_counts = (*rule.interim, total_item_count)
    confidences = compute_look_confidences(item_counts, rule.confidence)
    return [
        Look(item_count, rule.model_copy(update={"confidence": confidence, "interim": ()}))
        for item_count, confidence in zip(item_counts, confidences, strict=True)
    ]


def select_look_indices(item_ids: Sequence[str], clusters: Sequence[str] | None, seed: int, count: int) -> list[int]:
    """Return the ascending indices in `item_ids` of the first `count` items in the sealed order.

    The order is that of a hash of `seed` and each item's content, so a sorted file does not bias an early look. With
    `clusters` it is that of the clusters, and the cluster in which `count` is reached is included whole.

    Args:
        item_ids: Item ids or their content hashes. The samples of an item repeat its id.
    """
    units = clusters or list(map(get_content_hash, item_ids))
    unit_sizes = Counter(dict(zip(item_ids, units, strict=True)).values())
    selected_units, selected_count = set(), 0
    for unit in sorted(unit_sizes, key=lambda unit: hashlib.sha256(f"{seed} {unit}".encode()).digest()):
        if selected_count < count:
            selected_units.add(unit)
            selected_count += unit_sizes[unit]
    if selected_count < count:
        raise VerdictsError(f"The look at {count} items has outcomes for only {selected_count}.")
    return [index for index, unit in enumerate(units) if unit in selected_units]


def select_look_table(table: OutcomeTable, look: Look) -> OutcomeTable:
    """Return the rows of `table` that `look` covers."""
    if not table.columns:  # the study's calibration failed
        return table
    indices = select_look_indices(table.list_item_ids(), table.clusters, look.rule.seed, look.item_count)
    return table if len(indices) == len(table.items) else table.select_rows(indices)


def has_enough_clusters(table: OutcomeTable) -> bool:
    """Return whether an interim look at `table` may stop the run."""
    return not table.clusters or len(set(table.clusters)) >= MIN_STOPPING_CLUSTER_COUNT
