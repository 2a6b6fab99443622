"""The stages that write a run's records under `prereg/`."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import harness
from harness._utils.atomic_write import remove_partial_files
from harness.datasets.prompt_store import get_prompt_id
from harness.errors import VerdictsError
from harness.ledger.behavior_keys import build_behavior_keys
from harness.ledger.exposure import build_exposure, get_rollout_kind, list_cell_kinds, list_frame_kinds
from harness.ledger.journal import add_to_journal
from harness.ledger.letter_keys import list_letter_keys
from harness.ledger.records import (
    CalibrationRecord,
    Exposure,
    RecordT,
    RunResultRecord,
    RunStartRecord,
    RunStopRecord,
    Seal,
    Withdrawal,
    write_record,
)
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.store import Ledger
from harness.registration.model import Registration
from harness.runner.calibration import CalibratedStudy
from harness.runner.decision_code import compute_decision_code_digest
from harness.runner.prepared_study import PreparedStudy
from harness.schema.measurements import Measurement
from harness.schema.outcomes import OutcomeTable, parse_row_id
from harness.spec import CHAT

RUN_RECORD_TYPES = (RunStartRecord, CalibrationRecord, RunResultRecord)


def list_exposures(
    registration: Registration, studies: Sequence[PreparedStudy], inputs: ResolvedInputs
) -> tuple[Exposure, ...]:
    """Return what running the outcome cells of `studies` reveals."""
    return tuple(describe_exposure(study, list_cell_kinds(registration, study.name), inputs) for study in studies)


def describe_exposure(
    study: PreparedStudy, cell_kinds: Sequence[str], inputs: ResolvedInputs, *, is_tuning: bool = False
) -> Exposure:
    """Return what running `cell_kinds` reveals, on the items of `study` or, if `is_tuning`, on its tuning items."""
    items, spec = study.items, study.spec
    if is_tuning:
        items, spec = study.tuning_items, spec.model_copy(update={"items": spec.tuning_items})
    return build_exposure(study.name, spec, items, cell_kinds, study.fingerprint).replace(
        letter_keys=list_letter_keys(items, inputs.prompts),
        behavior=build_behavior_keys(spec.behavior, inputs.code_by_digest),
    )


def record_start(
    ledger: Ledger,
    id: str,
    seal: Seal | None,
    studies: Sequence[PreparedStudy],
    exposures: Sequence[Exposure],
    inputs: ResolvedInputs,
    *,
    is_calibrating: bool = True,
    tuning_frames: Sequence[str] = (CHAT,),
) -> RunStartRecord:
    """Write the record that must precede any generation.

    Args:
        seal: None for an exploration named `id`.
        is_calibrating: Whether the run may generate rollouts on the tuning items of `studies`.
        tuning_frames: The frames that may run on those items.
    """
    ledger.check_git()
    seals = ledger.list_repository_records(Seal)
    seal_digests = {other.digest for other in seals if ledger.is_committed(other) or not ledger.history.exists}
    previous_records: list[str] = []
    if seal:
        remove_partial_files((ledger.root / seal.path).parent)
        for record_type in RUN_RECORD_TYPES:
            previous_records += [record.digest for record in ledger.list_records(record_type, id)]
    start = RunStartRecord(
        id=id,
        seal_digest=seal.digest if seal else None,
        harness_version=harness.__version__,
        decision_code_digest=compute_decision_code_digest(),
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        nonce=secrets.token_hex(8),
        fingerprints={study.name: study.fingerprint for study in studies},
        committed_seals=tuple(sorted(seal_digests & ledger.records.keys())),
        foreign_seals=tuple(sorted(seal_digests - ledger.records.keys())),
        withdrawn_seals=tuple(sorted({record.seal_digest for record in ledger.list_repository_records(Withdrawal)})),
        previous_records=tuple(sorted(previous_records)),
        exposures=tuple(exposures),
        tuning_exposures=tuple(
            describe_exposure(study, list_frame_kinds(tuning_frames), inputs, is_tuning=True)
            for study in studies
            if is_calibrating and study.tuning_items
        ),
        data_files={
            relative_path: tuple(sorted(columns))
            for path, columns in inputs.prompts.files.items()
            if (relative_path := _get_relative_path(ledger.root, path))
        },
        data_encodings={
            relative_path: encoding
            for path, encoding in inputs.prompts.encodings.items()
            if (relative_path := _get_relative_path(ledger.root, path))
        },
        model_directories={
            name: relative_path
            for name, path in inputs.model_directories.items()
            if (relative_path := _get_relative_path(ledger.root, path))
        },
    )
    return _write_with_journal(ledger, start)


@contextmanager
def record_stop_on_error(
    ledger: Ledger, start: RunStartRecord | None, studies: Sequence[PreparedStudy]
) -> Iterator[None]:
    """Call `record_stop` if the block raises or is interrupted."""
    try:
        yield
    except BaseException:
        if start:
            with suppress(OSError, VerdictsError):  # without the record, every announced cell counts as seen
                record_stop(ledger, start, studies)
        raise


def record_stop(ledger: Ledger, start: RunStartRecord, studies: Sequence[PreparedStudy]) -> None:
    """Record which of the cells that `start` announced have any rollout."""
    cell_kinds = {study.name: _list_logged_kinds(study) for study in studies}
    stop = RunStopRecord(id=start.id, seal_digest=start.seal_digest, start_digest=start.digest, cell_kinds=cell_kinds)
    _write_with_journal(ledger, stop)


def record_calibration(
    ledger: Ledger, seal: Seal, start: RunStartRecord, study_name: str, calibrated: CalibratedStudy
) -> CalibrationRecord:
    """Write the record that must precede the outcome cells of `study_name`."""
    record = CalibrationRecord(
        id=seal.id,
        seal_digest=seal.digest,
        start_digest=start.digest,
        study_name=study_name,
        calibration=calibrated.calibration,
        direction_fingerprints=calibrated.direction_fingerprints,
    )
    return write_record(ledger.root, record)


def record_result(
    ledger: Ledger,
    seal: Seal,
    start: RunStartRecord,
    calibrations: Mapping[str, CalibrationRecord],
    tables: dict[str, OutcomeTable],
    measurement: Measurement,
) -> RunResultRecord:
    record = RunResultRecord(
        id=seal.id,
        seal_digest=seal.digest,
        start_digest=start.digest,
        calibration_digests={name: calibration.digest for name, calibration in calibrations.items()},
        tables=tables,
        measurement=measurement,
    )
    return write_record(ledger.root, record)


def find_equal_result(
    ledger: Ledger, seal: Seal, tables: Mapping[str, OutcomeTable], measurement: Measurement
) -> RunResultRecord | None:
    """Return the record of an earlier run of `seal` with the same `tables` and verdict, or None."""
    for result in ledger.list_run_results(seal.id):
        is_same_verdict = result.seal_digest == seal.digest and result.measurement.verdict == measurement.verdict
        if is_same_verdict and _dump_tables(result.tables) == _dump_tables(tables):
            return result
    return None


def _write_with_journal(ledger: Ledger, record: RecordT) -> RecordT:
    record = write_record(ledger.root, record)
    add_to_journal(ledger.history, record.path)
    return record


def _list_logged_kinds(study: PreparedStudy) -> tuple[str, ...]:
    """Return the kinds of the cells that `study` has opened, and in which the log has a rollout of one of its items."""
    prompt_ids = set(map(get_prompt_id, study.items))
    rollouts = (rollout for log in study.read_opened_logs() for rollout in log.rollouts)
    return tuple(
        sorted({get_rollout_kind(rollout) for rollout in rollouts if parse_row_id(rollout["item"])[0] in prompt_ids})
    )


def _dump_tables(tables: Mapping[str, OutcomeTable]) -> dict[str, object]:
    return {name: table.dump_without_runtime() for name, table in tables.items()}


def _get_relative_path(root: Path, path: Path) -> str | None:
    """Return `path` relative to `root`, or None if it is outside, where it would disclose the machine's layout."""
    root, path = root.resolve(), path.parent.resolve() / path.name
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else None
