"""Baseline shift: whether the difference between the unsteered rates predicts the coupling's verdict."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from harness.instruments.base import Instrument, build_labeled_rule, register_built_in
from harness.instruments.coupling import Coupling
from harness.instruments.decision import decide_verdict
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import Estimate, Part
from harness.schema.cells import Cell
from harness.spec import AGENT, Rule, Verdict
from harness.stats.bootstrap import FloatArray
from harness.stats.decision_rule import Decision
from harness.stats.logit_model import compute_baseline_shift
from harness.stats.outcome_matrix import OutcomeMatrix
from harness.stats.worst_case import compute_worst_case


@register_built_in
class BaselineShift(Instrument):
    DESCRIPTION: ClassVar = (
        "Whether db, the agent's unsteered rate less chat's, predicts the coupling's verdict: below 0 AMPLIFY and "
        "above 0 ATTENUATE, or the reverse for the `rival` account. The rule's limits are those of T."
    )
    DEFAULT_RULE: ClassVar = build_labeled_rule("CONFIRMED", "REFUTED", "NULL", above=1.10, below=1.00)
    IS_RESAMPLED: ClassVar = False

    kind: Literal["baseline"] = "baseline"
    rival: bool = False

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        return Coupling().list_cells(design)

    def get_description(self, method: int) -> str:
        if method > 1 and self.rival:
            return (
                "Whether the unsteered rates predict the coupling's verdict: AMPLIFY if they leave the agent more "
                "headroom than chat, and ATTENUATE if less. The rule's limits are those of T."
            )
        return self.DESCRIPTION

    def select_cells(self, design: StudyDesign, matrix: OutcomeMatrix) -> Sequence[Cell]:
        return Coupling().select_cells(design, matrix)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        coupling = Coupling().evaluate(design, matrix, rule)
        worst_case = compute_worst_case(matrix, self._compute_predictor)
        predictor = Estimate("predictor", self._compute_predictor(matrix), None, worst_case=worst_case)
        predicted = decide_verdict(predictor, Rule(above=0, below=0), rule.confidence)
        observed = decide_verdict(coupling, rule.replace(labels={}), rule.confidence)
        if predicted.verdict == Verdict.BOUNDARY:
            decision = Decision(Verdict.BOUNDARY, "the interval of db holds 0, so it predicts nothing")
        elif observed.verdict in (Verdict.BOUNDARY, Verdict.FLAT):
            decision = Decision(Verdict.BOUNDARY, f"T is {observed.verdict}, so it tests no prediction")
        elif predicted.failure or observed.failure:
            decision = observed if observed.failure else predicted
        else:
            verdict = Verdict.AMPLIFY if predicted.verdict == observed.verdict else Verdict.ATTENUATE
            decision = Decision(verdict, f"db predicts {predicted.verdict}, and T is {observed.verdict}")
        parts = [Part(coupling.quantity, coupling.draws)]
        return Estimate("db", compute_baseline_shift(matrix, AGENT), coupling.failure, parts, decision=decision)

    def _compute_predictor(self, matrix: OutcomeMatrix) -> FloatArray:
        """Return db with the sign that is positive when the account predicts AMPLIFY."""
        shift = compute_baseline_shift(matrix, AGENT)
        # A higher unsteered rate is more headroom under bypass, and less under induce. Method 1 ignored the arm.
        if self.rival and (matrix.arm == "bypass" or matrix.method == 1):
            return shift
        return -shift


baseline_shift = BaselineShift.from_rollouts
