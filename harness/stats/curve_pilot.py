"""The pilot of a dose-response curve, which places a ladder from below its rise to its plateau."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.schema.cells import REAL_DIRECTION, Cell
from harness.schema.measurements import GateFailure
from harness.spec import CHAT
from harness.stats.control_cells import add_control_cells, list_random_directions
from harness.stats.gates import check_validity
from harness.stats.hill_curve import fit_hill_curve
from harness.stats.pilot import PilotSearch, round_dose

LADDER_DOSE_COUNT = 7
EXTRA_PASS_COUNT = 3
MAX_DECLINE = 0.15  # a dose whose effect is further below that of a lower dose is past the plateau
MAX_LOWEST_FRACTION = 0.25  # of the largest effect; if the lowest dose gives more, a lower one is tested
SLOPE_RANGE = (1.5, 4.0)  # bounds the width of the ladder, since few items determine the slope poorly
POTENCY_MARGIN = 2  # the agent's curve may lie this factor to either side of chat's
MIN_LADDER_RATIO = 4  # of the highest dose to the lowest
ADVICE = "This registration is closed. Explore layers and doses in chat on other items, then register a new study."


@dataclass
class CurvePilotSearch(PilotSearch):
    """`effects` has the chat effect of each tested dose, by layer and then by dose, or None if its cell is invalid."""

    effects: dict[int, dict[float, float | None]] = field(default_factory=dict)

    def search_grid(self, grid: Mapping[int, Sequence[float]]) -> tuple[int, Sequence[float]] | GateFailure:
        """Take the layer with the largest effect, test further doses around its curve, and span that curve."""
        self._measure_effects(grid)
        layer = max(sorted(grid), key=lambda layer: max(self._get_curve(layer).values(), default=0))
        for _ in range(EXTRA_PASS_COUNT):
            if doses := self._list_extra_doses(layer):
                self._measure_effects({layer: doses})
        if defect := self._describe_defect(layer):
            tested = sorted(self.effects[layer].items())
            details = ", ".join(f"{dose:g} {'invalid' if e is None else f'{100 * e:.0f} points'}" for dose, e in tested)
            return GateFailure(gate="curve", reason=f"{defect} (layer {layer}: {details})", advice=ADVICE)
        curve = self._get_curve(layer)
        lowest, _, highest = _compute_span(curve)
        highest = min(highest, max(curve))
        ladder = np.geomspace(min(lowest, highest / MIN_LADDER_RATIO), highest, LADDER_DOSE_COUNT)
        return layer, list(map(round_dose, ladder))

    def _measure_effects(self, grid: Mapping[int, Sequence[float]]) -> None:
        cells = [Cell(CHAT, REAL_DIRECTION, layer, dose) for layer, doses in grid.items() for dose in doses]
        table = self.read_outcomes(add_control_cells(cells, ()))
        for layer, doses in grid.items():
            for dose in doses:
                cell = Cell(CHAT, REAL_DIRECTION, layer, dose)
                matrix = self.build_matrix(table.select_cells([Cell(CHAT), cell]))
                is_invalid = check_validity(matrix, self.study.gates)
                self.effects.setdefault(layer, {})[dose] = None if is_invalid else float(matrix.get_exact_effect(cell))

    def _get_curve(self, layer: int) -> dict[float, float]:
        """Return the effects at `layer` by ascending dose, up to the first dose that is invalid or declines."""
        curve: dict[float, float] = {}
        for dose, effect in sorted(self.effects[layer].items()):
            if effect is None or effect < max(curve.values(), default=-1) - MAX_DECLINE:
                break
            curve[dose] = effect
        return curve

    def _list_extra_doses(self, layer: int) -> list[float]:
        """Return a lower dose if the curve's start was not tested, and a higher one if its plateau was not."""
        curve, tested = self._get_curve(layer), sorted(self.effects[layer])
        doses = []
        if not curve or curve[tested[0]] > MAX_LOWEST_FRACTION * max(curve.values()):
            doses.append(tested[0] / 2)
        if curve and (max(curve.values()) < self.study.gates.effect[0] or _compute_span(curve)[2] > max(curve)):
            rejected = tested[len(curve) :]
            doses.append((max(curve) * rejected[0]) ** 0.5 if rejected else 2 * max(curve))
        return [dose for dose in map(round_dose, doses) if dose not in tested]

    def _describe_defect(self, layer: int) -> str | None:
        curve, min_effect = self._get_curve(layer), self.study.gates.effect[0]
        largest_effect = max(curve.values(), default=0)
        if largest_effect <= 0 or largest_effect < min_effect:
            return f"no valid dose has a chat effect of {100 * min_effect:g} points"
        if _compute_span(curve)[1] > max(curve):
            return "the chat curve does not level off within the valid doses"
        dose = next(dose for dose, effect in curve.items() if effect >= largest_effect / 2)
        cell = Cell(CHAT, REAL_DIRECTION, layer, dose)
        matrix = self.build_matrix(self.read_outcomes(add_control_cells([cell], list_random_directions(self.study))))
        if check_validity(matrix, self.study.gates) or matrix.compute_net_effect(cell)[0] <= 0:
            return f"dose {dose:g}, the first with half of the largest effect, does not clear the random band"
        return None


def _compute_span(curve: Mapping[float, float]) -> tuple[float, float, float]:
    """Return the doses at 10%, 50% and 90% of the top of `curve`, with the outer two widened by `POTENCY_MARGIN`."""
    fit = fit_hill_curve(list(curve), np.array(list(curve.values()))[:, None])
    ec50 = round_dose(fit.ec50[0])
    factor = POTENCY_MARGIN * 9 ** (1 / round_dose(fit.slope[0].clip(*SLOPE_RANGE)))
    return ec50 / factor, ec50, ec50 * factor
