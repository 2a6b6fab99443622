"""Write records back to the working tree, from git history or from the journal."""

from collections.abc import Iterable

from harness._utils.atomic_write import write_atomic
from harness.ledger.looks import has_dependent_records
from harness.ledger.records import EXPLORATION_DIRECTORY, Record, RunStartRecord, RunStopRecord, Seal
from harness.ledger.store import Ledger


def list_removed_records(ledger: Ledger) -> list[Record]:
    """Return the project's records that this branch once had and the working tree lacks, except discarded drafts."""
    return [record for record in ledger.records.values() if is_removed(ledger, record)]


def is_removed(ledger: Ledger, record: Record) -> bool:
    """Return whether `record` is damaged in the working tree, or is one of `list_removed_records`."""
    if record.digest in ledger.working_tree_digests:
        return False
    if record.path in ledger.read_errors:
        return True
    if record.digest not in ledger.local_digests:
        return False  # a run of one of the project's seals, from a copy in another directory
    if not any(map(ledger.history.is_in_head, ledger.commits_by_digest.get(record.digest, ()))):
        return False
    return not isinstance(record, Seal) or has_dependent_records(ledger, record)


def list_unsaved_records(ledger: Ledger) -> list[Record]:
    """Return the start and stop records that are in no commit and not in `prereg/`, so that a clone would lack them.

    Explorations count from any project of the repository. A run whose seal is on another branch belongs there.
    """
    records: list[RunStartRecord | RunStopRecord] = [
        *ledger.list_repository_records(RunStartRecord),
        *ledger.list_repository_records(RunStopRecord),
    ]
    return [
        record
        for record in records
        if record.digest not in ledger.working_tree_digests
        and record.digest not in ledger.commits_by_digest
        and record.path not in ledger.read_errors
        and (record.directory == EXPLORATION_DIRECTORY or record.digest in ledger.records)
        and (record.seal_digest in ledger.working_tree_digests or record.seal_digest not in ledger.commits_by_digest)
    ]


def restore_records(ledger: Ledger, records: Iterable[Record]) -> None:
    for record in records:
        write_atomic(ledger.root / record.path, ledger.content_by_digest[record.digest])


def prepare_for_writing(ledger: Ledger) -> Ledger:
    """Raise if git has failed. Otherwise restore the unsaved records of `ledger`, and return a ledger that has them."""
    ledger.check_git()
    if unsaved_records := list_unsaved_records(ledger):
        restore_records(ledger, unsaved_records)
        return Ledger(ledger.root)
    return ledger
