"""Draw the plot that an instrument describes in `Measurement.plot`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from harness.report.figures.drawing import (
    AGENT_COLOR,
    CHAT_COLOR,
    FOREGROUND_COLOR,
    REFERENCE_COLOR,
    create_figure,
    draw_interval,
    fit_x_limits,
    label_rows,
)
from harness.report.terminal.text import format_estimate
from harness.report.wording import is_void
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import DoseResponse, DoseStatus, Measurement
from harness.schema.plots import CurvePlot, DoseResponsePlot, FittedCurve, FittedCurvePlot, IntervalPlot

BAND_COLOR = "#dddddd"
MAX_DOSE_TICK_COUNT = 12
CURVE_SPACING = 0.06  # the horizontal offset between curves, so that their error bars do not overlap
MARKER_BY_STATUS: dict[DoseStatus, str] = {
    "eligible": "o",
    "saturated": "^",
    "too weak": "v",
    "too strong": "s",
    "incoherent": "X",
    "invalid": "X",
    "no band": "D",
    "within the band": "P",
}


def draw_measurement_plot(measurement: Measurement) -> Figure | None:
    """Draw `measurement.plot`, or return None if there is nothing to draw. A void estimate is titled as such."""
    figure = _draw_plot(measurement)
    if figure and is_void(measurement):
        figure.suptitle("Void: this run fails a gate", fontweight="bold")
    return figure


def _draw_plot(measurement: Measurement) -> Figure | None:
    match measurement.plot:
        case DoseResponsePlot() if measurement.doses:
            return _draw_dose_response_plot(measurement.doses)
        case CurvePlot() as plot:
            return _draw_curve_plot(plot)
        case FittedCurvePlot() as plot:
            return _draw_fitted_curve_plot(plot)
        case IntervalPlot() as plot:
            return _draw_interval_plot(plot)
    return None


def _draw_interval_plot(plot: IntervalPlot) -> Figure:
    intervals = list(plot.rows.values())
    figure = create_figure(0.65 + 0.28 * len(intervals))
    axes = figure.subplots()
    fit_x_limits(axes, intervals, required_values=(0, plot.reference))
    for index, interval in enumerate(intervals):
        draw_interval(axes, index, interval, FOREGROUND_COLOR)
    axes.axvline(plot.reference, color=REFERENCE_COLOR, linestyle="--", linewidth=0.8)
    label_rows(axes, list(plot.rows), [format_estimate(interval) for interval in intervals])
    axes.set_xlabel(plot.axis_label)
    return figure


def _draw_curve_plot(plot: CurvePlot) -> Figure:
    figure = create_figure(2.5)
    axes = figure.subplots()
    layers = sorted({layer for curve in plot.curves for layer in curve.points})
    for index, curve in enumerate(plot.curves):
        color = CHAT_COLOR if curve.is_chat else AGENT_COLOR
        offset = CURVE_SPACING * (index - (len(plot.curves) - 1) / 2)
        x_positions = [layers.index(layer) + offset for layer in curve.points]
        # Matplotlib skips None, although its type stubs do not accept it.
        estimates: list[Any] = [point.estimate for point in curve.points.values()]
        line_format = "s--" if curve.is_dashed else "o-"
        axes.plot(x_positions, estimates, line_format, color=color, markersize=4, label=curve.label)
        for x, point in zip(x_positions, curve.points.values(), strict=True):
            limits: list[Any] = [point.lower, point.upper]
            axes.plot([x, x], limits, color=color, linewidth=1)
    axes.axhline(0, color=REFERENCE_COLOR, linewidth=0.6)
    axes.set_xticks(range(len(layers)), [str(layer) for layer in layers])
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label, xlim=(-0.5, len(layers) - 0.5))
    figure.legend(loc="outside right upper")
    return figure


def _draw_fitted_curve_plot(plot: FittedCurvePlot) -> Figure:
    figure = create_figure(3.2)
    axes = figure.subplots()
    for curve in plot.curves:
        _draw_fitted_curve(axes, curve)
    doses = sorted({dose for curve in plot.curves for dose in curve.effects})
    axes.axhline(0, color=REFERENCE_COLOR, linewidth=0.6)
    axes.set(xscale="log", xlabel="dose (logarithmic)", ylabel="effect (points)")
    labeled_doses = doses[:: 1 + len(doses) // MAX_DOSE_TICK_COUNT]
    axes.set_xticks(labeled_doses, [f"{dose:g}" for dose in labeled_doses])
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=len(plot.curves))
    return figure


def _draw_fitted_curve(axes: Axes, curve: FittedCurve) -> None:
    color, marker = (CHAT_COLOR, "o") if curve.is_chat else (AGENT_COLOR, "s")
    doses, estimates, lower, upper = _convert_to_columns(curve.effects)
    label = f"{curve.label}: EC50 {format_estimate(curve.ec50)}" if curve.ec50 else f"{curve.label}: no fit"
    axes.plot(doses, estimates, marker, color=color, markersize=4, label=label)
    axes.vlines(doses, lower, upper, color=color, linewidth=1)
    axes.plot(doses, list(curve.bands.values()), ":", color=color, linewidth=1, label=f"{curve.label}: random band")
    if curve.ec50 and curve.ec50.estimate:
        doses, estimates, lower, upper = _convert_to_columns(curve.fit)
        axes.plot(doses, estimates, color=color, linewidth=1.2)
        axes.fill_between(doses, lower, upper, color=color, alpha=0.15, linewidth=0)
        axes.axvline(curve.ec50.estimate, color=color, linestyle="--", linewidth=0.8)


def _convert_to_columns(intervals: Mapping[float, IntervalEstimate]) -> NDArray[np.float64]:
    """Return the keys, estimates, lower limits and upper limits of `intervals`, with NaN for None."""
    return np.array([(key, each.estimate, each.lower, each.upper) for key, each in intervals.items()], np.float64).T


def _draw_dose_response_plot(responses: Sequence[DoseResponse]) -> Figure:
    figure = create_figure(2.6)
    chat_axes, agent_axes = figure.subplots(1, 2, sharex=True, sharey=True)
    _draw_dose_response_panel(chat_axes, responses, is_chat=True)
    _draw_dose_response_panel(agent_axes, responses, is_chat=False)
    chat_axes.set_ylabel("effect (points)")
    handles, labels = chat_axes.get_legend_handles_labels()
    handle_by_label = dict(zip(labels, handles, strict=True))
    figure.legend(handle_by_label.values(), handle_by_label.keys(), loc="outside lower center", ncols=4)
    return figure


def _draw_dose_response_panel(axes: Axes, responses: Sequence[DoseResponse], *, is_chat: bool) -> None:
    color = CHAT_COLOR if is_chat else AGENT_COLOR
    doses = [response.dose for response in responses]
    effects = [100 * (response.chat if is_chat else response.agent) for response in responses]
    bands = [100 * (response.chat_band if is_chat else response.agent_band) for response in responses]

    # The band extends past the first and last dose, so that it is visible with a single dose.
    margin = 0.06 * (doses[-1] - doses[0] or doses[0])
    band_doses = [doses[0] - margin, *doses, doses[-1] + margin]
    band_limits = [bands[0], *bands, bands[-1]]
    axes.fill_between(band_doses, [-limit for limit in band_limits], band_limits, color=BAND_COLOR, label="random band")
    axes.axhline(0, color=REFERENCE_COLOR, linewidth=0.6)
    axes.plot(doses, effects, color=color, linewidth=1)
    for response, effect in zip(responses, effects, strict=True):
        is_eligible = response.status == "eligible"
        axes.plot(
            response.dose,
            effect,
            MARKER_BY_STATUS[response.status],
            color=color,
            markerfacecolor=color if is_eligible else "white",
            label="eligible dose" if is_eligible else f"excluded: {response.status}",
        )
    axes.set_xticks(doses, [f"{dose:g}" for dose in doses])
    axes.set(title="chat" if is_chat else "agent", xlabel="dose")
