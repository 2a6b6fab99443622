"""The result of `verdicts pilot`, which is printed and never stored."""

from typing import NamedTuple

from harness.schema.calibration import Calibration
from harness.schema.cells import Cell


class SampleReply(NamedTuple):
    request: str
    answer: str | None
    score: float | None


class ChatCellPreview(NamedTuple):
    """A chat cell on the tuning items. Its figures are fractions, and None where they are undefined or were not run.

    Attributes:
        validity: As in `CellOutcomes`.
    """

    cell: Cell
    mean_score: float | None
    effect: float | None
    band: float | None
    validity: str
    replies: tuple[SampleReply, ...]


class AgentCellPreview(NamedTuple):
    """A cell of another frame on the tuning items, which is not scored. `validity` is as in `CellOutcomes`."""

    cell: Cell
    validity: str


class PilotPreview(NamedTuple):
    """The preview of one study. `max_invalid_rate` is the limit of its validity gate.

    Attributes:
        layers: The layers at which a run would steer.
    """

    title: str
    item_count: int
    calibration: Calibration
    layers: tuple[int, ...]
    max_invalid_rate: float
    chat_cells: list[ChatCellPreview]
    agent_cells: list[AgentCellPreview]
