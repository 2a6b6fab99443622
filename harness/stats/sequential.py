"""O'Brien-Fleming boundaries, which keep the error rate of several looks at accumulating data to that of one test."""

from functools import cache
from statistics import NormalDist

import numpy as np

GRID_SIZE = 401  # points of the numerical integration
BISECTION_COUNT = 30
CONFIDENCE_DECIMALS = 7  # rounding makes the levels the same on every machine


@cache
def compute_look_confidences(item_counts: tuple[int, ...], confidence: float) -> tuple[float, ...]:
    """Return the two-sided confidence to use at each look, so that all intervals cover together with `confidence`.

    A look at the fraction t of the items has the critical value z = c / sqrt(t), with one constant c for all looks.

    Args:
        item_counts: The ascending number of items at each look. The last is that of the whole study.
    """
    fractions = np.array(item_counts) / item_counts[-1]
    lower, upper = 0.0, 10.0
    for _ in range(BISECTION_COUNT):
        constant = (lower + upper) / 2
        if _compute_coverage(constant, np.diff(fractions, prepend=0).tolist()) < confidence:
            lower = constant
        else:
            upper = constant
    confidences = (2 * NormalDist().cdf(upper / fraction**0.5) - 1 for fraction in fractions.tolist())
    return tuple(min(round(value, CONFIDENCE_DECIMALS), 1 - 10**-CONFIDENCE_DECIMALS) for value in confidences)


def _compute_coverage(limit: float, increments: list[float]) -> float:
    """Return the probability that a Brownian motion is within `limit` of 0 after each of the time `increments`."""
    width = 2 * limit / GRID_SIZE
    edges = (np.arange(-GRID_SIZE + 1, GRID_SIZE + 1) - 0.5) * width
    masses = np.zeros(GRID_SIZE)
    masses[GRID_SIZE // 2] = 1
    for increment in increments:
        step_distribution = NormalDist(sigma=increment**0.5)
        masses = np.convolve(masses, np.diff([step_distribution.cdf(edge) for edge in edges.tolist()]), mode="valid")
    return float(masses.sum())
