"""What an estimator returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import DoseResponse, GateFailure
from harness.schema.plots import Plot
from harness.spec import Rule
from harness.stats.bootstrap import FloatArray
from harness.stats.decision_rule import Decision
from harness.stats.worst_case import WorstCase


class Unit(NamedTuple):
    """The unit of a part: the format of its label, and the axis on which parts with this unit are plotted."""

    label_format: str
    axis_label: str
    reference: float = 0


UNITLESS = Unit("{}", "")
POINTS = Unit("{} (points)", "points")


@dataclass(frozen=True)
class Part:
    """A supporting number that is reported beside an estimate.

    Attributes:
        value: Bootstrap draws, which are reported as an interval; a precomputed interval; or a single number.
        frame, layer, site: The coordinates of a part that is a point on a curve.
    """

    name: str
    value: FloatArray | IntervalEstimate | float
    unit: Unit = UNITLESS
    frame: str | None = None
    layer: int | None = None
    site: str | None = None

    @property
    def label(self) -> str:
        """The key of this part in `Measurement.parts`."""
        return self.unit.label_format.format(self.name)


@dataclass
class Estimate:
    """An estimate as bootstrap `draws`, to which the rule is applied.

    Attributes:
        interval: Replaces the percentile interval of `draws`.
        decision: Replaces the rule's decision, unless there is a `failure`.
        null_value: The value that means no difference: 1 for a ratio of effects, and 0 for a difference.
        raw_draws: The estimate without the random band subtracted, if `draws` has it subtracted.
        worst_case: Filled in by `Instrument.evaluate`, unless the instrument sets `interval` or `decision`.
        describe_plot: Replaces `Analysis.describe_plot`.
    """

    quantity: str
    draws: FloatArray
    failure: GateFailure | None
    parts: Sequence[Part] = ()
    doses: Sequence[DoseResponse] = ()
    cautions: Sequence[str] = ()
    interval: IntervalEstimate | None = None
    decision: Decision | None = None
    null_value: float = 0
    raw_draws: FloatArray | None = None
    worst_case: WorstCase | None = None
    describe_plot: Callable[[], Plot] | None = None

    def get_raw_draws(self) -> FloatArray:
        return self.draws if self.raw_draws is None else self.raw_draws

    def get_worst_case(self) -> WorstCase:
        return self.worst_case or WorstCase(self.draws, self.draws)


def create_undefined_draws(rule: Rule) -> FloatArray:
    return np.full(1 + rule.resamples, np.nan)


def group_curve_points(parts: Sequence[Part], unit: Unit) -> dict[tuple[str, str | None], dict[int, IntervalEstimate]]:
    """Return the intervals of the `parts` in `unit` that have coordinates, by frame and site and then by layer."""
    curves: dict[tuple[str, str | None], dict[int, IntervalEstimate]] = {}
    for part in parts:
        if part.unit == unit and part.frame and part.layer is not None and isinstance(part.value, IntervalEstimate):
            curves.setdefault((part.frame, part.site), {})[part.layer] = part.value
    return curves
