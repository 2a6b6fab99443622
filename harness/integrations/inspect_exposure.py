"""Recording an Inspect evaluation as an exploration, so that a later seal knows which of its items were seen."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from harness.ledger.behavior_keys import add_directions
from harness.ledger.exposure import format_cell_kind
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.restore import prepare_for_writing
from harness.ledger.store import Ledger
from harness.runner.calibration import compute_direction_fingerprints
from harness.runner.prepared_study import PreparedStudy
from harness.runner.record_writer import describe_exposure, record_start
from harness.schema.cells import Cell
from harness.spec import AGENT, CHAT, Items

EXPLORATION_NAME = "inspect"
# Any task can be the environment of frame C4. It also resembles chat, or with tools the agent frames.
FRAMES_BY_TOOL_USE = {False: (CHAT, "C4"), True: (AGENT, "native", "C4")}
POLL_SECONDS = 0.05


class ExposureRecorder:
    """Writes a start record that lists each prompt before `study` answers it in the condition of `cell`.

    A provider learns of a sample only when it calls the model. To keep the records few, new prompts wait until no more
    arrive and they outnumber the requests that the engine is running, which `get_running_count` returns.
    """

    def __init__(
        self, root: Path, study: PreparedStudy, cell: Cell, inputs: ResolvedInputs, get_running_count: Callable[[], int]
    ) -> None:
        self._root = root
        self._study = study
        self._cell = cell
        self._inputs = inputs
        self._get_running_count = get_running_count
        self._direction_fingerprints = compute_direction_fingerprints(study, [cell])
        self._recorded: set[tuple[str, bool]] = set()
        self._pending: list[set[tuple[str, bool]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def record_prompts(self, texts: Iterable[str], has_tools: bool) -> None:
        """Return once a start record lists all of `texts`, which are the spellings of one sample's prompt."""
        if entries := {(text, has_tools) for text in texts if text} - self._recorded:
            self._pending.append(entries)
            if self._writer is None or self._writer.done():
                self._writer = asyncio.create_task(self._write_pending())
            await asyncio.shield(self._writer)

    async def _write_pending(self) -> None:
        previous_count = 0
        while len(self._pending) > previous_count or len(self._pending) < self._get_running_count():
            previous_count = len(self._pending)
            await asyncio.sleep(POLL_SECONDS)
        entries = set().union(*self._pending)
        self._pending = []
        exposures = []
        for has_tools, frames in FRAMES_BY_TOOL_USE.items():
            if texts := [text for text, flag in entries if flag == has_tools]:
                items = self._inputs.prompts.resolve_items(Items(tuple(texts), distinct=True))
                cell_kinds = [format_cell_kind(frame, self._cell.is_steered) for frame in frames]
                exposure = describe_exposure(replace(self._study, items=items), cell_kinds, self._inputs)
                behavior = exposure.behavior and add_directions(exposure.behavior, self._direction_fingerprints)
                exposures.append(exposure.replace(behavior=behavior, source_digest=None))
        ledger = prepare_for_writing(Ledger(self._root))
        record_start(ledger, EXPLORATION_NAME, None, [self._study], exposures, self._inputs, is_calibrating=False)
        self._recorded |= entries
