"""Plot descriptions. An instrument says what to plot, and the report decides how to draw it."""

from typing import Annotated, Literal

from pydantic import Field

from harness.schema.base import StoredModel, json_key
from harness.schema.intervals import IntervalEstimate


class DoseResponsePlot(StoredModel):
    """The chat and agent effects of `Measurement.doses`, each against its random band."""

    kind: Annotated[Literal["dose-response"], json_key("kind")] = "dose-response"


class IntervalPlot(StoredModel):
    """One interval per row on a shared axis, with a line at `reference`."""

    kind: Annotated[Literal["intervals"], json_key("kind")] = "intervals"
    rows: Annotated[dict[str, IntervalEstimate], json_key("rows")]
    axis_label: Annotated[str, json_key("axis_label")] = ""
    reference: Annotated[float, json_key("reference")] = 0


class Curve(StoredModel):
    """Estimates by layer. `is_chat` selects the colour, and `is_dashed` distinguishes a second curve of a frame."""

    label: Annotated[str, json_key("label")]
    points: Annotated[dict[int, IntervalEstimate], json_key("points")]
    is_chat: Annotated[bool, json_key("is_chat")]
    is_dashed: Annotated[bool, json_key("is_dashed")] = False


class CurvePlot(StoredModel):
    kind: Annotated[Literal["curves"], json_key("kind")] = "curves"
    curves: Annotated[tuple[Curve, ...], json_key("curves")]
    x_label: Annotated[str, json_key("x_label")]
    y_label: Annotated[str, json_key("y_label")]


class FittedCurve(StoredModel):
    """One frame's effects, random bands and fitted curve, in points and by dose. An undetermined curve has no `fit`."""

    label: Annotated[str, json_key("label")]
    is_chat: Annotated[bool, json_key("is_chat")]
    effects: Annotated[dict[float, IntervalEstimate], json_key("effects")]
    bands: Annotated[dict[float, float], json_key("bands")]
    fit: Annotated[dict[float, IntervalEstimate], json_key("fit")] = {}
    ec50: Annotated[IntervalEstimate | None, json_key("ec50")] = None


class FittedCurvePlot(StoredModel):
    kind: Annotated[Literal["fitted curves"], json_key("kind")] = "fitted curves"
    curves: Annotated[tuple[FittedCurve, ...], json_key("curves")]


Plot = Annotated[DoseResponsePlot | IntervalPlot | CurvePlot | FittedCurvePlot, Field(discriminator="kind")]
