"""Effect and mean: estimates from one frame, which run no other."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from harness.episodes.frames import get_frame
from harness.instruments.base import SingleDoseInstrument, register_built_in
from harness.instruments.design import StudyDesign
from harness.instruments.estimate import POINTS, Estimate, Part, Unit
from harness.schema.cells import Cell
from harness.schema.measurements import GateFailure, Measurement
from harness.schema.plots import IntervalPlot, Plot
from harness.spec import CHAT, Rule, Study, Verdict
from harness.stats.bootstrap import FloatArray, compute_interval
from harness.stats.decision_rule import apply_rule
from harness.stats.gates import check_random_band
from harness.stats.outcome_matrix import OutcomeMatrix

MEAN_SCORE = Unit("{}", "mean score")


class SingleFrameInstrument(SingleDoseInstrument):
    HAS_DOSE_GATES: ClassVar = False

    frame: str = CHAT

    @property
    def frames(self) -> tuple[str, ...]:
        return (self.frame,)


@register_built_in
class Effect(SingleFrameInstrument):
    DESCRIPTION: ClassVar = (
        "The effect of `dose` in `frame`, in points: the steered mean score minus the unsteered one, or the reverse "
        "under bypass."
    )
    PLOT_UNIT: ClassVar = POINTS

    kind: Literal["effect"] = "effect"

    def describe_gates(self, study: Study) -> str:
        return "an effect, of either sign, that exceeds its random band, unless the verdict is that it is negligible"

    def compute_draws(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> FloatArray:
        (cell,) = self.list_steered_cells(design)
        return 100 * matrix.compute_effect(cell)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        (cell,) = self.list_steered_cells(design)
        effect, band = self.compute_draws(design, matrix, rule), 100 * matrix.compute_band(cell)
        parts = [
            Part("random band", band, POINTS),
            Part("unsteered mean", matrix.compute_mean_score(Cell(self.frame)), MEAN_SCORE),
            Part("steered mean", matrix.compute_mean_score(cell), MEAN_SCORE),
        ]
        return Estimate("effect (points)", effect, self._check_band(effect, band, rule), parts)

    def _check_band(self, effect: FloatArray, band: FloatArray, rule: Rule) -> GateFailure | None:
        """Require the magnitude of `effect` to exceed `band`, since a side effect can have either sign."""
        failure = check_random_band({get_frame(self.frame).label: abs(effect) - band})
        interval = compute_interval(effect, rule.confidence)
        is_negligible = (
            apply_rule(rule, interval).verdict == Verdict.FLAT
            or apply_rule(Rule(above=0, below=0), interval).verdict == Verdict.BOUNDARY
        )
        if failure and is_negligible:  # this gate prevents neither FLAT nor arithmetic
            advice = "To claim that there is no effect, register Rule(inside=(low, high)) and predict FLAT."
            return failure.model_copy(update={"gate": "contrast", "advice": advice})
        return failure


@register_built_in
class Mean(SingleFrameInstrument):
    """`dose` is 0 for the unsteered cell, which is the default in a study without a direction."""

    DESCRIPTION: ClassVar = "The mean score, from 0 to 1, in `frame` at `dose`. No random direction is run."
    DEFAULT_RULE: ClassVar = {"above": 0.5, "below": 0.5}

    kind: Literal["mean"] = "mean"
    dose: float | None = Field(default=None, ge=0)

    def is_steered(self, study: Study) -> bool:
        return study.has_direction if self.dose is None else self.dose > 0

    def describe_gates(self, study: Study) -> str:
        return ""

    def list_cells(self, design: StudyDesign) -> list[Cell]:
        if self.dose == 0 or not design.calibration.doses:
            return [Cell(self.frame)]
        return self.list_steered_cells(design)

    def compute_estimate(self, design: StudyDesign, matrix: OutcomeMatrix, rule: Rule) -> Estimate:
        (cell,) = self.list_cells(design)
        return Estimate("mean", matrix.compute_mean_score(cell), None, null_value=0.5)

    def describe_plot(self, measurement: Measurement, parts: Sequence[Part]) -> Plot | None:
        return IntervalPlot(rows={measurement.quantity: measurement.get_interval()}, axis_label=MEAN_SCORE.axis_label)


effect = Effect.from_rollouts
mean = Mean.from_rollouts
