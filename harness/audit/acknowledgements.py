"""Acknowledgements: a deviation that its author has disclosed no longer misleads, so it no longer fails the audit."""

from collections.abc import Iterable, Sequence

from harness.audit.standing import assess_standing
from harness.errors import VerdictsError
from harness.ledger.records import Acknowledgement, Seal, write_record
from harness.ledger.store import Ledger
from harness.schema.audit import Finding
from harness.schema.results import AcknowledgementSummary


def apply_acknowledgements(ledger: Ledger, id: str, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Mark the `findings` of `id` that are acknowledged, and add the acknowledging command to each other deviation."""
    acknowledged_keys = {key for record in ledger.list_records(Acknowledgement, id) for key in record.findings}

    def update_finding(finding: Finding) -> Finding:
        if finding.key is None:
            return finding
        if finding.key in acknowledged_keys:
            return finding.model_copy(update={"level": "acknowledged", "next_commands": ()})
        commands = (*finding.next_commands, f'verdicts acknowledge {id} "REASON"')
        return finding.model_copy(update={"next_commands": commands})

    return tuple(map(update_finding, dict.fromkeys(findings)))


def summarize_acknowledgements(ledger: Ledger, id: str) -> tuple[AcknowledgementSummary, ...]:
    return tuple(
        AcknowledgementSummary(reason=record.reason, findings=tuple(record.findings.values()))
        for record in ledger.list_records(Acknowledgement, id)
    )


def write_acknowledgement(
    ledger: Ledger, id: str, seal: Seal | None, findings: Sequence[Finding], reason: str
) -> Acknowledgement:
    """Acknowledge the open deviations among `findings`. A deviation that arises later needs its own acknowledgement.

    Args:
        seal: The latest seal of registration `id`, or None if `id` is `PROJECT_ID`.
    """
    deviations = [finding for finding in findings if finding.key and finding.is_open]
    if not deviations:
        raise VerdictsError(
            f"{id} has no deviation to acknowledge. `verdicts audit` names each finding's next command."
        )
    record = Acknowledgement(
        id=id,
        seal_digest=seal.digest if seal else None,
        reason=reason,
        findings={str(finding.key): finding.text for finding in deviations},
        standing=assess_standing(ledger, seal, deviations).standing if seal else "unverifiable",
    )
    return write_record(ledger.root, record)
