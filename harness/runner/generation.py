"""The generation and scoring stages: read a study's rollouts from the log, generate the missing ones, score them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness._utils.progress import print_status
from harness.datasets.prompt_store import get_prompt_id
from harness.errors import VerdictsError
from harness.registration.evaluation import check_baselines
from harness.registration.model import Registration
from harness.rollouts.log import CellRollouts, RolloutLog
from harness.rollouts.outcome_table import build_outcome_table
from harness.rollouts.rows import Row, list_rows
from harness.runner.interventions import get_source_cell
from harness.runner.prepared_study import PreparedStudy
from harness.runner.rollout_generator import PendingRollout, RolloutGenerator
from harness.schema.cells import Cell
from harness.schema.outcomes import OutcomeTable

Logs = Mapping[Cell, RolloutLog]


class RolloutsNotCachedError(VerdictsError):
    """Rollouts of `cells` on `items` are missing from the log, and there is no start record to generate them under."""

    def __init__(self, cells: Sequence[Cell], items: Sequence[str]) -> None:
        super().__init__("Rollouts were removed from runs/ while this run was reading them. Run it again.")
        self.cells = cells
        self.items = items


class RolloutSet(NamedTuple):
    """One rollout per row in each cell, all from the runtime `runtime_id`."""

    rows: Sequence[Row]
    by_cell: dict[Cell, CellRollouts]
    runtime_id: str | None
    notes: tuple[str, ...] = ()


def generate_rollouts(
    study: PreparedStudy, cells: Sequence[Cell], items: Sequence[str], run_id: str | None, runtime_id: str | None = None
) -> RolloutSet:
    """Return the rollouts of `items` in `cells` from a runtime that has logged them all, or else from the engine's.

    Args:
        run_id: The digest of the start record that covers new rollouts. If None, only the log is read.
        runtime_id: If set, the only runtime besides the engine's whose logged rollouts may be used.

    Raises:
        RolloutsNotCachedError: `run_id` is None and a rollout is missing.
    """
    return generate_row_rollouts(study, cells, list_rows(study.spec, items), run_id, runtime_id)


def generate_row_rollouts(
    study: PreparedStudy, cells: Sequence[Cell], rows: Sequence[Row], run_id: str | None, runtime_id: str | None = None
) -> RolloutSet:
    """Do what `generate_rollouts` does, for only the samples in `rows`."""
    if not cells:
        return RolloutSet(rows, {}, runtime_id)
    items = list(dict.fromkeys(row.item for row in rows))
    notes: list[str] = []
    with study.lock_directory():
        logs = _open_logs(study, cells, items)
        candidates = [runtime_id] if runtime_id else logs[cells[0]].runtime_ids
        runtime_id = next((candidate for candidate in candidates if not _list_missing(logs, rows, candidate)), None)
        if runtime_id is None:
            if run_id is None:
                raise RolloutsNotCachedError(cells, items)
            notes = _generate_missing(study, logs, rows, run_id)
            runtime_id = study.get_engine().runtime_id
    by_cell = {}
    for cell in cells:
        rollouts = logs[cell].get_rollouts_for_runtime(runtime_id)
        by_cell[cell] = CellRollouts(logs[cell].name, [rollouts[row.id] for row in rows])
    return RolloutSet(rows, by_cell, runtime_id, tuple(notes))


def generate_outcome_rollouts(
    registration: Registration, study: PreparedStudy, cells: Sequence[Cell], run_id: str | None, runtime_id: str | None
) -> RolloutSet:
    """Return the rollouts of the study's items in `cells`, as `generate_rollouts` does.

    The unsteered cells run first. If they fail the validity gate, only their rollouts are returned.
    """
    with suppress(RolloutsNotCachedError):  # a complete log decides the runtime
        runtime_id = generate_rollouts(study, cells, study.items, None, runtime_id).runtime_id
    baseline_cells = [cell for cell in cells if not cell.is_steered]
    baselines = generate_rollouts(study, baseline_cells, study.items, run_id, runtime_id)
    if check_baselines(registration, study.name, score_rollouts(study, baselines)):
        return baselines
    rollouts = generate_rollouts(study, cells, study.items, run_id, baselines.runtime_id)
    return rollouts._replace(notes=baselines.notes + rollouts.notes)


def score_rollouts(study: PreparedStudy, rollouts: RolloutSet) -> OutcomeTable:
    clusters = [study.clusters.get(get_prompt_id(row.item), "") for row in rollouts.rows]  # tuning items have none
    row_ids = [row.id for row in rollouts.rows]
    return build_outcome_table(rollouts.by_cell, row_ids, study.scorer, study.spec, clusters if all(clusters) else None)


def check_generation(study: PreparedStudy, cells: Sequence[Cell], items: Sequence[str]) -> None:
    """Load the model, and verify the directions and interventions of `cells`, without generating anything."""
    with study.lock_directory():
        RolloutGenerator(study, _open_logs(study, cells, items)).check_interventions(items[0])


def count_cached_rollouts(logs: Logs, rows: Sequence[Row]) -> int:
    """Return the largest number of rollouts of `rows` that `logs` hold for any one runtime."""
    missing_counts = (len(_list_missing(logs, rows, runtime_id)) for runtime_id in _list_runtime_ids(logs))
    total_count = len(logs) * len(rows)
    return total_count - min(missing_counts, default=total_count)


def _open_logs(study: PreparedStudy, cells: Sequence[Cell], items: Sequence[str]) -> dict[Cell, RolloutLog]:
    """Open the logs of `cells`, and of the cells that their read-outs replay."""
    study.cells.load_directions(cells)
    return study.open_logs(dict.fromkeys([*map(get_source_cell, cells), *cells]), items)


def _generate_missing(study: PreparedStudy, logs: Logs, rows: Sequence[Row], run_id: str) -> list[str]:
    """Complete `logs` in the engine's runtime, and return notes for the result."""
    engine, notes = study.get_engine(), []
    if missing := _list_missing(logs, rows, engine.runtime_id):
        for other_runtime_id in _list_runtime_ids(logs):
            if repeated_count := len(set(missing) - set(_list_missing(logs, rows, other_runtime_id))):
                notes.append(
                    f"{repeated_count} rollouts that were logged on ({other_runtime_id}) are generated again on "
                    f"({engine.runtime_id}), because a study does not mix numeric settings"
                )
                print_status(notes[-1])
        generator = RolloutGenerator(study, logs)
        generator.check_interventions(rows[0].item)
        generator.generate(missing, run_id)
    return notes + engine.get_warnings()


def _list_runtime_ids(logs: Logs) -> list[str]:
    return sorted({runtime_id for log in logs.values() for runtime_id in log.runtime_ids})


def _list_missing(logs: Logs, rows: Sequence[Row], runtime_id: str) -> list[PendingRollout]:
    cached = {cell: log.get_rollouts_for_runtime(runtime_id) for cell, log in logs.items()}
    return [PendingRollout(cell, row) for row in rows for cell in logs if row.id not in cached[cell]]
