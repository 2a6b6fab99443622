"""Repeating a finished run without parsing or scoring its logs, if no byte of them has changed since it scored them.

The marker files under `runs/` only save time. The audit ignores them, and scores the logs again.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import harness
from harness._utils.hashing import compute_digest
from harness.ledger.records import RunResultRecord, Seal
from harness.ledger.store import Ledger
from harness.runner.prepared_study import PreparedStudy

MARKER_DIRECTORY = "scored"


def find_unchanged_result(ledger: Ledger, seal: Seal, studies: Sequence[PreparedStudy]) -> RunResultRecord | None:
    """Return the result of `seal` that `mark_result_scored` marked with the logs that `studies` have now, or None."""
    for result in ledger.list_run_results(seal.id):
        if result.seal_digest == seal.digest and result.digest in ledger.working_tree_digests:
            with suppress(FileNotFoundError):
                if _get_marker_path(result, studies).read_bytes() == _compute_log_digest(result, studies):
                    return result
    return None


def mark_result_scored(result: RunResultRecord, studies: Sequence[PreparedStudy]) -> None:
    """Store that the logs of `studies` have just given the outcomes in `result`."""
    with suppress(OSError):  # without a marker, the next run scores the logs again
        path = _get_marker_path(result, studies)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(_compute_log_digest(result, studies))


def _get_marker_path(result: RunResultRecord, studies: Sequence[PreparedStudy]) -> Path:
    return studies[0].directory.parent / MARKER_DIRECTORY / result.digest


def _compute_log_digest(result: RunResultRecord, studies: Sequence[PreparedStudy]) -> bytes:
    parts = [harness.__version__]
    for study in studies:
        parts.append(study.directory.name)
        for column in result.tables[study.name].columns:
            if column.log_reference:
                with (study.directory.parent / column.log_reference.log_name).open("rb") as file:
                    parts.append(hashlib.file_digest(file, "sha256").hexdigest())
    return compute_digest(parts).encode()
