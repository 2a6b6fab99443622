"""Checks that every file under `prereg/` is a record that this installation can read."""

import shlex
from collections.abc import Callable

from harness.audit.findings import RESTORE_COMMAND, UPGRADE_COMMAND, Findings, create_fault, create_violation
from harness.audit.history_checks import SHORT_COMMIT_LENGTH
from harness.ledger.records import PREREG_DIRECTORY, UnsupportedFormatError
from harness.ledger.store import Ledger


def check_unreadable_files(ledger: Ledger, path_filter: Callable[[str], bool]) -> Findings:
    """Report each unreadable record and unknown file whose path satisfies `path_filter`."""
    for path, error in ledger.read_errors.items():
        if not path_filter(path):
            continue
        if isinstance(error, UnsupportedFormatError):
            yield create_fault("unverifiable", str(error), UPGRADE_COMMAND)
        elif any(record.path == path for record in ledger.records.values()):
            yield create_fault("violated", str(error), RESTORE_COMMAND)
        else:
            yield create_fault("violated", f"{error}, and git has no intact copy", _format_move_command(path))
    for path, (commit, error) in ledger.history_read_errors.items():
        if not path_filter(path):
            continue
        text = f"{error} (it is in commit {commit[:SHORT_COMMIT_LENGTH]}, and not in the working tree)"
        if isinstance(error, UnsupportedFormatError):
            yield create_fault("unverifiable", text, UPGRADE_COMMAND)
        else:
            yield create_violation("corrupt-record", path, text)
    for path in filter(path_filter, ledger.unknown_paths):
        text = (
            f"{path} is neither a record nor the page or timestamp of a seal. Move it out of {PREREG_DIRECTORY}/, "
            "or restore its name if it is a renamed record"
        )
        yield create_fault("unverifiable", text, _format_move_command(path))


def _format_move_command(path: str) -> str:
    return shlex.join(["mv", "-i", path, "."])
