"""Least-squares fits of the Hill curve, effect(dose) = top / (1 + (EC50 / dose) ** slope).

All resamples are fitted at once, which SciPy's optimizers cannot do. `top` is linear, so the search covers only the
logarithms of EC50 and the slope: a grid gives the start, and Levenberg-Marquardt steps refine it.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from harness.stats.bootstrap import THREAD_POOLS, FloatArray

SLOPE_RANGE = (0.3, 20.0)
EC50_SEARCH_FACTOR = 8  # EC50 is searched up to this factor beyond the lowest and the highest dose
GRID_SHAPE = (24, 8)  # values of EC50 within the doses, and of the slope
CHUNK_SIZE = 2048  # curves; fits in the CPU cache
MAX_ITERATION_COUNT = 40
STEP_TOLERANCE = 1e-6  # far above rounding errors, so that every machine accepts the same steps
MIN_CURVATURE = 1e-12  # keeps the normal equations solvable where the curve is flat at every dose


class HillCurve(NamedTuple):
    """The parameters of a curve, as draws."""

    top: FloatArray
    ec50: FloatArray
    slope: FloatArray

    def compute_effect(self, dose: float) -> FloatArray:
        effect: FloatArray = self.top / (1 + (self.ec50 / dose) ** self.slope)
        return effect

    def compute_dose(self, effect: FloatArray) -> FloatArray:
        """Return the dose that gives `effect`: infinity if the curve never reaches it, NaN if it is not positive."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            dose = self.ec50 * (effect / (self.top - effect)) ** (1 / self.slope)
        return np.where(effect > 0, np.where(effect < self.top, dose, np.inf), np.nan)


def fit_hill_curve(doses: Sequence[float], effects: FloatArray) -> HillCurve:
    """Fit one curve to each column of `effects`, which has the shape [doses, draws]. `doses` are ascending."""
    log_doses = np.log(doses)[:, None]
    margin = np.log(EC50_SEARCH_FACTOR)
    bounds = np.array([[log_doses.min() - margin, log_doses.max() + margin], np.log(SLOPE_RANGE)])
    with THREAD_POOLS.limit(limits=1, user_api="blas"):
        chunks = np.array_split(effects, 1 + effects.shape[1] // CHUNK_SIZE, axis=1)
        start = np.hstack([_search_grid(log_doses, chunk) for chunk in chunks])
    parameters = _refine_parameters(log_doses, effects, start, bounds)
    top, _ = _solve_top(_compute_fractions(log_doses, parameters), effects)
    return HillCurve(top, *np.exp(parameters))


def _compute_fractions(log_doses: FloatArray, parameters: FloatArray) -> FloatArray:
    """Return the effect at each dose as a fraction of the top. `parameters` are log EC50 and log slope."""
    logits = np.exp(parameters[1]) * (log_doses - parameters[0])
    fractions: FloatArray = 1 / (1 + np.exp(-logits.clip(-300, 300)))
    return fractions


def _sum_products(first: FloatArray, second: FloatArray) -> FloatArray:
    sums: FloatArray = np.einsum("ij,ij->j", first, second)
    return sums


def _solve_top(fractions: FloatArray, effects: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the multiple of `fractions` that is closest to `effects`, and the residuals."""
    top = _sum_products(fractions, effects) / _sum_products(fractions, fractions)
    return top, effects - top * fractions


def _search_grid(log_doses: FloatArray, effects: FloatArray) -> FloatArray:
    log_ec50s = np.linspace(log_doses.min(), log_doses.max(), GRID_SHAPE[0])
    log_slopes = np.log(np.geomspace(SLOPE_RANGE[0], SLOPE_RANGE[1], GRID_SHAPE[1] + 2)[1:-1])
    grid = np.array(list(product(log_ec50s, log_slopes))).T
    fractions = _compute_fractions(log_doses, grid)
    projections = effects.T @ (fractions / np.linalg.norm(fractions, axis=0))
    start: FloatArray = grid.take(np.abs(projections).argmax(axis=1), axis=1)
    return start


def _refine_parameters(log_doses: FloatArray, effects: FloatArray, start: FloatArray, bounds: FloatArray) -> FloatArray:
    """Minimize the squared residuals from `start`, within `bounds` [parameters, 2]."""
    result = start.copy()
    parameters, indices, damping = start, np.arange(start.shape[1]), np.full(start.shape[1], 1e-2)
    for _ in range(MAX_ITERATION_COUNT):
        step, error = _compute_step(log_doses, effects, parameters, bounds, damping)
        candidate = (parameters + step).clip(bounds[:, :1], bounds[:, 1:])
        _, residuals = _solve_top(_compute_fractions(log_doses, candidate), effects)
        is_better = _sum_products(residuals, residuals) < error
        parameters = result[:, indices] = np.where(is_better, candidate, parameters)
        damping = np.where(is_better, damping / 3, damping * 10)
        is_active = np.abs(step).max(axis=0) > STEP_TOLERANCE
        if not is_active.any():
            break
        parameters, effects, indices, damping = (
            array.compress(is_active, axis=-1) for array in (parameters, effects, indices, damping)
        )
    return result


def _compute_step(
    log_doses: FloatArray, effects: FloatArray, parameters: FloatArray, bounds: FloatArray, damping: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return a damped Gauss-Newton step, and the sum of squared residuals before it."""
    fractions = _compute_fractions(log_doses, parameters)
    top, residuals = _solve_top(fractions, effects)
    steepness = top * fractions * (1 - fractions) * np.exp(parameters[1])
    columns = []
    derivatives = (-steepness, steepness * (log_doses - parameters[0]))
    for derivative, parameter, (lower, upper) in zip(derivatives, parameters, bounds, strict=True):
        _, column = _solve_top(fractions, derivative)  # the part that a change of the top cannot absorb
        is_blocked = np.where(_sum_products(column, residuals) > 0, parameter >= upper, parameter <= lower)
        columns.append(column * ~is_blocked)
    first, second = (_sum_products(column, column) * (1 + damping) + MIN_CURVATURE for column in columns)
    mixed = _sum_products(*columns)
    first_gradient, second_gradient = (_sum_products(column, residuals) for column in columns)
    step = np.array(
        [second * first_gradient - mixed * second_gradient, first * second_gradient - mixed * first_gradient]
    )
    return step / np.maximum(first * second - mixed**2, MIN_CURVATURE**2), _sum_products(residuals, residuals)
