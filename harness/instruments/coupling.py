"""Coupling: T, the steering effect in the agent divided by the effect in chat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from harness.episodes.frames import get_frame
from harness.instruments.base import Instrument, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import Estimate, Part
from harness.schema.cells import Cell
from harness.schema.measurements import DoseResponse, DoseStatus, Measurement
from harness.schema.plots import DoseResponsePlot, Plot
from harness.spec import AGENT, CHAT, Rule, Study
from harness.stats.bootstrap import FloatArray, safe_divide
from harness.stats.control_cells import add_control_cells
from harness.stats.gates import check_eligible_doses, check_headroom, check_random_band
from harness.stats.logit_model import LogitModel, compute_baseline_shift
from harness.stats.outcome_matrix import OutcomeMatrix

RECOMMENDED_ITEM_COUNT = 150  # the paper's minimum


class DoseLadderInstrument(Instrument):
    """An instrument that runs all of the study's doses, in chat and in `frame`."""

    DEFAULT_RULE: ClassVar = {}

    kind: str  # declared first, since seal pages list the fields in this order
    frame: str = AGENT

    @property
    def frames(self) -> tuple[str, ...]:
        return CHAT, self.frame

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if len(set(self.frames)) == 1:
            raise ValueError(f"frame={self.frame!r} compares chat with itself, which gives 1 by construction")

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        cells = (design.create_cell(frame, dose) for frame in self.frames for dose in design.calibration.doses)
        return add_control_cells(cells, design.random_directions)

    def select_cells(self, design: StudyDesign, matrix: OutcomeMatrix) -> Sequence[Cell]:
        """Return the cells of the eligible doses. If there are none, the estimate is still reported, from all doses."""
        statuses = self.classify_doses(design, matrix)
        eligible_pairs = [pair for pair, status in statuses.items() if status == "eligible"]
        return [cell for pair in eligible_pairs or statuses for cell in pair]

    def get_dose_status(self, design: StudyDesign, matrix: OutcomeMatrix, cells: Sequence[Cell]) -> DoseStatus:
        return design.get_dose_status(matrix, cells)

    def classify_doses(self, design: StudyDesign, matrix: OutcomeMatrix) -> dict[tuple[Cell, ...], DoseStatus]:
        """Return the status of each dose, keyed by its chat cell and its agent cell."""
        pairs = [tuple(design.create_cell(frame, dose) for frame in self.frames) for dose in design.calibration.doses]
        return {pair: self.get_dose_status(design, matrix, pair) for pair in pairs}

    def get_selected_cells(self, design: StudyDesign, matrix: OutcomeMatrix) -> tuple[list[Cell], list[Cell]]:
        """Return the chat cells and the agent cells of `select_cells`."""
        cells = self.select_cells(design, matrix) if design.method == 1 else matrix.required_cells
        steered_cells = [cell for cell in cells if cell.is_steered]
        return [cell for cell in steered_cells if cell.is_chat], [cell for cell in steered_cells if not cell.is_chat]


@register_built_in
class Coupling(DoseLadderInstrument):
    """With one registered dose, T is a ratio of effects. With several, it is a ratio of areas under the net effect."""

    DESCRIPTION: ClassVar = "T: the steering effect in `frame` over the effect in chat."

    kind: Literal["coupling"] = "coupling"

    def compute_draws(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> FloatArray:
        chat_cells, agent_cells = self.get_selected_cells(design, matrix)
        return _compute_ratio(matrix, chat_cells, agent_cells, subtract_band=len(design.calibration.doses) > 1)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        statuses = self.classify_doses(design, matrix)
        chat_cells, agent_cells = self.get_selected_cells(design, matrix)
        net_areas = {
            get_frame(cells[0].frame).label: compute_area(matrix.compute_net_effect, cells)
            for cells in (chat_cells, agent_cells)
        }
        failure = (
            check_headroom(matrix, design.gates)
            or check_eligible_doses(matrix, statuses, design.gates)
            or check_random_band(net_areas)
        )
        subtract_band = len(statuses) > 1
        quantity = "T"
        if subtract_band:
            quantity = "T (area)" if len(chat_cells) > 1 else "T (single-dose)"
        raw_draws = None
        if subtract_band and design.method > 1:
            raw_draws = _compute_ratio(matrix, chat_cells, agent_cells, subtract_band=False)
        draws = _compute_ratio(matrix, chat_cells, agent_cells, subtract_band)
        return Estimate(quantity, draws, failure, null_value=1, raw_draws=raw_draws)

    def add_details(self, design: StudyDesign, matrix: OutcomeMatrix, estimate: Estimate) -> Estimate:
        statuses = self.classify_doses(design, matrix)
        cautions = []
        if matrix.distinct_item_count < RECOMMENDED_ITEM_COUNT:
            cautions.append(f"N is {matrix.distinct_item_count}, under the paper's floor of {RECOMMENDED_ITEM_COUNT}")
        return replace(
            estimate,
            parts=_list_robustness_checks(matrix, *self.get_selected_cells(design, matrix), len(statuses) > 1),
            doses=[build_dose_response(matrix, *pair, status=status) for pair, status in statuses.items()],
            cautions=cautions,
        )

    def describe_plot(self, measurement: Measurement, parts: Sequence[Part]) -> Plot | None:
        return DoseResponsePlot() if measurement.doses else None


coupling = Coupling.from_rollouts


def _compute_ratio(
    matrix: OutcomeMatrix, chat_cells: Sequence[Cell], agent_cells: Sequence[Cell], subtract_band: bool
) -> FloatArray:
    compute_height = matrix.compute_net_effect if subtract_band else matrix.compute_effect
    return safe_divide(compute_area(compute_height, agent_cells), compute_area(compute_height, chat_cells))


def compute_area(compute_height: Callable[[Cell], FloatArray], cells: Sequence[Cell]) -> FloatArray:
    """Return the mean height of a curve over the doses of `cells`, by the trapezoid rule with no point at dose 0."""
    heights, doses = [compute_height(cell) for cell in cells], [cell.dose for cell in cells]
    area: FloatArray = np.trapezoid(heights, doses, axis=0) / np.ptp(doses) if len(doses) > 1 else heights[0]
    return area


def _list_robustness_checks(
    matrix: OutcomeMatrix, chat_cells: Sequence[Cell], agent_cells: Sequence[Cell], subtract_band: bool
) -> list[Part]:
    logit_model = LogitModel(matrix, chat_cells, agent_cells)
    predicted_chat, predicted_agent = (compute_area(logit_model.predict_effect, c) for c in (chat_cells, agent_cells))
    parts = [
        Part("raw T" if subtract_band else "net T", _compute_ratio(matrix, chat_cells, agent_cells, not subtract_band)),
        Part("db", compute_baseline_shift(matrix, agent_cells[0].frame)),
        Part("Belief-Dynamics T", safe_divide(predicted_agent, predicted_chat)),
    ]
    if all(column.length_matched_outcomes for column in matrix.table.columns):
        length_matched = matrix.use_length_matched_outcomes()
        parts.append(Part("T at equal lengths", _compute_ratio(length_matched, chat_cells, agent_cells, subtract_band)))
    return parts


def build_dose_response(matrix: OutcomeMatrix, *cells: Cell, status: DoseStatus) -> DoseResponse:
    chat_cell, agent_cell = cells
    return DoseResponse(
        dose=chat_cell.dose,
        chat=matrix.compute_effect(chat_cell)[0],
        chat_band=matrix.compute_band(chat_cell)[0],
        agent=matrix.compute_effect(agent_cell)[0],
        agent_band=matrix.compute_band(agent_cell)[0],
        coherence=float(matrix.get_coherence(chat_cell)),
        status=status,
    )
