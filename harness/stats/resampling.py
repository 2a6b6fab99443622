"""The assignment of bootstrap draws to outcome matrices.

A *unit* is what the bootstrap draws whole: a cluster, or else an item with all of its samples.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from harness.schema.outcomes import OutcomeTable
from harness.spec import Rule
from harness.stats.bootstrap import draw_resamples
from harness.stats.outcome_matrix import OutcomeMatrix


def resample_jointly(matrices: Sequence[OutcomeMatrix], rule: Rule) -> list[OutcomeMatrix]:
    """Return `matrices` with the resamples of `rule`. Those with units in common share a draw.

    Method 1 resamples the included items. Later methods resample all items, since the worst case includes them all.
    """
    units_by_matrix = list_row_units([matrix.table for matrix in matrices])
    unit_sets = [
        set(compress(units, matrix.included_mask) if matrix.method == 1 else units)
        for matrix, units in zip(matrices, units_by_matrix, strict=True)
    ]
    pools: list[set[str]] = []
    for unit_set in unit_sets:
        overlapping = [pool for pool in pools if pool & unit_set]
        pools = [pool for pool in pools if not pool & unit_set] + [unit_set.union(*overlapping)]
    resampled = []
    for matrix, units, unit_set in zip(matrices, units_by_matrix, unit_sets, strict=True):
        counts = np.broadcast_to(np.uint8(1), (1 + rule.resamples, len(units)))
        for stream, pool in enumerate(pools):
            if pool & unit_set:
                # Sorting by id makes the interval independent of the row order in the items file. A unit outside
                # the pool is never included, so its index is arbitrary.
                index_by_unit = {unit: index for index, unit in enumerate(sorted(pool))}
                indices = [index_by_unit.get(unit, 0) for unit in units]
                counts = draw_resamples(len(pool), rule.resamples, rule.seed, stream).take(indices, axis=1)
        resampled.append(replace(matrix, resample_counts=counts))
    return resampled


def list_row_units(tables: Sequence[OutcomeTable]) -> list[list[str]]:
    """Return the unit of each row in each of `tables`.

    An item has the same unit in every table, so clusters of different tables that share an item form one unit.
    """
    parents: dict[str, str] = {}

    def find_root(node: str) -> str:
        while node in parents:
            node = parents[node]
        return node

    for table in tables:
        for item, cluster in zip(table.list_item_ids(), table.clusters or (), strict=False):
            item_root, cluster_root = find_root(item), find_root(f"cluster {cluster}")
            if item_root != cluster_root:
                parents[item_root] = cluster_root
    return [list(map(find_root, table.list_item_ids())) for table in tables]
