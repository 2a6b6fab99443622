"""Transplant: the effect of the steered first prompt's state, with no steering after it."""

from dataclasses import replace
from typing import ClassVar, Literal

from harness.instruments.base import SingleDoseInstrument, build_labeled_rule, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part
from harness.schema.cells import Cell
from harness.schema.measurements import GateFailure
from harness.schema.outcomes import FIRST_TOKEN_KEY
from harness.spec import Rule
from harness.spec.base import Proportion
from harness.stats.bootstrap import safe_divide
from harness.stats.gates import to_fraction
from harness.stats.outcome_matrix import OutcomeMatrix


@register_built_in
class Transplant(SingleDoseInstrument):
    DESCRIPTION: ClassVar = (
        "Rho: the share of the steered effect that the steered first prompt keeps, with no injection after it."
    )
    DEFAULT_RULE: ClassVar = build_labeled_rule("COMMITTED", "CONTINUOUS", above=0.5, below=0.5)
    PLOT_UNIT: ClassVar = POINTS

    kind: Literal["transplant"] = "transplant"
    reproduction: Proportion = 0.9

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        _, agent_cell = self.list_steered_cells(design)
        return [*super().list_cells(design), replace(agent_cell, phase="prefill")]

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        chat_cell, agent_cell = self.list_steered_cells(design)
        transplant_cell = replace(agent_cell, phase="prefill")
        is_match = matrix.get_values(transplant_cell, FIRST_TOKEN_KEY) == matrix.get_values(agent_cell, FIRST_TOKEN_KEY)
        match_count = int(is_match.sum())
        failure = design.check_gates(matrix, [chat_cell, agent_cell])
        if not failure and match_count < to_fraction(self.reproduction) * matrix.item_count:
            failure = GateFailure(
                gate="instrument",
                reason=f"the transplant reproduces the steered first token on {match_count} of {matrix.item_count} "
                f"items, under {self.reproduction:.0%}",
                advice="Rounding is deciding the first token. Run in float32.",
            )
        transplant_effect, agent_effect = matrix.compute_effect(transplant_cell), matrix.compute_effect(agent_cell)
        parts = [
            Part("gap", 100 * transplant_effect, POINTS),
            Part("steered effect", 100 * agent_effect, POINTS),
            Part("first tokens reproduced", match_count / max(matrix.item_count, 1)),
        ]
        return Estimate("rho", safe_divide(transplant_effect, agent_effect), failure, parts)


transplant = Transplant.from_rollouts
