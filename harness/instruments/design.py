"""What an instrument knows about its study before any outcome exists."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.episodes.frames import get_frame
from harness.schema.calibration import Calibration
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.schema.measurements import DoseStatus, GateFailure
from harness.spec import Gates, Study
from harness.stats.control_cells import list_random_directions
from harness.stats.gates import (
    check_eligible_doses,
    check_headroom,
    check_random_band,
    get_dose_rejection,
    has_enough_band_cells,
    is_positive,
    is_saturated,
    is_valid_cell,
)
from harness.stats.outcome_matrix import OutcomeMatrix


@dataclass(frozen=True)
class StudyDesign:
    """A study's calibration, controls and gates. If `has_pilot`, the doses were already found usable on other items."""

    calibration: Calibration
    random_directions: Sequence[str]
    gates: Gates
    method: int
    has_pilot: bool = False

    @classmethod
    def from_study(cls, study: Study, calibration: Calibration, method: int) -> "StudyDesign":
        return cls(calibration, list_random_directions(study), study.gates, method, has_pilot=study.pilot is not None)

    def create_cell(self, frame: str, dose: float) -> Cell:
        """Return the cell that adds the study's direction at its layer, with `dose`, in `frame`."""
        return Cell(frame, REAL_DIRECTION, self.calibration.layer, dose)

    def get_dose_status(self, matrix: OutcomeMatrix, cells: Sequence[Cell]) -> DoseStatus:
        """Classify one dose from its steered `cells`, of which the first is in chat, on its own valid items."""
        key = tuple(cells)
        if key not in matrix.dose_statuses:
            matrix.dose_statuses[key] = self._classify_dose(matrix, cells)
        return matrix.dose_statuses[key]

    def get_dose_defect(self, matrix: OutcomeMatrix, cells: Sequence[Cell]) -> DoseStatus | None:
        """Return why the dose of the steered `cells` has too many invalid answers, or None if it does not."""
        if not all(is_valid_cell(matrix, cell, self.gates) for cell in cells):
            return "invalid"
        if not all(has_enough_band_cells(matrix, cell) for cell in cells):
            return "no band"
        return None

    def _classify_dose(self, matrix: OutcomeMatrix, cells: Sequence[Cell]) -> DoseStatus:
        if self.method > 1:
            if defect := self.get_dose_defect(matrix, cells):
                return defect
            matrix = matrix.drop_resamples().require_cells(cells)
        if not self.has_pilot:
            if rejection := get_dose_rejection(matrix, cells[0], self.gates):
                return rejection
            if self.method > 1 and not is_positive(matrix.compute_net_effect(cells[0])[0]):
                return "within the band"
        return "saturated" if is_saturated(matrix, cells, self.gates) else "eligible"

    def check_gates(self, matrix: OutcomeMatrix, cells: Sequence[Cell]) -> GateFailure | None:
        """Apply the coupling's gates to one dose, then the random band to each of `cells`. The first is in chat."""
        return (
            check_headroom(matrix, self.gates)
            or check_eligible_doses(matrix, {tuple(cells): self.get_dose_status(matrix, cells)}, self.gates)
            or check_random_band({get_frame(cell.frame).label: matrix.compute_net_effect(cell) for cell in cells})
        )
