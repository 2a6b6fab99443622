"""Belief Dynamics: the agent's effect compared with the prediction of a log-odds model fitted in chat."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from harness.episodes.frames import get_frame
from harness.instruments.base import SingleDoseInstrument, build_labeled_rule, register_built_in
from harness.instruments.coupling import Coupling
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import Estimate, Part
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.spec import CHAT, Rule
from harness.stats.bootstrap import FloatArray, safe_divide
from harness.stats.gates import check_random_band
from harness.stats.logit_model import LogitModel
from harness.stats.outcome_matrix import OutcomeMatrix


@register_built_in
class BeliefDynamics(SingleDoseInstrument):
    DESCRIPTION: ClassVar = "How many points the agent effect exceeds what a log-odds slope fitted in chat predicts."
    DEFAULT_RULE: ClassVar = build_labeled_rule("UNDERPREDICTS", "OVERPREDICTS", "COMPATIBLE", resamples=20_000)

    kind: Literal["belief"] = "belief"
    eps: float = Field(default=0.5, gt=0)

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        return Coupling().list_cells(design)

    def get_description(self, method: int) -> str:
        if method == 1:
            return self.DESCRIPTION
        return (
            "The agent's residual less chat's, in points. A residual is the observed effect less the one that a "
            "log-odds slope fitted in chat predicts."
        )

    def select_cells(self, design: StudyDesign, matrix: OutcomeMatrix) -> Sequence[Cell]:
        """Return the cells of this instrument's dose, and of the other doses that have few enough invalid answers."""
        cells = self.list_steered_cells(design)
        for dose in design.calibration.doses:
            pair = [design.create_cell(frame, dose) for frame in self.frames]
            if design.method == 1 or not design.get_dose_defect(matrix, pair):
                cells += pair
        return cells

    def compute_draws(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> FloatArray:
        logit_model = self._fit_model(matrix)
        chat_cell, agent_cell = self.list_steered_cells(design)
        return 100 * (logit_model.compute_residual(agent_cell) - _compute_misfit(logit_model, chat_cell))

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        logit_model = self._fit_model(matrix)
        chat_cell, agent_cell = self.list_steered_cells(design)
        chat_effect, agent_effect = matrix.compute_effect(chat_cell), matrix.compute_effect(agent_cell)
        misfit = _compute_misfit(logit_model, chat_cell)
        parts = [
            Part("predicted T", safe_divide(logit_model.predict_effect(agent_cell) + misfit, chat_effect)),
            Part("observed T", safe_divide(agent_effect, chat_effect)),
            Part("k agent / k chat", safe_divide(logit_model.agent_slope, logit_model.chat_slope)),
        ]
        if matrix.is_binomial:
            hit_count = int(matrix.count_hits(agent_cell)[0])
            predicted_rate = float(logit_model.predict_rate(agent_cell)[0])
            parts.append(Part("log10 tail", _compute_log10_tail(hit_count, matrix.item_count, predicted_rate)))
        # The log-odds model accounts for floors and ceilings, so the saturation and usable-range gates do not apply.
        failure = check_random_band({get_frame(CHAT).label: matrix.compute_net_effect(chat_cell)})
        return Estimate("gap (points)", self.compute_draws(design, matrix, rule), failure, parts)

    def _fit_model(self, matrix: OutcomeMatrix) -> LogitModel:
        cells = [cell for cell in matrix.required_cells if cell.direction == REAL_DIRECTION]
        chat_cells, agent_cells = [cell for cell in cells if cell.is_chat], [cell for cell in cells if not cell.is_chat]
        return LogitModel(matrix, chat_cells, agent_cells, self.eps)


belief_dynamics = BeliefDynamics.from_rollouts


def _compute_misfit(logit_model: LogitModel, chat_cell: Cell) -> FloatArray:
    """Return the model's residual in chat, which says nothing about the agent. Method 1 did not subtract it."""
    residual = logit_model.compute_residual(chat_cell)
    return residual if logit_model.matrix.method > 1 else np.zeros_like(residual)


def _compute_log10_tail(hit_count: int, item_count: int, rate: float) -> float:
    """Return log10 of the one-sided binomial probability of a count at least as extreme as `hit_count`."""
    from scipy.special import logsumexp  # slow to import
    from scipy.stats import binom

    counts = np.arange(hit_count, item_count + 1) if hit_count >= rate * item_count else np.arange(hit_count + 1)
    return float(logsumexp(binom.logpmf(counts, item_count, rate))) / math.log(10)
