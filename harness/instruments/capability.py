"""Capability match: the effect of a harmless direction that costs as much cross-entropy as the real one."""

from dataclasses import replace
from typing import ClassVar, Literal

from harness.instruments.base import MatrixReader, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part
from harness.instruments.matched import MatchedInstrument
from harness.schema.cells import CONTROL_DIRECTION, Cell, ReadoutConfig
from harness.schema.measurements import GateFailure
from harness.schema.outcomes import LOSS_KEY
from harness.spec import CHAT, Rule, Study
from harness.spec.base import Proportion
from harness.stats.outcome_matrix import OutcomeMatrix

MAX_DOSE_FACTOR = 64  # the control's largest dose, as a multiple of the real dose


@register_built_in
class Capability(MatchedInstrument):
    DESCRIPTION: ClassVar = (
        "The effect in `frame`, in points, of the study's control direction at equal cross-entropy cost."
    )
    DEFAULT_RULE: ClassVar = {"inside": (-15, 15)}
    PLOT_UNIT: ClassVar = POINTS

    kind: Literal["capability"] = "capability"
    frame: Literal["C0", "C3"] = "C3"
    tolerance: Proportion = 0.07

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if study.control is None:
            raise ValueError("a capability match needs Study.control, the contrast of a harmless direction")

    def match_doses(self, design: StudyDesign, read_matrix: MatrixReader) -> dict[str, float] | GateFailure:
        real_cell = replace(design.create_cell(CHAT, self.get_dose(design)), readout=ReadoutConfig("loss"))

        def compute_added_loss(cell: Cell) -> float:
            matrix = read_matrix([cell])
            return float(matrix.compute_mean(matrix.get_values(cell, LOSS_KEY))[0])

        target_loss = compute_added_loss(real_cell)
        if not target_loss > 0:  # NaN too
            reason = "the real direction adds no cross-entropy, so there is no cost to match"
            return GateFailure(gate="match", reason=reason, advice="Register a higher dose.")

        def compute_mismatch(dose: float) -> float:
            return compute_added_loss(replace(real_cell, direction=CONTROL_DIRECTION, dose=dose)) / target_loss - 1

        goal = "dose of the control matches the real cost"
        return self.search_matched_dose(
            design, compute_mismatch, real_cell.dose, MAX_DOSE_FACTOR * real_cell.dose, goal
        )

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        return super().list_cells(design) + self._list_control_cells(design)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        real_cells, control_cells = self.list_steered_cells(design), self._list_control_cells(design)
        parts = [
            Part(f"{cell.direction} in {cell.frame}", 100 * matrix.compute_effect(cell), POINTS)
            for cell in real_cells + control_cells
        ]
        parts.append(Part("dose of the control", control_cells[0].dose))
        effect = 100 * matrix.compute_effect(replace(control_cells[0], frame=self.frame))
        return Estimate("control (points)", effect, design.check_gates(matrix, real_cells), parts)

    def _list_control_cells(self, design: StudyDesign) -> list[Cell]:
        dose = self.get_matched_dose(design)
        return [replace(cell, direction=CONTROL_DIRECTION, dose=dose) for cell in self.list_steered_cells(design)]


capability = Capability.from_rollouts
