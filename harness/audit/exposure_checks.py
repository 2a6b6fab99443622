"""Checks of what was seen, and when: looks before a seal or an amendment, and rivals that are not reported."""

from collections.abc import Collection, Iterator
from itertools import pairwise

from harness.audit.findings import RUN_COMMAND, Findings, create_fault, create_unverifiable, create_violation
from harness.ledger.diff import is_method_upgrade
from harness.ledger.looks import (
    Overlap,
    is_amended_after_data,
    is_finished_in_format_1,
    list_prior_looks,
    list_prior_overlaps,
)
from harness.ledger.records import CalibrationRecord, RunResultRecord, RunStartRecord, RunStopRecord, Seal
from harness.ledger.rivals import Rival, list_rivals
from harness.ledger.store import Ledger
from harness.schema.results import RivalSummary


def check_looks(ledger: Ledger, seal: Seal) -> Findings:
    """Check that no look precedes the registration whose latest seal is `seal`, unless it declares one."""
    chain = ledger.get_amendment_chain(seal)
    amendments = [amendment for amended, amendment in pairwise(chain) if not is_method_upgrade(amended, amendment)]
    late_amendments = [amendment for amendment in amendments if is_amended_after_data(ledger, amendment)]
    for amendment in late_amendments:
        text = f"{amendment.path} amends it after its data was seen; the first verdict stays primary"
        yield create_violation("amended-after-data", amendment, text)
    authored_seal = amendments[-1] if amendments else chain[0]  # an upgrade changes nothing that the author wrote
    if not late_amendments and not seal.registration.known and list_prior_looks(ledger, authored_seal):
        text = "it was sealed after its outcome cells were seen, and declares nothing as known"
        yield create_violation("sealed-after-data", chain[0], text)


def check_rivals(ledger: Ledger, seal: Seal, scheduled_ids: Collection[str]) -> Findings:
    """Check that, once `seal` has a verdict, each rival whose outcomes were seen has one too, or is withdrawn.

    Args:
        scheduled_ids: The registrations that the caller is about to run, which count as reported.
    """
    if not ledger.list_records(RunResultRecord, seal.id):
        return
    for rival in list_rivals(ledger, seal):
        if not rival.is_unreported or rival.name in scheduled_ids:
            continue
        if is_finished_in_format_1(ledger, seal):
            if _is_opposite(seal, rival.seal):
                yield create_violation("unreported-rival", rival.seal, _describe_unreported(seal, rival))
        elif not rival.withdrawal:
            text, is_conflicting = _describe_unreported(seal, rival), _is_conflicting(seal, rival.seal)
            current_seal = ledger.get_current_seal(rival.seal.id)
            if current_seal and current_seal.digest == rival.seal.digest:
                withdraw_command = f'verdicts withdraw {rival.name} "REASON"'
                yield create_fault(
                    "violated" if is_conflicting else "unverifiable", text, RUN_COMMAND, withdraw_command
                )
            else:  # it is on another branch or in another project, or was amended to another question
                create_finding = create_violation if is_conflicting else create_unverifiable
                yield create_finding("unreported-rival", rival.seal, text)


def summarize_rivals(ledger: Ledger, seal: Seal) -> Iterator[RivalSummary]:
    for rival in list_rivals(ledger, seal):
        yield RivalSummary(
            id=rival.name,
            live=rival.seal.registration.live,
            verdict=rival.result.measurement.verdict if rival.result else None,
            withdrawal_reason=rival.withdrawal.reason if rival.withdrawal else None,
            was_seen=rival.was_seen,
        )


def describe_prior_exposures(ledger: Ledger, seal: Seal) -> list[str]:
    """Return a line for each exposure of the items of `seal` that precedes its commit, looks first."""
    overlaps = sorted(list_prior_overlaps(ledger, seal), key=lambda overlap: not overlap.is_look)
    lines = [_describe_overlap(ledger, overlap) for overlap in overlaps]
    lines += [
        f"its pilot items, in the pilot that closed {record.id}" for record in _find_prior_failed_pilots(ledger, seal)
    ]
    return list(dict.fromkeys(lines))


def describe_source(ledger: Ledger, overlap: Overlap) -> str:
    """Name the run of `overlap`, as in "exploring NAME/CASE"."""
    activity = "a run of" if overlap.start.seal_digest else "exploring"
    if overlap.is_tuning:
        activity = "the calibration of"
    return f"{activity} {ledger.describe_registration(overlap.start)}"


def _describe_overlap(ledger: Ledger, overlap: Overlap) -> str:
    cell_kinds, source = ", ".join(overlap.cell_kinds), describe_source(ledger, overlap)
    text = f"{overlap.item_count} of {overlap.total_item_count} items ({cell_kinds}), by {source}"
    if ledger.get_run_ending(RunStopRecord, overlap.start):
        text += ", which stopped early"
    return text if overlap.is_same_behavior else f"{text}, for another behaviour"


def _describe_unreported(seal: Seal, rival: Rival) -> str:
    if _is_conflicting(seal, rival.seal):
        return f"{rival.name} predicts another verdict from the same data, and is not reported"
    return f"{rival.name} asks the same question, and its outcomes were generated, but it has no verdict"


def _is_conflicting(first: Seal, second: Seal) -> bool:
    return first.registration.live != second.registration.live


def _is_opposite(first: Seal, second: Seal) -> bool:
    """Return whether the seals share no live verdict and differ in no study, which is all that format 1 forbade."""
    one, other = first.registration, second.registration
    return set(one.live).isdisjoint(other.live) and one.analysis == other.analysis and one.studies == other.studies


def _find_prior_failed_pilots(ledger: Ledger, seal: Seal) -> Iterator[CalibrationRecord]:
    """Yield the failed calibrations that used the model and tuning items of `seal` before it was committed."""
    for study in seal.registration.studies.values():
        for record in ledger.list_records(CalibrationRecord) if study.tuning_items else ():
            start = ledger.get_record(RunStartRecord, record.start_digest)
            other_seal = ledger.get_record(Seal, record.seal_digest)
            if not record.calibration.failure or not start or not other_seal or start.follows(seal):
                continue
            other = other_seal.registration.studies.get(record.study_name)
            if other and other.model.id == study.model.id and other.tuning_items == study.tuning_items:
                yield record
