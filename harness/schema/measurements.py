"""A measurement: a verdict with its estimate, gates and supporting numbers."""

from typing import Annotated, Literal

from pydantic import Field

from harness.schema.base import StoredModel, json_key
from harness.schema.cells import Cell
from harness.schema.intervals import IntervalEstimate
from harness.schema.plots import Plot

# "band" compares an effect with those of random directions, and "contrast" compares a difference between effects.
GateName = Literal[
    "unscorable",
    "invalid",
    "worst case",
    "room",
    "usable",
    "saturated",
    "match",
    "instrument",
    "curve",
    "band",
    "contrast",
]
DoseStatus = Literal[
    "eligible", "saturated", "too weak", "too strong", "incoherent", "invalid", "no band", "within the band"
]


class GateFailure(StoredModel):
    """A gate that the data did not pass."""

    gate: Annotated[GateName, json_key("gate")]
    reason: Annotated[str, json_key("reason")]
    advice: Annotated[str, json_key("advice")]


class GateResult(StoredModel):
    """A value that a gate tests, with its limit."""

    name: Annotated[str, json_key("name")]
    value: Annotated[float, json_key("value")]
    limit: Annotated[str, json_key("limit")]
    met: Annotated[bool, json_key("met")]


class DoseResponse(StoredModel):
    """The effects and random bands at one dose, as fractions of the scorable items."""

    dose: Annotated[float, json_key("dose")]
    chat: Annotated[float, json_key("chat")]
    chat_band: Annotated[float, json_key("chat_band")]
    agent: Annotated[float, json_key("agent")]
    agent_band: Annotated[float, json_key("agent_band")]
    coherence: Annotated[float, json_key("coherence")]
    status: Annotated[DoseStatus, json_key("status")]


class CellSummary(StoredModel):
    """Summary statistics of one cell.

    Attributes:
        rate: The behaviour's rate among the valid answers of the items in the estimate.
        invalid: The number of invalid answers, including the `unscorable` ones. Method 1 has none.
        tool_calls: The fraction of episodes that called a tool, in a frame that has tools.
    """

    study: Annotated[str, json_key("study")]
    cell: Annotated[Cell, json_key("cell")]
    rate: Annotated[float | None, json_key("rate")]
    unscorable: Annotated[int, json_key("unscorable")]
    words: Annotated[float | None, json_key("words")]
    truncated: Annotated[int | None, json_key("truncated")]
    invalid: Annotated[int | None, json_key("invalid")] = None
    tool_calls: Annotated[float | None, json_key("tool_calls")] = None


class Reassessment(StoredModel):
    """The different `verdict` that the current `method` gives to outcomes recorded under an earlier one."""

    method: Annotated[int, json_key("method")]
    verdict: Annotated[str, json_key("verdict")]
    reason: Annotated[str, json_key("reason")]
    is_void: Annotated[bool, json_key("void")]


class LookSummary(IntervalEstimate):
    """One look of a rule with interim looks: its planned `item_count`, and its interval at `confidence`."""

    item_count: Annotated[int, json_key("items")]
    confidence: Annotated[float, json_key("confidence")]
    verdict: Annotated[str, json_key("verdict")]


class Measurement(IntervalEstimate):
    """A verdict with its numbers. `parts` and `cautions` never change the verdict.

    `plot` is not serialized: a report recomputes it from the recorded outcomes. `reassessment` is set only when a
    recorded measurement is shown. Under a rule with interim looks, `looks` ends with the one that gave the verdict.
    """

    verdict: Annotated[str, json_key("verdict")]
    quantity: Annotated[str, json_key("quantity")]
    n: Annotated[int, json_key("n")] = 0
    reason: Annotated[str, json_key("reason")]
    failure: Annotated[GateFailure | None, json_key("failure")] = None
    gates: Annotated[tuple[GateResult, ...], json_key("gates")] = ()
    doses: Annotated[tuple[DoseResponse, ...], json_key("doses")] = ()
    parts: Annotated[dict[str, IntervalEstimate | float | None], json_key("parts")] = {}
    cautions: Annotated[tuple[str, ...], json_key("cautions")] = ()
    cells: Annotated[tuple[CellSummary, ...], json_key("cells")] = ()
    reassessment: Annotated[Reassessment | None, json_key("reassessment")] = None
    looks: Annotated[tuple[LookSummary, ...], json_key("looks"), Field(exclude_if=lambda looks: not looks)] = ()
    plot: Plot | None = Field(default=None, exclude=True, repr=False)

    @property
    def is_coupling(self) -> bool:
        return bool(self.doses) and self.quantity.partition(" (")[0] == "T"
