"""Checks of git history: each seal precedes its runs, and no record was removed. Order is by ancestry, not by date."""

from harness.audit.findings import (
    RESTORE_COMMAND,
    Findings,
    create_fault,
    create_note,
    create_unverifiable,
    create_violation,
)
from harness.ledger.looks import has_dependent_records
from harness.ledger.records import (
    MARKDOWN_SUFFIX,
    PREREG_DIRECTORY,
    Record,
    RunResultRecord,
    RunStartRecord,
    Seal,
)
from harness.ledger.restore import is_removed
from harness.ledger.seal_markdown import render_seal_markdown
from harness.ledger.store import Ledger

COMMIT_COMMAND = f'git add {PREREG_DIRECTORY} && git commit --message "Seal" {PREREG_DIRECTORY}'
SHORT_COMMIT_LENGTH = 7


def check_history_available(ledger: Ledger) -> Findings:
    history = ledger.history
    if history.error:
        yield create_fault("unverifiable", history.unavailable_reason, "git status")
    elif history.unavailable_reason:
        command = "git fetch --unshallow" if history.is_shallow else "git init"
        yield create_fault("unverifiable", history.unavailable_reason, command)


def check_seal_history(ledger: Ledger, seal: Seal, is_committing: bool = False) -> Findings:
    """Check the commits of `seal`, and compare its Markdown page with the seal.

    Args:
        is_committing: Whether a commit is being made, so that a seal need not be committed yet.
    """
    if seal.digest not in ledger.working_tree_digests and not has_dependent_records(ledger, seal):
        yield create_note(f"{seal.path} is a discarded draft, or one on another branch; no record depends on it")
        return
    if is_committing or not _is_uncommitted(ledger, seal):
        yield from check_record_history(ledger, seal)
    else:
        yield create_fault("unverifiable", f"{seal.path} is not committed", COMMIT_COMMAND)
    for commit in ledger.commits_by_digest.get(seal.digest, ()):
        if commit in ledger.history.backdated_commits:
            yield create_note(
                f"commit {commit[:SHORT_COMMIT_LENGTH]} is dated before its parent; the order here is by ancestry"
            )
            break
    yield from _check_markdown_page(ledger, seal)


def check_record_history(ledger: Ledger, record: Record) -> Findings:
    """Check that the working tree has `record`, if this branch ever had it. What other branches delete is ignored."""
    if _is_uncommitted(ledger, record):
        yield create_note(f"{record.path} is not committed")
    elif record.digest in ledger.working_tree_digests or record.path in ledger.read_errors:
        return  # a damaged file is reported with its error
    elif is_removed(ledger, record):
        text = f"{record.path} is deleted from the working tree"
        if commit := ledger.find_deleting_commit(record):
            text = f"{record.path} was deleted in commit {commit[:SHORT_COMMIT_LENGTH]}"
        yield create_fault("violated", text, RESTORE_COMMAND)
    elif record.digest in ledger.commits_by_digest:
        yield create_note(f"{record.path} is only on another branch or in another directory, and is audited too")
    elif _is_start_of_present_result(ledger, record):
        yield create_fault("unverifiable", f"{record.path} was deleted before it was committed", RESTORE_COMMAND)
    else:
        yield create_note(f"{record.path} is only in this clone's journal; the next seal or run restores it")


def check_commit_order(ledger: Ledger, seal: Seal, start: RunStartRecord) -> Findings:
    """Check that some commit added `seal` without `start` in its history, as `start` implies by listing it."""
    history = ledger.history
    seal_commits = ledger.commits_by_digest.get(seal.digest, [])
    start_commits = ledger.commits_by_digest.get(start.digest, [])
    if history.unavailable_reason or not start_commits:
        return
    if any(not any(history.contains(commit, other) for other in start_commits) for commit in seal_commits):
        return
    if seal_commits and seal_commits[0] not in start_commits:
        text = f"{start.path} was committed before {seal.path}, which it lists as committed"
        yield create_violation("commit-order", start, text)
    else:
        text = f"no commit has {seal.path} before {start.path}: a squash or a rewrite has joined seal and data"
        yield create_unverifiable("commit-order", start, text)


def _is_uncommitted(ledger: Ledger, record: Record) -> bool:
    is_readable = ledger.history.exists and not ledger.history.error
    return is_readable and record.digest in ledger.working_tree_digests and not ledger.is_committed(record)


def _is_start_of_present_result(ledger: Ledger, record: Record) -> bool:
    """Return whether a result in the working tree depends on the start `record`, so that a clone would miss it."""
    result = ledger.get_run_ending(RunResultRecord, record) if isinstance(record, RunStartRecord) else None
    return result is not None and result.digest in ledger.working_tree_digests


def _check_markdown_page(ledger: Ledger, seal: Seal) -> Findings:
    page_path = (ledger.root / seal.path).with_suffix(MARKDOWN_SUFFIX)
    try:
        stored_page = page_path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return  # the page is optional
    if stored_page != render_seal_markdown(seal):
        yield create_note(f"{page_path.name} is not the page that this version writes; rely on the seal itself")
