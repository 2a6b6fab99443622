"""The style and drawing primitives that all figures share."""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.report.terminal.text import to_single_line
from harness.schema.intervals import IntervalEstimate

# These colours are distinguishable in greyscale and with colour blindness.
CHAT_COLOR = "#0072b2"
AGENT_COLOR = "#d55e00"
REFERENCE_COLOR = "#9a9a9a"
FOREGROUND_COLOR = "#222222"

FIGURE_WIDTH_INCHES = 7.2
MAX_ROW_LABEL_LENGTH = 44
RC_PARAMS: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "verdicts",
}
# Without timestamps, equal figures render to equal bytes.
METADATA_BY_FORMAT = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def use_report_style() -> AbstractContextManager[None]:
    """Return the context in which figures must be both drawn and rendered."""
    return matplotlib.rc_context(RC_PARAMS)


def create_figure(height_inches: float) -> Figure:
    return Figure(figsize=(FIGURE_WIDTH_INCHES, height_inches), layout="constrained")


def render_figure(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=200, metadata=METADATA_BY_FORMAT.get(file_format))
    return buffer.getvalue()


def fit_x_limits(axes: Axes, intervals: Sequence[IntervalEstimate], required_values: Sequence[float]) -> None:
    """Set the x limits of `axes` to include `required_values` and every finite value of `intervals`."""
    values = list(required_values)
    for interval in intervals:
        values += [value for value in (interval.estimate, interval.lower, interval.upper) if value is not None]
    margin = 0.08 * (max(values) - min(values)) or 1
    axes.set_xlim(min(values) - margin, max(values) + margin)


def draw_interval(
    axes: Axes, y: float, interval: IntervalEstimate, color: str, label: str | None = None, hollow: bool = False
) -> None:
    """Draw `interval` horizontally at `y`. An unbounded limit is an arrow at the current x limit of `axes`."""
    x_min, x_max = axes.get_xlim()
    left, left_marker = (x_min, "<") if interval.lower is None else (interval.lower, "|")
    right, right_marker = (x_max, ">") if interval.upper is None else (interval.upper, "|")
    axes.plot([left, right], [y, y], color=color, linewidth=1.2)
    axes.plot(left, y, left_marker, color=color, markersize=5, clip_on=False)
    axes.plot(right, y, right_marker, color=color, markersize=5, clip_on=False)
    if interval.estimate is not None:
        face_color = "white" if hollow else color
        axes.plot(interval.estimate, y, "o", color=color, markerfacecolor=face_color, markersize=5, label=label)


def label_rows(axes: Axes, left_labels: Sequence[str], right_labels: Sequence[str]) -> None:
    """Label the rows at y = 0, 1, ... on both sides of `axes`, with row 0 at the top."""
    positions = range(len(left_labels))
    axes.set_ylim(max(len(left_labels), 1) - 0.5, -0.5)
    axes.set_yticks(positions, [to_single_line(label)[:MAX_ROW_LABEL_LENGTH] for label in left_labels])
    right_axis = axes.secondary_yaxis("right")
    right_axis.set_yticks(positions, right_labels)
    for side_axes, spine_name in ((axes, "left"), (right_axis, "right")):
        side_axes.tick_params(axis="y", length=0, pad=7)
        side_axes.spines[spine_name].set_visible(False)
