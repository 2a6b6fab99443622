"""Constructors for findings, and the audit status that a set of findings gives.

A finding is one of three things. A note is information. A deviation is a fact about the past: it has a key, and its
author can acknowledge it. A fault is a state of the working tree or the clone: it names the commands that repair it.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from harness.ledger.records import SHORT_DIGEST_LENGTH, Record
from harness.schema.audit import AuditStatus, Finding

Findings = Iterator[Finding]

UPGRADE_COMMAND = "pip install --upgrade pytest-verdicts"
RESTORE_COMMAND = "verdicts restore"
RUN_COMMAND = "pytest --verdicts"


def create_note(text: str) -> Finding:
    return Finding(level="note", text=text)


def create_unverifiable(check: str, subject: Record | str, text: str) -> Finding:
    """Return a deviation that leaves evidence missing. The arguments are as for `create_violation`."""
    return Finding(level="unverifiable", text=text, key=_format_key(check, subject))


def create_violation(check: str, subject: Record | str, text: str) -> Finding:
    """Return a deviation that makes the record mislead.

    Args:
        check: The name of the check. Acknowledgements store it, so it must not change.
        subject: The record, or the name of anything else, that fails the check.
    """
    return Finding(level="violated", text=text, key=_format_key(check, subject))


def create_fault(level: Literal["unverifiable", "violated"], text: str, *commands: str) -> Finding:
    """Return a finding that any one of `commands` repairs, when run in the project's root directory."""
    return Finding(level=level, text=text, next_commands=commands)


def get_audit_status(findings: Iterable[Finding]) -> AuditStatus:
    """Return the most severe level among `findings`, or "clean" if all of them are notes or acknowledged."""
    levels = {finding.level for finding in findings}
    if "violated" in levels:
        return "violated"
    if "unverifiable" in levels:
        return "unverifiable"
    return "clean"


def _format_key(check: str, subject: Record | str) -> str:
    return f"{check} {subject if isinstance(subject, str) else subject.digest[:SHORT_DIGEST_LENGTH]}"
