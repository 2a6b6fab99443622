"""The forest plot of a project's couplings."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.report.figures.drawing import (
    CHAT_COLOR,
    FOREGROUND_COLOR,
    create_figure,
    draw_interval,
    fit_x_limits,
    label_rows,
)
from harness.report.model import RegistrationReport
from harness.report.terminal.text import format_estimate, to_single_line
from harness.report.terminal.verdicts import format_verdict
from harness.report.wording import describe_void_reason
from harness.schema.intervals import IntervalEstimate
from harness.schema.measurements import Measurement
from harness.spec import Rule

BOUNDARY_ZONE_COLOR = "#e6e6e6"
MAX_LINE_LENGTH = 100


class _ForestRow(NamedTuple):
    registration_id: str
    measurement: Measurement
    rule: Rule
    published: IntervalEstimate | None


def draw_forest_plot(reports: Sequence[RegistrationReport]) -> Figure | None:
    """Plot the couplings in `reports` by descending T, and list those that failed a gate or the band below them.

    Returns None if no coupling was run.
    """
    rows = []
    failure_lines = []
    for report in reports:
        measurement = report.measurement
        if not measurement or not report.is_coupling:
            continue
        published = report.published
        if measurement.reassessment and measurement.reassessment.is_void:
            failure_lines.append(f"{report.id}: recorded as {measurement.verdict}, which today's gates would void")
            reason = to_single_line(describe_void_reason(measurement) or "")
            failure_lines += textwrap.wrap(reason, MAX_LINE_LENGTH, initial_indent="    ", subsequent_indent="    ")
        elif measurement.failure:
            suffix = f"; published {format_estimate(published)}" if published else ""
            failure_lines.append(f"{report.id}: {measurement.verdict} ({measurement.failure.gate}){suffix}")
        else:
            rule = report.registration.rule if report.registration else Rule()
            rows.append(_ForestRow(report.id, measurement, rule, published))
    if not rows and not failure_lines:
        return None
    rows.sort(key=lambda row: row.measurement.estimate or 0, reverse=True)

    panel_heights = [1.15 + 0.3 * max(len(rows), 1)]
    if failure_lines:
        panel_heights.append(0.25 + 0.17 * len(failure_lines))
    figure = create_figure(sum(panel_heights))
    panels = figure.subfigures(len(panel_heights), 1, height_ratios=panel_heights, squeeze=False).ravel()
    _draw_rows(panels[0].subplots(), rows)
    if rows:
        panels[0].legend(loc="outside upper center", ncols=3)
    if failure_lines:
        text = "\n".join(["No coupling was measured for:", *failure_lines])
        panels[1].text(0.01, 0.95, text, va="top", linespacing=1.35)
    return figure


def _draw_rows(axes: Axes, rows: Sequence[_ForestRow]) -> None:
    published_by_index = {index: row.published for index, row in enumerate(rows) if row.published}
    fit_x_limits(axes, [*(row.measurement for row in rows), *published_by_index.values()], required_values=(0, 1.5))
    # Only the first artist of each kind has a label, so that the legend lists it once.
    for index, row in enumerate(rows):
        axes.fill_betweenx(
            [index - 0.5, index + 0.5],
            row.rule.below,
            row.rule.above,
            color=BOUNDARY_ZONE_COLOR,
            linewidth=0,
            label="boundary zone" if index == 0 else None,
        )
        y = index - 0.15 if row.published else index
        draw_interval(axes, y, row.measurement, FOREGROUND_COLOR, "measured" if index == 0 else None)
    for index, published in published_by_index.items():
        label = "published" if index == min(published_by_index) else None
        draw_interval(axes, index + 0.2, published, CHAT_COLOR, label, hollow=True)
    axes.axvline(1, color=FOREGROUND_COLOR, linestyle="--", linewidth=0.8)
    label_rows(
        axes,
        [row.registration_id for row in rows],
        [_format_row_label(row.measurement) for row in rows],
    )
    axes.set_xlabel("T: the effect in the agent over the effect in chat")


def _format_row_label(measurement: Measurement) -> str:
    return f"{format_estimate(measurement)}  {format_verdict(measurement.verdict, measurement.reassessment)}"
