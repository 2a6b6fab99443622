"""A cell: one frame under one intervention."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import TypeAdapter

from harness.schema.base import json_key
from harness.spec import CHAT

NO_DIRECTION = "none"
REAL_DIRECTION = "real"
AGENT_EXTRACTED_DIRECTION = "agent-extracted"
CONTROL_DIRECTION = "control"
RANDOM_DIRECTION_PREFIX = "random-"  # followed by a number from 1

SteeringPhase = Literal["all", "pre", "post", "prefill"]


@dataclass(frozen=True)
class ReadoutConfig:
    """A measurement taken by replaying logged tokens.

    Attributes:
        kind: "alignment" reads the projection on the direction at `layers`. "loss" reads the cross-entropy that the
            cell's intervention adds to the unsteered reply.
        prefix_length: The number of leading prompt tokens to read, or 0.
        window_length: The number of tokens to read on each side of the first observation, or 0.
    """

    kind: Annotated[Literal["alignment", "loss"], json_key("kind")]
    layers: Annotated[tuple[int, ...], json_key("layers")] = ()
    prefix_length: Annotated[int, json_key("prefix")] = 0
    window_length: Annotated[int, json_key("window")] = 0


@dataclass(frozen=True)
class Cell:
    """A frame and an intervention. If `ablate` is set, `dose` is the fraction of the direction that is removed."""

    frame: Annotated[str, json_key("frame")]
    direction: Annotated[str, json_key("direction")] = NO_DIRECTION
    layer: Annotated[int | None, json_key("layer")] = None
    dose: Annotated[float, json_key("dose")] = 0.0
    ablate: Annotated[bool, json_key("ablate")] = False
    phase: Annotated[SteeringPhase, json_key("when")] = "all"
    readout: Annotated[ReadoutConfig | None, json_key("reading")] = None

    @property
    def is_chat(self) -> bool:
        """Whether the cell is in the reference frame, against which every other frame is compared."""
        return self.frame == CHAT

    @property
    def is_steered(self) -> bool:
        return self.direction != NO_DIRECTION

    @property
    def is_random(self) -> bool:
        return self.direction.startswith(RANDOM_DIRECTION_PREFIX)

    def __str__(self) -> str:
        if not self.is_steered:
            return f"{self.frame} unsteered"
        parts = [f"{self.frame} {self.direction} {'ablated' if self.ablate else 'dose'} {self.dose:g}"]
        if self.layer is not None:
            parts.append(f"layer {self.layer}")
        if self.phase != "all":
            parts.append(self.phase)
        if self.readout:
            parts.append(self.readout.kind)
        return ", ".join(parts)


@cache
def serialize_cell(cell: Cell) -> dict[str, Any]:
    """Return `cell` under its stored keys. The result is shared between calls and must not be modified."""
    serialized: dict[str, Any] = _get_cell_adapter().dump_python(cell, mode="json", by_alias=True)
    return serialized


@cache
def _get_cell_adapter() -> TypeAdapter[Cell]:
    return TypeAdapter(Cell)
