"""The journal: a copy of each start and stop record in the `.git` directory.

These records are written before anyone can commit them. The copy outlives `git clean`, `git stash` and `git reset`,
and every worktree and project of the repository reads it. Clones do not have it, so its records are written back to
`prereg/` before the next seal or run.
"""

from collections.abc import Iterator
from contextlib import suppress

from harness._utils.atomic_write import write_atomic
from harness.ledger.history import GitHistory, RecordFile

JOURNAL_DIRECTORY = "verdicts"


def add_to_journal(history: GitHistory, path: str) -> None:
    """Copy the record at the project-relative `path` to the journal, if there is a writable `.git` directory."""
    if history.git_directory:
        with suppress(OSError):
            target = history.git_directory / JOURNAL_DIRECTORY / history.prefix / path
            write_atomic(target, (history.root / path).read_bytes())


def read_journal(history: GitHistory) -> Iterator[RecordFile]:
    """Yield the files in the journal whose paths are not in `HEAD`."""
    if not history.git_directory:
        return
    directory = history.git_directory / JOURNAL_DIRECTORY
    for file in sorted(directory.rglob("*.json")):
        location = history.split_path(file.relative_to(directory).as_posix())
        if location and location[1] not in history.head_paths:
            yield RecordFile(*location, file.read_bytes())
