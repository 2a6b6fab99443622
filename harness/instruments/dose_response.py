"""Potency, efficacy and equivalent dose: comparisons of the dose-response curves in chat and in the agent."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from harness.episodes.frames import get_frame
from harness.instruments.base import build_labeled_rule, register_built_in
from harness.instruments.coupling import DoseLadderInstrument, build_dose_response, compute_area
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part, create_undefined_draws
from harness.schema.cells import Cell
from harness.schema.measurements import DoseStatus, GateFailure
from harness.schema.plots import FittedCurve, FittedCurvePlot
from harness.spec import CHAT, Rule, Study
from harness.stats.bootstrap import FloatArray, compute_interval, safe_divide
from harness.stats.curve_gates import LADDER_ADVICE, MIN_CURVE_DOSE_COUNT, check_curve
from harness.stats.gates import INVALID_ANSWER_ADVICE, check_headroom, check_random_band, describe_dose
from harness.stats.hill_curve import HillCurve, fit_hill_curve
from harness.stats.outcome_matrix import OutcomeMatrix

PLOT_POINT_COUNT = 40
CURVE_DESCRIPTION = (
    "In each frame, effect = top / (1 + (EC50 / dose) ** slope) is fitted to the valid doses by least squares, and "
    "again in each resample."
)


class CurveInstrument(DoseLadderInstrument):
    """An instrument that fits a Hill curve in chat and in `frame`, and compares the two.

    Attributes:
        QUANTITY: The name of the estimate.
    """

    QUANTITY: ClassVar[str]
    HAS_DOSE_GATES: ClassVar = False
    FITS_CURVE: ClassVar = True

    @abstractmethod
    def compare_curves(self, chat: HillCurve, agent: HillCurve) -> FloatArray:
        """Return the draws of the estimate."""

    def check_comparison(self, doses: Sequence[float], chat: HillCurve, agent: HillCurve) -> GateFailure | None:
        """Apply the instrument's own gate to two curves that the valid `doses` determine."""
        return None

    def get_null_value(self) -> float:
        return 1

    def describe_gates(self, study: Study) -> str:
        return (
            f"at least {study.gates.room:.0%} of room in chat; {MIN_CURVE_DOSE_COUNT} valid doses; in each frame, a "
            "curve that rises, does not fall, has its EC50 and its top within those doses, and exceeds the random band"
        )

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if study.doses and len(study.doses) < MIN_CURVE_DOSE_COUNT:
            raise ValueError(
                f"{self.kind} fits a curve, so Study.doses needs at least {MIN_CURVE_DOSE_COUNT} doses, got "
                f"{len(study.doses)}"
            )

    def get_dose_status(self, design: StudyDesign, matrix: OutcomeMatrix, cells: Sequence[Cell]) -> DoseStatus:
        return design.get_dose_defect(matrix, cells) or "eligible"

    def compute_draws(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> FloatArray:
        return self.compare_curves(*(_fit_curve(matrix, cells) for cells in self.get_selected_cells(design, matrix)))

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        statuses = self.classify_doses(design, matrix)
        estimate = Estimate(
            self.QUANTITY,
            create_undefined_draws(rule),
            _check_dose_count(matrix, statuses),
            doses=[build_dose_response(matrix, *pair, status=status) for pair, status in statuses.items()],
            null_value=self.get_null_value(),
        )
        ladders = dict(zip(self.frames, self.get_selected_cells(design, matrix), strict=True))
        doses = [cell.dose for cell in ladders[CHAT]]
        curves: dict[str, HillCurve] = {}  # those that the doses determine, by frame
        failure = estimate.failure
        for frame, cells in ladders.items() if not estimate.failure else ():
            curve = _fit_curve(matrix, cells)
            if curve_failure := check_curve(get_frame(frame).label, doses, _compute_effects(matrix, cells), curve):
                failure = failure or curve_failure
            else:
                curves[frame] = curve
        if not (failure := failure or self.check_comparison(doses, *curves.values())):
            estimate.draws = self.compare_curves(*curves.values())
        net_areas = {get_frame(f).label: compute_area(matrix.compute_net_effect, cells) for f, cells in ladders.items()}
        return replace(
            estimate,
            failure=check_headroom(matrix, design.gates) or failure or check_random_band(net_areas),
            parts=[part for frame, curve in curves.items() for part in _list_curve_parts(frame, curve)],
            describe_plot=lambda: FittedCurvePlot(
                curves=tuple(
                    _describe_curve(matrix, cells, curves.get(frame), rule) for frame, cells in ladders.items()
                )
            ),
        )


@register_built_in
class Potency(CurveInstrument):
    DESCRIPTION: ClassVar = f"Potency: the EC50 in chat over the EC50 in `frame`. {CURVE_DESCRIPTION}"
    QUANTITY: ClassVar = "potency"

    kind: Literal["potency"] = "potency"

    def compare_curves(self, chat: HillCurve, agent: HillCurve) -> FloatArray:
        return np.where((chat.top > 0) & (agent.top > 0), chat.ec50 / agent.ec50, np.nan)


@register_built_in
class Efficacy(CurveInstrument):
    DESCRIPTION: ClassVar = f"Efficacy: the top of the curve in `frame` over the top in chat. {CURVE_DESCRIPTION}"
    QUANTITY: ClassVar = "efficacy"

    kind: Literal["efficacy"] = "efficacy"

    def compare_curves(self, chat: HillCurve, agent: HillCurve) -> FloatArray:
        return safe_divide(agent.top, chat.top)


@register_built_in
class EquivalentDose(CurveInstrument):
    DESCRIPTION: ClassVar = f"The dose in `frame` that has the effect which `dose` has in chat. {CURVE_DESCRIPTION}"
    QUANTITY: ClassVar = "equivalent dose"

    kind: Literal["equivalent_dose"] = "equivalent_dose"
    dose: float = Field(gt=0)

    def get_default_rule(self) -> Rule:
        return Rule(**build_labeled_rule("HIGHER", "LOWER", above=self.dose, below=self.dose))

    def get_null_value(self) -> float:
        return self.dose

    def check_study(self, study: Study) -> None:
        super().check_study(study)
        if study.doses and not study.doses[0] <= self.dose <= study.doses[-1]:
            raise ValueError(
                f"dose must lie within Study.doses, from {study.doses[0]:g} to {study.doses[-1]:g}, got {self.dose:g}"
            )

    def compare_curves(self, chat: HillCurve, agent: HillCurve) -> FloatArray:
        return agent.compute_dose(chat.compute_effect(self.dose))

    def check_comparison(self, doses: Sequence[float], chat: HillCurve, agent: HillCurve) -> GateFailure | None:
        label, dose_range = get_frame(self.frame).label, f"the valid doses, {doses[0]:g} to {doses[-1]:g}"
        effect = f"the chat effect of dose {self.dose:g}, {100 * chat.compute_effect(self.dose)[0]:.0f} points"
        equivalent_dose, advice = self.compare_curves(chat, agent)[0], LADDER_ADVICE
        if not doses[0] <= self.dose <= doses[-1]:
            reason = f"dose {self.dose:g} is outside {dose_range}"
        elif np.isinf(equivalent_dose):
            reason = f"{label} never reaches {effect}: its curve levels off at {100 * agent.top[0]:.0f} points"
            advice = "No dose is equivalent. Register `efficacy` to measure the gap, or ask for a lower dose."
        elif not doses[0] <= equivalent_dose <= doses[-1]:
            reason = f"{label} has {effect}, only outside {dose_range}"
        else:
            return None
        return GateFailure(gate="curve", reason=reason, advice=advice)


potency = Potency.from_rollouts
efficacy = Efficacy.from_rollouts
equivalent_dose = EquivalentDose.from_rollouts


def _compute_effects(matrix: OutcomeMatrix, cells: Sequence[Cell]) -> FloatArray:
    return np.array([matrix.compute_effect(cell) for cell in cells])


def _fit_curve(matrix: OutcomeMatrix, cells: Sequence[Cell]) -> HillCurve:
    return fit_hill_curve([cell.dose for cell in cells], _compute_effects(matrix, cells))


def _check_dose_count(matrix: OutcomeMatrix, statuses: dict[tuple[Cell, ...], DoseStatus]) -> GateFailure | None:
    defects = [describe_dose(matrix, cells, status) for cells, status in statuses.items() if status != "eligible"]
    valid_count = len(statuses) - len(defects)
    if valid_count >= MIN_CURVE_DOSE_COUNT:
        return None
    reason = f"a curve needs {MIN_CURVE_DOSE_COUNT} valid doses, and the study has {valid_count}"
    if not defects:
        return GateFailure(gate="curve", reason=reason, advice=LADDER_ADVICE)
    return GateFailure(gate="invalid", reason=f"{reason} ({'; '.join(defects)})", advice=INVALID_ANSWER_ADVICE)


def _list_curve_parts(frame: str, curve: HillCurve) -> list[Part]:
    return [
        Part(f"EC50 in {frame}", curve.ec50),
        Part(f"top in {frame}", 100 * curve.top, POINTS),
        Part(f"slope in {frame}", curve.slope),
    ]


def _describe_curve(matrix: OutcomeMatrix, cells: Sequence[Cell], curve: HillCurve | None, rule: Rule) -> FittedCurve:
    """Describe the effects in `cells` for the plot, with `curve` if they determine one."""
    measured = FittedCurve(
        label=get_frame(cells[0].frame).label,
        is_chat=cells[0].is_chat,
        effects={cell.dose: compute_interval(100 * matrix.compute_effect(cell), rule.confidence) for cell in cells},
        bands={cell.dose: 100 * matrix.compute_band(cell)[0] for cell in cells},
    )
    if curve is None:
        return measured
    doses = np.geomspace(cells[0].dose, cells[-1].dose, PLOT_POINT_COUNT).tolist()
    fit = {dose: compute_interval(100 * curve.compute_effect(dose), rule.confidence) for dose in doses}
    return measured.model_copy(update={"fit": fit, "ec50": compute_interval(curve.ec50, rule.confidence)})
