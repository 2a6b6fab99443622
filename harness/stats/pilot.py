"""The pilot: a grid search over layers and doses in chat, with at most one finer pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.schema.calibration import Calibration
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.schema.measurements import GateFailure
from harness.schema.outcomes import OutcomeTable
from harness.spec import CHAT, Ladder, Pilot, Study
from harness.stats.control_cells import add_control_cells, list_random_directions
from harness.stats.gates import check_headroom, check_validity, describe_usable_range, get_dose_rejection
from harness.stats.outcome_matrix import OutcomeMatrix

NormReader = Callable[[Sequence[int]], dict[int, float]]  # the median residual norm of each layer
OutcomeReader = Callable[[list[Cell]], OutcomeTable]  # the outcomes of cells on the tuning items

MIN_USABLE_DOSES = 2


def round_dose(dose: float) -> float:
    """Round `dose` to three significant figures, so that floating-point noise in a norm rarely changes it."""
    return float(f"{dose:.3g}")


@dataclass
class PilotSearch:
    study: Study
    pilot: Pilot
    method: int
    layer_count: int
    read_norms: NormReader
    read_outcomes: OutcomeReader
    statuses: dict[int, dict[float, str]] = field(default_factory=dict)  # by layer, then by dose

    def select_doses(self) -> Calibration:
        """Return the best layer with its doses, or the gate failure that closes the study."""
        layers = self.pilot.layers or sorted({int(depth * self.layer_count) for depth in self.pilot.depths})
        norms = self.read_norms(layers)
        baseline = self.build_matrix(self.read_outcomes([Cell(CHAT)]))
        selection = (
            check_validity(baseline, self.study.gates)
            or check_headroom(baseline, self.study.gates)
            or self.search_grid({layer: self._list_initial_doses(norms[layer]) for layer in layers})
        )
        if isinstance(selection, GateFailure):
            failure = selection.model_copy(update={"reason": f"in the pilot, {selection.reason}"})
            return Calibration(layer_count=self.layer_count, failure=failure, median_norms=norms)
        layer, doses = selection
        return Calibration(layer_count=self.layer_count, layer=layer, doses=tuple(doses), median_norms=norms)

    def search_grid(self, grid: Mapping[int, Sequence[float]]) -> tuple[int, Sequence[float]] | GateFailure:
        """Return the layer with the most usable doses, and those doses. `grid` has the first pass's doses by layer."""
        self._evaluate_grid(grid)
        if not self._has_enough_doses() and self.pilot.finer:
            self._evaluate_grid(self._build_finer_grid(self.pilot.finer))
        if not self._has_enough_doses():
            return self._build_failure()
        layer = self._get_best_layer()
        return layer, self._list_doses(layer, "usable")

    def build_matrix(self, table: OutcomeTable) -> OutcomeMatrix:
        return OutcomeMatrix.from_table(table, self.study.arm, self.method)

    def _list_initial_doses(self, median_norm: float) -> Sequence[float]:
        return self.pilot.doses or [round_dose(strength * median_norm) for strength in self.pilot.strengths]

    def _evaluate_grid(self, doses_by_layer: Mapping[int, Sequence[float]]) -> None:
        """Classify each dose with the real direction, then run random directions on the doses that remain usable."""
        candidates = [(layer, dose) for layer, doses in doses_by_layer.items() for dose in doses]
        for random_directions in ((), list_random_directions(self.study)):
            cells = [Cell(CHAT, REAL_DIRECTION, layer, dose) for layer, dose in candidates]
            table = self.read_outcomes(add_control_cells(cells, random_directions) or [Cell(CHAT)])
            for (layer, dose), cell in zip(candidates, cells, strict=True):
                # Each candidate excludes only its own invalid items, so one destructive dose cannot fail the others.
                matrix = self.build_matrix(table.select_cells(add_control_cells([cell], random_directions)))
                self.statuses.setdefault(layer, {})[dose] = self._classify_dose(matrix, cell, bool(random_directions))
            candidates = [(layer, dose) for layer, dose in candidates if self.statuses[layer][dose] == "usable"]

    def _classify_dose(self, matrix: OutcomeMatrix, cell: Cell, has_band: bool) -> str:
        if check_validity(matrix, self.study.gates):
            return "invalid"
        if rejection := get_dose_rejection(matrix, cell, self.study.gates):
            return rejection
        if has_band and matrix.compute_net_effect(cell)[0] <= 0:
            return "within the band"
        return "usable"

    def _list_doses(self, layer: int, status: str) -> list[float]:
        return sorted(dose for dose, dose_status in self.statuses[layer].items() if dose_status == status)

    def _get_best_layer(self) -> int:
        """Return the layer with the most usable doses, and the lowest such layer on a tie."""
        return max(sorted(self.statuses), key=lambda layer: len(self._list_doses(layer, "usable")))

    def _has_enough_doses(self) -> bool:
        return len(self._list_doses(self._get_best_layer(), "usable")) >= MIN_USABLE_DOSES

    def _build_finer_grid(self, finer: Ladder) -> dict[int, Sequence[float]]:
        """Refine around a usable dose of the first pass, or else between a too weak and a too strong dose."""

        def rank_layer(layer: int) -> tuple[int, bool]:
            return len(self._list_doses(layer, "usable")), bool(self._list_doses(layer, "too strong"))

        layer = max(sorted(self.statuses), key=rank_layer)
        tested = sorted(self.statuses[layer].items())
        upper = next((dose for dose, status in tested if status not in ("too weak", "usable")), 2 * tested[-1][0])
        lower = max((dose for dose, status in tested if status == "too weak" and dose < upper), default=0.0)
        doses = finer.doses or [round_dose(dose) for dose in np.linspace(lower, upper, finer.steps + 2)[1:-1]]
        adjacent_layer = layer + 1 if layer + 1 < self.layer_count else max(layer - 1, 0)
        return dict.fromkeys(finer.layers or (layer, adjacent_layer), doses)

    def _build_failure(self) -> GateFailure:
        layer = self._get_best_layer()
        details = ", ".join(f"{dose:g} {status}" for dose, status in sorted(self.statuses[layer].items()))
        advice = "This registration is closed. Explore layers and doses in chat on other items, then register a new "
        advice += "study." if self.pilot.finer else "study that allows Pilot(finer=Ladder())."
        return GateFailure(
            gate="usable",
            reason=f"no layer has {MIN_USABLE_DOSES} doses that clear the random band and have "
            f"{describe_usable_range(self.study.gates)} (layer {layer}: {details})",
            advice=advice,
        )
