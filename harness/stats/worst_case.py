"""The range of an estimate over the outcomes that its invalid answers could have had."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness.schema.cells import Cell
from harness.stats.bootstrap import FloatArray
from harness.stats.outcome_matrix import OutcomeMatrix

Statistic = Callable[[OutcomeMatrix], FloatArray]

PASS_COUNT = 2  # a cell's most adverse value can depend on a later cell's, as when a numerator changes its sign


class WorstCase(NamedTuple):
    """The draws of a statistic on all items, with invalid answers set to minimize it and to maximize it."""

    lowest: FloatArray
    highest: FloatArray


def compute_worst_case(matrix: OutcomeMatrix, statistic: Statistic) -> WorstCase | None:
    """Return the extremes of `statistic`, or None if no required cell of `matrix` has a missing answer."""
    if matrix.method == 1 or matrix.included_mask.all():
        return None
    lowest, highest = (statistic(matrix.impute(_find_extreme(matrix, statistic, sign))) for sign in (-1, 1))
    return WorstCase(lowest, highest)


def _find_extreme(matrix: OutcomeMatrix, statistic: Statistic, sign: int) -> dict[Cell, bool]:
    """Return the value for each cell's invalid answers that maximizes `sign` times `statistic`, one cell at a time."""
    full_sample = matrix.drop_resamples().drop_random_cells()  # the bands do not depend on the imputed values

    def evaluate_imputation(is_hit_by_cell: dict[Cell, bool]) -> float:
        value = float(statistic(full_sample.impute(is_hit_by_cell))[0])
        return np.inf if np.isnan(value) else sign * value  # an undefined estimate opposes every verdict

    best = {cell: False for cell in matrix.required_cells if matrix.get_invalid_rate(cell)}
    best_value = evaluate_imputation(best)
    for cell in list(best) * PASS_COUNT:
        candidate = best | {cell: not best[cell]}
        if (value := evaluate_imputation(candidate)) > best_value:
            best, best_value = candidate, value
    return best
