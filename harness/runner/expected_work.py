"""The work that a run has left, in token budgets, for its progress display."""

from collections.abc import Hashable, Iterable

from harness.episodes.frames import get_frame
from harness.schema.cells import Cell
from harness.spec import Study


def get_work_key(study_name: str, is_tuning: bool) -> Hashable:
    return study_name, is_tuning


def estimate_rollout_work(study: Study, cells: Iterable[Cell]) -> int:
    """Return the work of one rollout in each of `cells`."""
    completion_counts = (1 if cell.readout else get_frame(cell.frame).expected_completion_count for cell in cells)
    return sum(completion_counts) * (study.max_tokens + study.reasoning_tokens)
