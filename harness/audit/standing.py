"""A registration's standing: the lowest one for which there is a reason. Records only add reasons."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from harness.audit.exposure_checks import describe_source
from harness.ledger.looks import is_amended_after_data, is_finished_in_format_1, list_prior_looks, list_prior_overlaps
from harness.ledger.records import Acknowledgement, Seal
from harness.ledger.rivals import list_rivals
from harness.ledger.store import Ledger
from harness.schema.audit import Finding
from harness.schema.results import Standing

STANDINGS: tuple[Standing, ...] = get_args(Standing)  # lowest first


class Assessment(NamedTuple):
    standing: Standing
    reason: str


def assess_standing(ledger: Ledger, seal: Seal, findings: Sequence[Finding]) -> Assessment:
    """Return the standing of the registration whose latest seal is `seal`, and whose audit gave `findings`."""
    assessments = list(_iterate_reasons(ledger, seal))
    if ledger.history.unavailable_reason:
        assessments.insert(0, Assessment("unverifiable", ledger.history.unavailable_reason))
    assessments += [Assessment("unverifiable", f.text) for f in findings if f.level == "unverifiable"]
    if not assessments:  # a violation that no standing describes still rules out "confirmatory"
        assessments += [Assessment("unverifiable", f.text) for f in findings if f.level == "violated"]
    if assessments:
        return min(assessments, key=lambda assessment: STANDINGS.index(assessment.standing))
    if is_finished_in_format_1(ledger, seal):
        return Assessment("confirmatory", "it finished in record format 1, and keeps the standing that it had then")
    reason = "no steered outcome of this behaviour on its model and items was generated before its seal"
    if list_prior_overlaps(ledger, seal):
        reason += "; other cells were, and are disclosed"
    return Assessment("confirmatory", reason)


def _iterate_reasons(ledger: Ledger, seal: Seal) -> Iterator[Assessment]:
    chain = ledger.get_amendment_chain(seal)
    is_format_1 = is_finished_in_format_1(ledger, seal)
    if any(is_amended_after_data(ledger, amendment) for amendment in chain[1:]):
        yield Assessment("amended", "it was amended after its steered outcomes were generated")
    for link in [seal] if is_format_1 else chain:
        if link.registration.known:
            yield Assessment("replication", "it declares its outcome as known")
        if looks := list_prior_looks(ledger, link):
            source = describe_source(ledger, looks[0])
            yield Assessment("post hoc", f"{source} generated its outcomes before it was sealed")
    for rival in () if is_format_1 else list_rivals(ledger, seal):
        if rival.is_unreported and rival.withdrawal:
            yield Assessment("post hoc", f"its rival {rival.name} was withdrawn after its outcomes were generated")
    for record in ledger.list_records(Acknowledgement, seal.id):
        standing: Standing = "unverifiable" if record.standing == "confirmatory" else record.standing
        yield Assessment(standing, f"its author acknowledged: {'; '.join(record.findings.values())}")
