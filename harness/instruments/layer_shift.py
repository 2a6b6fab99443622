"""Layer shift: whether the most effective layer is the same in chat and in the agent."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from harness.episodes.frames import get_frame
from harness.instruments.base import SingleDoseInstrument, build_labeled_rule, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part, group_curve_points
from harness.schema.cells import Cell
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import GateFailure, Measurement
from harness.schema.outcomes import SCORE_DECIMALS
from harness.schema.plots import Curve, CurvePlot, Plot
from harness.spec import CHAT, Rule
from harness.spec.base import Layer
from harness.stats.bootstrap import FloatArray
from harness.stats.control_cells import add_control_cells
from harness.stats.gates import has_enough_band_cells, is_positive, is_valid_cell
from harness.stats.outcome_matrix import OutcomeMatrix
from harness.stats.worst_case import WorstCase


@register_built_in
class LayerShift(SingleDoseInstrument):
    DESCRIPTION: ClassVar = "The share of resamples in which the same one of `layers` is best in chat and in the agent."
    DEFAULT_RULE: ClassVar = build_labeled_rule("SAME", "MOVED", above=0.9, below=0.1)
    IS_RESAMPLED: ClassVar = False
    NEEDS_SINGLE_ADDITION: ClassVar = True

    kind: Literal["layers"] = "layers"
    layers: Annotated[tuple[Layer, ...], Field(min_length=2)]

    @property
    def named_layers(self) -> tuple[int, ...]:
        return self.layers

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        swept_cells = [cell for sweep in self._list_sweeps(design) for cell in sweep]
        if design.method > 1:
            swept_cells = add_control_cells(swept_cells, design.random_directions)
        return super().list_cells(design) + swept_cells

    def select_cells(self, design: StudyDesign, matrix: OutcomeMatrix) -> Sequence[Cell]:
        """Leave out the layers with too many invalid answers, unless that leaves no two to compare."""
        valid_pairs = [
            pair
            for pair in zip(*self._list_sweeps(design), strict=True)
            if all(is_valid_cell(matrix, cell, design.gates) and has_enough_band_cells(matrix, cell) for cell in pair)
        ]
        if len(valid_pairs) < 2:
            return matrix.required_cells
        return [*self.list_steered_cells(design), *(cell for pair in valid_pairs for cell in pair)]

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        all_sweeps = self._list_sweeps(design)
        sweeps = [[cell for cell in sweep if cell in matrix.required_cells] for sweep in all_sweeps]
        is_same = _compare_best_layers(matrix, sweeps)
        probability = float(is_same[1:].mean())
        parts = [
            Part(f"layer {c.layer} in {c.frame}", 100 * matrix.compute_effect(c), POINTS, frame=c.frame, layer=c.layer)
            for sweep in sweeps
            for c in sweep
        ]
        failure = design.check_gates(matrix, self.list_steered_cells(design))
        if design.method > 1:
            failure = failure or _check_sweep_bands(matrix, sweeps)
        excluded_layers = [cell.layer for cell in all_sweeps[0] if cell not in sweeps[0]]
        return Estimate(
            "P(same best layer)",
            is_same,
            failure,
            parts,
            cautions=[f"layer {layer} is left out, because too many answers are invalid" for layer in excluded_layers],
            interval=IntervalEstimate(estimate=probability, lower=probability, upper=probability),
            null_value=0.5,
            worst_case=_compute_probability_range(matrix, sweeps),
        )

    def describe_plot(self, measurement: Measurement, parts: Sequence[Part]) -> Plot | None:
        curves = tuple(
            Curve(label=frame, points=points, is_chat=frame == CHAT)
            for (frame, _), points in group_curve_points(parts, POINTS).items()
        )
        return CurvePlot(curves=curves, x_label="steered layer", y_label="effect (points)") if curves else None

    def _list_sweeps(self, design: StudyDesign) -> list[list[Cell]]:
        """Return, for each frame, the steered cell at each of `layers` in ascending order."""
        layers = sorted(set(self.layers))
        return [[replace(cell, layer=layer) for layer in layers] for cell in self.list_steered_cells(design)]


layer_shift = LayerShift.from_rollouts


def _compare_best_layers(matrix: OutcomeMatrix, sweeps: Sequence[Sequence[Cell]]) -> FloatArray:
    """Return 1 for each draw in which both `sweeps` have their most hits at the same layer, and otherwise 0."""
    # argmax returns the first maximum, so a tie goes to the lowest layer.
    hit_counts = (np.round([matrix.count_hits(cell) for cell in sweep], SCORE_DECIMALS) for sweep in sweeps)
    chat_best, agent_best = (counts.argmax(axis=0) for counts in hit_counts)
    return np.asarray(chat_best == agent_best, dtype=np.float64)


def _check_sweep_bands(matrix: OutcomeMatrix, sweeps: Sequence[Sequence[Cell]]) -> GateFailure | None:
    for sweep in sweeps:
        if not any(is_positive(matrix.compute_net_effect(cell)[0]) for cell in sweep):
            return GateFailure(
                gate="instrument",
                reason=f"no swept layer clears its random band in {get_frame(sweep[0].frame).label}, so none is best",
                advice="Sweep layers at which the direction has an effect, such as the study's own.",
            )
    return None


def _compute_probability_range(matrix: OutcomeMatrix, sweeps: Sequence[Sequence[Cell]]) -> WorstCase | None:
    """Return the extremes of the probability when each frame's invalid answers all favour one of its layers."""
    if matrix.method == 1 or matrix.included_mask.all():
        return None
    probabilities = []
    for favoured_cells in product(*sweeps):
        imputed = matrix.impute({cell: cell in favoured_cells for sweep in sweeps for cell in sweep})
        probabilities.append(_compare_best_layers(imputed, sweeps)[1:].mean())
    return WorstCase(np.full(2, min(probabilities)), np.full(2, max(probabilities)))
