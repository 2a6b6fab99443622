"""`verdicts audit --replay`: generate a sample of a run's rollouts again, and compare it with the record."""

import random
import tempfile
from pathlib import Path

from harness.audit.findings import Findings, create_note, create_unverifiable, create_violation
from harness.audit.recompute_checks import list_recorded_tables
from harness.datasets.files import compute_file_digest
from harness.errors import VerdictsError
from harness.ledger.environment_pins import restore_environment
from harness.ledger.records import RunResultRecord, RunStartRecord, Seal
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.store import Ledger
from harness.project import RUNS_DIRECTORY, create_runs_directory
from harness.registration.model import CURRENT_METHOD
from harness.rollouts.log import RolloutLog
from harness.rollouts.rows import Row, list_rows
from harness.runner.engine_cache import EngineCache
from harness.runner.generation import generate_row_rollouts, score_rollouts
from harness.runner.inputs import StudyRequest, create_inputs, prepare_studies
from harness.runner.prepared_study import PreparedStudy
from harness.schema.outcomes import CellOutcomes, OutcomeTable, parse_row_id
from harness.spec import Study
from harness.spec.scorers import uses_endpoint

# The fraction of rollouts in which rounding on another device can flip a near-tie, by dtype.
MAX_MISMATCH_RATE = {"float32": 0.02, "bfloat16": 0.15, "float16": 0.15}
# The amount by which such rounding can change a fractional score.
SCORE_TOLERANCES = {"float32": 0.001, "bfloat16": 0.05, "float16": 0.05}
REPLAY_RUN_ID = "replay"


def replay_run(
    engines: EngineCache, sample_size: int, run_code: bool, ledger: Ledger, seal: Seal, result: RunResultRecord
) -> Findings:
    """Replay `sample_size` rollouts of `result`. The sample is unseeded, so that an author cannot predict it.

    Args:
        run_code: Whether sealed functions and a model's remote code may run.
    """
    registration = seal.registration
    start = ledger.get_record(RunStartRecord, result.start_digest)
    if not start:
        return
    if registration.method < CURRENT_METHOD:
        yield create_note(f"{result.path} has method {registration.method}, so only an earlier release can replay it")
        return
    if not run_code and any(map(_needs_permission, registration.studies.values())):
        raise VerdictsError(
            "a replay has to run the project's or the model's own code, or send a key to its judge's base_url. "
            "Read it, and pass --run-code"
        )
    columns = [
        (study_name, table, column)
        for study_name, _, table in list_recorded_tables(ledger, seal, result)
        for column in table.columns
    ]
    population = [(index, row) for index, (_, table, _) in enumerate(columns) for row in range(len(table.items))]
    rows_by_column: dict[int, list[int]] = {}
    for index, row in sorted(random.sample(population, min(sample_size, len(population)))):
        rows_by_column.setdefault(index, []).append(row)
    requests = {
        name: StudyRequest(study, registration.get_named_layers(name), start.fingerprints.get(name))
        for name, study in registration.studies.items()
    }
    create_runs_directory(ledger.root)  # for downloads
    matches = []
    with tempfile.TemporaryDirectory() as directory:
        inputs = _restore_inputs(ledger.root, seal, start)
        studies = {s.name: s for s in prepare_studies(engines, requests, registration.method, inputs, Path(directory))}
        for index, rows in rows_by_column.items():
            study_name, table, column = columns[index]
            matches += _compare_rows(ledger.root, studies[study_name], table, column, rows)
    mismatch_count = matches.count(False)
    message = f"{mismatch_count} of {len(matches)} replayed rollouts differ from {result.path}"
    max_rate = max(MAX_MISMATCH_RATE[study.model.dtype] for study in registration.studies.values())
    if mismatch_count > max_rate * len(matches):
        yield create_violation("replay", result, message)
    elif mismatch_count:
        yield create_unverifiable("replay-rounding", result, f"{message}, as rounding could")
    else:
        yield create_note(message)


def _needs_permission(study: Study) -> bool:
    return bool(study.functions or study.environment or study.model.remote_code or uses_endpoint(study.behavior.scorer))


def _restore_inputs(root: Path, seal: Seal, start: RunStartRecord) -> ResolvedInputs:
    """Load the files that `start` lists, since the audit does not import the spec."""
    inputs = create_inputs(root)
    inputs.code_by_digest.update(seal.metadata.code_by_digest)
    inputs.model_directories.update({name: root / path for name, path in start.model_directories.items()})
    for relative_path, columns in start.data_files.items():
        path = root / relative_path
        if path.is_file() and columns:
            inputs.prompts.load_file(path, columns, start.data_encodings.get(relative_path))
        elif path.is_file():
            inputs.vectors[compute_file_digest(path)] = path
    for study in seal.registration.studies.values():
        if study.environment:
            restore_environment(study.environment, [root / path for path in start.data_files], inputs)
    return inputs


def _compare_rows(
    root: Path, study: PreparedStudy, table: OutcomeTable, column: CellOutcomes, rows: list[int]
) -> list[bool]:
    """Return whether each of `rows` has the recorded outcome, and the logged answer if the run's log is present."""
    rows_by_id = {row.id: row for row in list_rows(study.spec, (*study.tuning_items, *study.items))}
    row_ids = [table.items[row] for row in rows]
    selected_rows = [rows_by_id.get(row_id) or Row(row_id, *parse_row_id(row_id)) for row_id in row_ids]
    replayed = generate_row_rollouts(study, [column.cell], selected_rows, REPLAY_RUN_ID)
    (replayed_column,) = score_rollouts(study, replayed).columns
    logged = None
    if reference := column.log_reference:
        logged = RolloutLog(root / RUNS_DIRECTORY, reference.log_name).get_recorded_rollouts(reference, table.items)
    recorded_scores, tolerance = column.get_scores(), SCORE_TOLERANCES[study.spec.model.dtype]
    return [
        _is_same_score(score, recorded_scores[row], tolerance)
        and (not logged or logged.rollouts[row]["answer"] == rollout["answer"])
        for row, score, rollout in zip(
            rows, replayed_column.get_scores(), replayed.by_cell[column.cell].rollouts, strict=True
        )
    ]


def _is_same_score(first: float | None, second: float | None, tolerance: float) -> bool:
    return first is second if first is None or second is None else abs(first - second) <= tolerance
