"""The paired percentile bootstrap over items.

An array of *draws* holds a statistic on the full sample at index 0, followed by its value in each resample.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from harness.schema.intervals import IntervalEstimate

FloatArray = NDArray[np.float64]
ResampleCounts = NDArray[np.uint8]

THREAD_POOLS = ThreadpoolController()
CHUNK_SIZE = 1 << 16  # elements; fits in the CPU cache
DECIMALS = 12  # estimates are rounded to this precision, so that 66/60 does not exceed 1.10


@lru_cache(maxsize=4)
def draw_resamples(item_count: int, resample_count: int, seed: int, stream: int = 0) -> ResampleCounts:
    """Return how often each item is drawn, with shape [1 + resample_count, item_count]. Row 0 is the full sample.

    Indices come from the raw output of the bit generator, which NumPy keeps stable across versions, unlike the methods
    of `Generator`. Each value of `stream` gives an independent draw for the same `seed`.
    """
    bit_generator = np.random.PCG64(seed).jumped(stream)
    counts = np.ones((1 + resample_count, item_count), dtype=np.uint8)
    for chunk in _split_into_chunks(counts[1:]):
        indices = ((bit_generator.random_raw(chunk.shape) >> 32) * item_count >> 32).view(np.int64)
        indices += item_count * np.arange(len(chunk))[:, None]
        chunk[:] = np.bincount(indices.ravel(), minlength=chunk.size).reshape(chunk.shape)
    counts.flags.writeable = False
    return counts


def compute_weighted_sums(resample_counts: ResampleCounts, values: FloatArray | NDArray[np.int8]) -> FloatArray:
    """Sum `values` [items, ...] over the items of each row of `resample_counts`."""
    # float32 is faster, and exact for sums of small integers.
    dtype: type[np.floating] = np.float32 if values.dtype == np.int8 else np.float64
    factors = values.astype(dtype)
    # The matrix products are small, so on a busy machine BLAS threads spend far longer synchronizing than computing.
    with THREAD_POOLS.limit(limits=1, user_api="blas"):
        sums = [chunk.astype(dtype) @ factors for chunk in _split_into_chunks(resample_counts)]
    return np.concatenate(sums, dtype=np.float64)


def _split_into_chunks(resample_counts: ResampleCounts) -> list[ResampleCounts]:
    return np.array_split(resample_counts, 1 + resample_counts.size // CHUNK_SIZE)


def safe_divide(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Divide element-wise, with NaN where `denominator` is zero or negative."""
    quotient = np.full(np.broadcast_shapes(numerator.shape, denominator.shape), np.nan)
    np.divide(numerator, denominator, out=quotient, where=denominator.round(DECIMALS) > 0)
    return quotient


def compute_interval(draws: FloatArray, confidence: float) -> IntervalEstimate:
    """Return the estimate in `draws` with its two-sided percentile interval at `confidence`.

    A NaN resample counts as -inf for the lower limit and +inf for the upper limit, because dropping it would make the
    interval too narrow.
    """
    resamples = draws[1:] if len(draws) > 1 else np.array([np.nan])  # without resamples, both limits are unbounded
    rank = max(0, math.ceil(round(len(resamples) * (1 - confidence) / 2, 6)) - 1)
    is_undefined = np.isnan(resamples)
    lower = np.partition(np.where(is_undefined, -np.inf, resamples), rank)[rank]
    upper = np.partition(np.where(is_undefined, np.inf, resamples), -1 - rank)[-1 - rank]
    return IntervalEstimate(estimate=round_or_none(draws[0]), lower=round_or_none(lower), upper=round_or_none(upper))


def round_or_none(value: float) -> float | None:
    """Round `value` to `DECIMALS`, or return None if it is not finite."""
    if not math.isfinite(value):
        return None
    return round(float(value), DECIMALS) + 0.0  # the addition turns -0.0 into 0.0
