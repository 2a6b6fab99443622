"""Predictions of the agent's effect from the unsteered baselines."""

from collections.abc import Sequence

import numpy as np

from harness.schema.cells import Cell
from harness.spec import CHAT
from harness.stats.bootstrap import FloatArray, safe_divide
from harness.stats.outcome_matrix import OutcomeMatrix


def compute_baseline_shift(matrix: OutcomeMatrix, frame: str) -> FloatArray:
    """Return db: the behaviour's unsteered rate in `frame` minus its unsteered rate in chat."""
    sign = 1 if matrix.arm == "induce" else -1
    return safe_divide(sign * (matrix.count_hits(Cell(frame)) - matrix.count_hits(Cell(CHAT))), matrix.sample_sizes)


class LogitModel:
    """The Belief Dynamics model, logit p = logit p0 + k * dose. Rates are smoothed by adding `eps` to each count."""

    def __init__(
        self, matrix: OutcomeMatrix, chat_cells: Sequence[Cell], agent_cells: Sequence[Cell], eps: float = 0.5
    ) -> None:
        self.matrix = matrix
        self.eps = eps
        self.chat_slope = self._fit_slope(chat_cells)
        self.agent_slope = self._fit_slope(agent_cells)

    def predict_rate(self, cell: Cell) -> FloatArray:
        """Return the hit rate in `cell` that its frame's baseline and the chat slope predict."""
        odds_against: FloatArray = np.exp(-self._compute_logit(Cell(cell.frame)) - self.chat_slope * cell.dose)
        return 1 / (1 + odds_against)

    def predict_effect(self, cell: Cell) -> FloatArray:
        return self.predict_rate(cell) - self._compute_smoothed_rate(Cell(cell.frame))

    def compute_residual(self, cell: Cell) -> FloatArray:
        return self.matrix.compute_effect(cell) - self.predict_effect(cell)

    def _compute_smoothed_rate(self, cell: Cell) -> FloatArray:
        return (self.matrix.count_hits(cell) + self.eps) / (self.matrix.sample_sizes + 2 * self.eps)

    def _compute_logit(self, cell: Cell) -> FloatArray:
        rate = self._compute_smoothed_rate(cell)
        return np.log(rate / (1 - rate))

    def _fit_slope(self, cells: Sequence[Cell]) -> FloatArray:
        """Fit k to `cells` by least squares through the origin."""
        doses = np.array([cell.dose for cell in cells])
        logit_changes = [self._compute_logit(cell) - self._compute_logit(Cell(cell.frame)) for cell in cells]
        slope: FloatArray = doses @ logit_changes / (doses @ doses)
        return slope
