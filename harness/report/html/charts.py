"""Lay out the page's figures. Coordinates are percentages, so a figure fits any width and its text keeps its size."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.report.terminal.text import format_estimate
from harness.report.wording import add_frame_names
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import DoseResponse, Measurement
from harness.schema.plots import CurvePlot, DoseResponsePlot, FittedCurve, FittedCurvePlot, IntervalPlot

MAX_TICK_COUNT = 6
MARGIN_FRACTION = 0.08
EFFECT_LABEL = "effect (points)"


class Axis:
    """A scale that maps `values`, with a margin, to the range 0 to 100."""

    def __init__(self, values: Iterable[float | None], is_logarithmic: bool = False) -> None:
        self.is_logarithmic = is_logarithmic
        self.values = sorted({value for value in values if value is not None and math.isfinite(value)}) or [1]
        lowest, highest = self._transform(self.values[0]), self._transform(self.values[-1])
        margin = MARGIN_FRACTION * (highest - lowest) or 1
        self.minimum, self.maximum = lowest - margin, highest + margin

    def _transform(self, value: float) -> float:
        return math.log(value) if self.is_logarithmic else value

    def get_position(self, value: float | None, default: float = 0) -> float:
        """Return the percentage at `value`, or `default` if it is None."""
        if value is None:
            return default
        return round(min(max(100 * (self._transform(value) - self.minimum) / (self.maximum - self.minimum), 0), 100), 1)

    def list_round_ticks(self) -> list[float]:
        min_step = (self.maximum - self.minimum) / MAX_TICK_COUNT
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = next(factor * magnitude for factor in (1, 2, 5, 10, 20) if factor * magnitude >= min_step)
        return [index * step for index in range(math.ceil(self.minimum / step), math.floor(self.maximum / step) + 1)]

    def list_value_ticks(self) -> list[float]:
        """Return those of `values` that are far enough apart for their labels."""
        ticks = self.values[:1]
        for value in self.values:
            if self.get_position(value) - self.get_position(ticks[-1]) >= 50 / MAX_TICK_COUNT:
                ticks.append(value)
        return ticks


class IntervalRow(NamedTuple):
    """One row of an `IntervalChart`.

    Attributes:
        limits: The lower and upper limit of the rule, which are shaded.
        slug: The registration that the row links to.
        void_reason: If set, it is shown in place of the interval.
    """

    label: str
    interval: IntervalEstimate
    limits: tuple[float, float] | None = None
    is_published: bool = False
    slug: str = ""
    verdict: str = ""
    void_reason: str | None = None


class IntervalChart:
    """Intervals on a shared axis, with a dashed line at `reference`."""

    def __init__(self, rows: Sequence[IntervalRow], axis_label: str, reference: float | None = None) -> None:
        self.rows, self.axis_label, self.reference = rows, axis_label, reference
        values = [reference]
        for row in rows:
            if not row.void_reason:
                values += [*_list_values(row.interval), *(row.limits or ())]
        self.axis = Axis(values)


@dataclass(frozen=True)
class Series:
    """One frame's data in a `LineChart`. Each mapping is keyed by the x value.

    Attributes:
        line: The curve, whose intervals are shaded.
        bands: The random band.
        exclusions: The reason why a point is left out of the estimate.
    """

    label: str
    is_chat: bool
    points: Mapping[float, IntervalEstimate]
    line: Mapping[float, IntervalEstimate]
    is_dashed: bool = False
    bands: Mapping[float, float] = field(default_factory=dict)
    exclusions: Mapping[float, str] = field(default_factory=dict)


class LineChart:
    def __init__(self, series: Sequence[Series], x_label: str, y_label: str, is_logarithmic: bool = False) -> None:
        self.series, self.x_label, self.y_label = series, x_label, y_label
        self.x_axis = Axis((x for each in series for x in each.points), is_logarithmic)
        y_values: list[float | None] = [0]
        for each in series:
            y_values += each.bands.values()
            for interval in (*each.points.values(), *each.line.values()):
                y_values += _list_values(interval)
        self.y_axis = Axis(y_values)

    def get_y_position(self, value: float | None, default: float = 0) -> float:
        return round(100 - self.y_axis.get_position(value, default), 1)

    def format_line(self, series: Series) -> str:
        return self._format_points((x, interval.estimate) for x, interval in series.line.items())

    def format_area(self, series: Series) -> str:
        """Return the outline of the intervals of `series.line` as SVG points."""
        lower = [(x, interval.lower) for x, interval in series.line.items()]
        upper = [(x, interval.upper) for x, interval in series.line.items()]
        return self._format_points([*lower, *reversed(upper)])

    def _format_points(self, points: Iterable[tuple[float, float | None]]) -> str:
        return " ".join(f"{self.x_axis.get_position(x)},{self.get_y_position(y)}" for x, y in points if y is not None)


def build_instrument_chart(measurement: Measurement) -> IntervalChart | LineChart | None:
    """Lay out `measurement.plot`. Return None if there is none, or if it would only repeat the estimate."""
    match measurement.plot:
        case DoseResponsePlot() if measurement.doses:
            series = [_build_dose_series(measurement.doses, is_chat) for is_chat in (True, False)]
            return LineChart(series, "dose", EFFECT_LABEL)
        case CurvePlot() as plot:
            series = []
            for curve in plot.curves:
                points = {float(layer): interval for layer, interval in curve.points.items()}
                line = {layer: IntervalEstimate(estimate=interval.estimate) for layer, interval in points.items()}
                series.append(Series(add_frame_names(curve.label), curve.is_chat, points, line, curve.is_dashed))
            return LineChart(series, plot.x_label, plot.y_label)
        case FittedCurvePlot() as plot:
            series = [_build_fitted_series(curve) for curve in plot.curves]
            return LineChart(series, "dose (logarithmic)", EFFECT_LABEL, is_logarithmic=True)
        case IntervalPlot() as plot if list(plot.rows) != [measurement.quantity]:
            rows = [IntervalRow(add_frame_names(label), interval) for label, interval in plot.rows.items()]
            return IntervalChart(rows, plot.axis_label, plot.reference)
    return None


def _build_dose_series(responses: Sequence[DoseResponse], is_chat: bool) -> Series:
    points = {each.dose: IntervalEstimate(estimate=100 * (each.chat if is_chat else each.agent)) for each in responses}
    bands = {each.dose: 100 * (each.chat_band if is_chat else each.agent_band) for each in responses}
    exclusions: dict[float, str] = {each.dose: each.status for each in responses if each.status != "eligible"}
    return Series("chat" if is_chat else "agent", is_chat, points, points, bands=bands, exclusions=exclusions)


def _build_fitted_series(curve: FittedCurve) -> Series:
    label = f"{curve.label}: EC50 {format_estimate(curve.ec50)}" if curve.ec50 else f"{curve.label}: no fit"
    return Series(label, curve.is_chat, curve.effects, curve.fit, bands=curve.bands)


def _list_values(interval: IntervalEstimate) -> list[float | None]:
    return [interval.estimate, interval.lower, interval.upper]
