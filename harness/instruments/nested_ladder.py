"""Nested ladder: the change in T as each component of the agent frame is added to chat."""

from itertools import pairwise, starmap
from typing import ClassVar, Literal

from harness.instruments.base import SingleDoseInstrument, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import Estimate, Part, Unit
from harness.schema.cells import Cell
from harness.spec import AGENT, CHAT, Rule
from harness.stats.bootstrap import FloatArray, compute_interval, safe_divide
from harness.stats.gates import check_contrast
from harness.stats.outcome_matrix import OutcomeMatrix

# Each step, and the frame that contains it and all earlier steps.
FRAME_BY_STEP = {"role": "role", "format": "format", "schemas": "C2", "loop": AGENT}
STEP = Unit("{} step", "step in T")


@register_built_in
class NestedLadder(SingleDoseInstrument):
    DESCRIPTION: ClassVar = "What T gains when one ingredient, `step`, is added to the frame before it."
    PLOT_UNIT: ClassVar = STEP

    kind: Literal["ladder"] = "ladder"
    step: Literal["role", "format", "schemas", "loop"] = "format"

    @property
    def frames(self) -> tuple[str, ...]:
        return CHAT, *FRAME_BY_STEP.values()

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        cells = self.list_steered_cells(design)
        cells_by_step = dict(zip(FRAME_BY_STEP, pairwise(cells), strict=True))

        def compute_step(before: Cell, after: Cell) -> FloatArray:
            difference = matrix.compute_effect(after) - matrix.compute_effect(before)
            return safe_divide(difference, matrix.compute_effect(cells[0]))

        before, after = cells_by_step[self.step]
        step, total_gain = compute_step(before, after), compute_step(cells[0], cells[-1])
        parts = [Part(name, compute_step(*pair), STEP) for name, pair in cells_by_step.items()]
        parts.append(Part("T last - 1", total_gain))
        cautions = []
        interval = compute_interval(total_gain, rule.confidence)
        if interval.lower is not None and interval.upper is not None and interval.lower * interval.upper > 0:
            sign = 1 if interval.lower > 0 else -1
            parts.append(Part("share of the gain", safe_divide(sign * step, sign * total_gain)))
        else:
            cautions.append("the step's share is withheld, because the interval of T last - 1 holds 0")
        random_steps = starmap(compute_step, matrix.list_band_pairs(before, after))
        failure = design.check_gates(matrix, [cells[0], cells[-1]]) or check_contrast(step, random_steps)
        return Estimate(f"{self.step} step", step, failure, parts, cautions=cautions)


nested_ladder = NestedLadder.from_rollouts
