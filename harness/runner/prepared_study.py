"""A study whose items, model and scorer have been resolved."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.engine.protocols import Engine
from harness.episodes.tools import SessionFactory
from harness.models.messages import PromptTemplate
from harness.project import lock_model_directory
from harness.rollouts.log import RolloutLog
from harness.runner.interventions import CellResolver
from harness.schema.cells import Cell
from harness.schema.fingerprints import ModelFingerprint
from harness.scoring.episode_scorer import EpisodeScorer
from harness.spec import Study

if TYPE_CHECKING:
    from harness.episodes.inspect_adapter.tasks import LoadedTask


@dataclass(frozen=True)
class PreparedStudy:
    """The input of every stage after `resolve_studies`.

    Attributes:
        name: The key of `spec` in `Registration.studies`.
        items, tuning_items: Item ids, which `cells.prompts` maps to text.
        clusters: The cluster id of each of `items` by prompt id, or nothing if `Items.cluster` is None.
        directory: The directory under `runs/` with this model's logs and directions.
        get_engine: Loads the model on its first call. A run whose rollouts are all cached never calls it.
        get_template: Returns the model's template without loading its weights.
        inspect_task: The Inspect task of `spec.environment`, if it is one.
    """

    name: str
    spec: Study
    fingerprint: ModelFingerprint
    items: tuple[str, ...]
    tuning_items: tuple[str, ...]
    clusters: Mapping[str, str]
    directory: Path
    cells: CellResolver
    scorer: EpisodeScorer
    session_factory: SessionFactory
    get_engine: Callable[[], Engine]
    get_template: Callable[[], PromptTemplate]
    inspect_task: "LoadedTask | None" = None
    # `dataclasses.replace` shares this with a copy, so that a stop record covers the logs that the copy opened.
    _parsed_logs: dict[str, RolloutLog] = field(default_factory=dict, repr=False)

    def lock_directory(self) -> AbstractContextManager[None]:
        return lock_model_directory(self.directory, self.spec.model.id)

    def open_logs(self, cells: Iterable[Cell], items: Sequence[str]) -> dict[Cell, RolloutLog]:
        """Return the log of each of `cells`. A file is parsed again only if another process has changed it."""
        logs = {}
        for cell in cells:
            name = f"{self.directory.name}/{self.cells.compute_log_file_name(cell, items)}"
            if name not in self._parsed_logs or self._parsed_logs[name].is_stale():
                self._parsed_logs[name] = RolloutLog(self.directory.parent, name)
            logs[cell] = self._parsed_logs[name]
        return logs

    def read_opened_logs(self) -> list[RolloutLog]:
        """Return the current content of every log that `open_logs` has returned."""
        return [RolloutLog(self.directory.parent, name) for name in self._parsed_logs]
