"""Ablation: addition compared with an ablation that has the same chat effect."""

from dataclasses import replace
from typing import ClassVar, Literal

from harness.episodes.frames import get_frame
from harness.instruments.base import MatrixReader, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part
from harness.instruments.matched import MatchedInstrument
from harness.schema.cells import Cell
from harness.schema.measurements import GateFailure
from harness.spec import CHAT, Rule, Study
from harness.spec.base import Proportion
from harness.stats.bootstrap import safe_divide
from harness.stats.control_cells import add_control_cells
from harness.stats.gates import check_random_band, check_validity
from harness.stats.outcome_matrix import OutcomeMatrix


@register_built_in
class Ablation(MatchedInstrument):
    DESCRIPTION: ClassVar = (
        "Phi: how many more points addition gains from chat to agent than ablation of equal chat effect does."
    )
    PLOT_UNIT: ClassVar = POINTS

    kind: Literal["ablation"] = "ablation"
    tolerance: Proportion = 0.05

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if study.arm != "bypass":
            raise ValueError(f'ablation removes a behaviour, so Study.arm must be "bypass", got {study.arm!r}')

    def match_doses(self, design: StudyDesign, read_matrix: MatrixReader) -> dict[str, float] | GateFailure:
        added_cell = design.create_cell(CHAT, self.get_dose(design))

        def compute_mismatch(strength: float) -> float:
            ablated_cell = replace(added_cell, dose=strength, ablate=True)
            matrix = read_matrix([added_cell, ablated_cell])
            if check_validity(matrix, design.gates):
                return 1.0  # a strength that leaves too few valid answers counts as too strong
            return float(matrix.get_exact_rate(ablated_cell) - matrix.get_exact_rate(added_cell))

        goal = "strength of ablation matches the dose's chat effect"
        return self.search_matched_dose(design, compute_mismatch, initial_dose=1.0, max_dose=1.0, goal=goal)

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        cells = self.list_steered_cells(design) + self._list_ablated_cells(design)
        return add_control_cells(cells, design.random_directions)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        added_cells, ablated_cells = self.list_steered_cells(design), self._list_ablated_cells(design)
        added_chat, added_agent = map(matrix.compute_effect, added_cells)
        ablated_chat, ablated_agent = map(matrix.compute_effect, ablated_cells)
        ablated_net_effect = {f"{get_frame(CHAT).label}, ablated": matrix.compute_net_effect(ablated_cells[0])}
        failure = design.check_gates(matrix, added_cells) or check_random_band(ablated_net_effect)
        parts = [
            Part("T of addition", safe_divide(added_agent, added_chat)),
            Part("T of ablation", safe_divide(ablated_agent, ablated_chat)),
            Part("chat effect of addition", 100 * added_chat, POINTS),
            Part("agent effect of addition", 100 * added_agent, POINTS),
            Part("chat effect of ablation", 100 * ablated_chat, POINTS),
            Part("agent effect of ablation", 100 * ablated_agent, POINTS),
            Part("strength of ablation", ablated_cells[0].dose),
        ]
        phi = 100 * ((added_agent - added_chat) - (ablated_agent - ablated_chat))
        return Estimate("Phi (points)", phi, failure, parts)

    def _list_ablated_cells(self, design: StudyDesign) -> list[Cell]:
        strength = self.get_matched_dose(design)
        return [replace(cell, dose=strength, ablate=True) for cell in self.list_steered_cells(design)]


ablation = Ablation.from_rollouts
