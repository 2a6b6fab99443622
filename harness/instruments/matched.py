"""The base class of instruments that compare the study's dose with a second intervention of equal strength."""

from collections.abc import Callable
from typing import ClassVar

from harness.instruments.base import SingleDoseInstrument
from harness.instruments.design import StudyDesign
from harness.schema.measurements import GateFailure
from harness.spec import Study
from harness.spec.base import Count, Proportion
from harness.stats.bootstrap import DECIMALS
from harness.stats.pilot import round_dose


class MatchedInstrument(SingleDoseInstrument):
    """An instrument whose second intervention is matched to the dose within `tolerance`, in at most `steps` trials."""

    NEEDS_SINGLE_ADDITION: ClassVar = True

    tolerance: Proportion
    steps: Count = 8

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if study.tuning_items is None:
            raise ValueError("matching needs separate items; set Study.match_items or Study.pilot")

    def get_matched_dose(self, design: StudyDesign) -> float:
        return design.calibration.matched_doses[self._format_match_key(design)]

    def search_matched_dose(
        self,
        design: StudyDesign,
        compute_mismatch: Callable[[float], float],
        initial_dose: float,
        max_dose: float,
        goal: str,
    ) -> dict[str, float] | GateFailure:
        """Find a dose at which `compute_mismatch` is within the tolerance, by doubling and then bisection.

        Args:
            compute_mismatch: A function that increases with the dose.
            goal: Completes the sentence "no ... within the tolerance" in the failure's reason.
        """
        lower, upper, dose = 0.0, None, initial_dose
        mismatches: dict[float, float] = {}
        while len(mismatches) < self.steps and dose not in mismatches:
            mismatches[dose] = round(compute_mismatch(dose), DECIMALS)
            if abs(mismatches[dose]) <= self.tolerance:
                return {self._format_match_key(design): dose}
            if mismatches[dose] < 0:
                lower = dose
            else:
                upper = dose
            dose = round_dose(min(2 * dose, max_dose) if upper is None else (lower + upper) / 2)
        details = ", ".join(f"{dose:g} by {mismatch:+.0%}" for dose, mismatch in mismatches.items())
        return GateFailure(
            gate="match",
            reason=f"no {goal} within {self.tolerance:.0%} (missed at {details})",
            advice="Register another dose, more match items, or a wider tolerance.",
        )

    def _format_match_key(self, design: StudyDesign) -> str:
        return f"{self.kind} for dose {self.get_dose(design):g}"
