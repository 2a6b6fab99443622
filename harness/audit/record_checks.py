"""Checks that the records of a registration are consistent with each other."""

import shlex
from collections.abc import Sequence
from itertools import combinations

from harness.audit.findings import Findings, create_fault, create_note, create_unverifiable, create_violation
from harness.ledger.looks import has_dependent_records
from harness.ledger.records import SHORT_DIGEST_LENGTH, CalibrationRecord, RunResultRecord, RunStartRecord, Seal
from harness.ledger.store import Ledger, cache_per_ledger
from harness.schema.audit import Finding
from harness.schema.fingerprints import is_same_direction


def check_seals(ledger: Ledger, seal: Seal) -> Findings:
    """Check that the seals of the registration whose latest seal is `seal` form one chain of amendments."""
    chain = ledger.get_amendment_chain(seal)
    chain_digests = {link.digest for link in chain}
    for other in ledger.list_records(Seal, seal.id):
        if other.digest in chain_digests:
            continue
        is_on_later_branch = any(link.digest == seal.digest for link in ledger.get_amendment_chain(other))
        if has_dependent_records(ledger, other) and not is_on_later_branch:
            text = f"{other.path} has data, and was replaced by {seal.path} with no amendment"
            yield create_violation("replaced-seal", other, text)
        elif other.digest in ledger.working_tree_digests:
            text = f"{other.path} and {seal.path} both seal this name. Keep one draft"
            yield create_fault("unverifiable", text, f"rm {shlex.quote(other.path.removesuffix('json'))}*")
    if (digest := chain[0].amended_digest) and not ledger.is_unsupported(digest):
        text = f"{chain[0].path} amends seal {digest[:SHORT_DIGEST_LENGTH]}, which is missing"
        yield create_violation("missing-record", digest[:SHORT_DIGEST_LENGTH], text)


@cache_per_ledger
def check_listed_seals(ledger: Ledger, start: RunStartRecord) -> list[Finding]:
    """Check that the seals which preceded the look `start` still exist. A missing one may have been a rival."""
    if start.digest not in ledger.records or ledger.history.unavailable_reason:
        return []
    return [
        create_unverifiable("missing-seal", digest, f"{start.path} lists seal {digest}, which is in no commit")
        for digest in _list_missing(ledger, start.committed_seals)
    ]


def check_run_starts(ledger: Ledger, id: str) -> Findings:
    """Check that the runs of registration `id` refer to existing records, and use one model and one decision code."""
    starts = ledger.list_run_starts(id)
    finished_digests = {result.start_digest for result in ledger.list_records(RunResultRecord, id)}
    for start in starts:
        yield from _check_start_references(ledger, start)
    for earlier, later in combinations(starts, 2):
        if earlier.seal_digest == later.seal_digest and earlier.fingerprints != later.fingerprints:
            text = f"{later.path} ran other weights, or another template, than {earlier.path}"
            yield create_violation("other-model", later, text)
        is_resumed = earlier.digest in later.previous_records and earlier.digest not in finished_digests
        if is_resumed and later.digest in finished_digests:
            yield from _check_decision_code(ledger, earlier, later)
    if starts and not finished_digests:
        yield create_note("it was started, and has not finished")


def check_calibrations(ledger: Ledger, id: str) -> Findings:
    """Check that all calibrations of one study under one seal of registration `id` agree."""
    records = sorted(ledger.list_records(CalibrationRecord, id), key=lambda record: record.digest)
    for first, second in combinations(records, 2):
        paths = f"{first.path} and {second.path}"
        if first.seal_digest != second.seal_digest or first.study_name != second.study_name:
            continue
        if not first.calibration.has_same_selection(second.calibration):
            is_sequential = _is_visible_to(ledger, first, second) or _is_visible_to(ledger, second, first)
            create_finding = create_violation if is_sequential else create_unverifiable
            yield create_finding("other-doses", second, f"{paths} choose different layers or doses")
        elif not all(
            is_same_direction(fingerprint, second.direction_fingerprints.get(name, ()))
            for name, fingerprint in first.direction_fingerprints.items()
        ):
            yield create_violation("other-direction", second, f"{paths} steer with different directions")


def check_run_results(ledger: Ledger, id: str) -> Findings:
    """Check that the results of registration `id` refer to existing records, and agree with the first result."""
    results = ledger.list_run_results(id)
    for result in results:
        for short_digest in _list_missing(ledger, _list_referenced_digests(result)):
            text = f"{result.path} depends on record {short_digest}, which is missing"
            yield create_violation("missing-record", short_digest, text)
        start = ledger.get_record(RunStartRecord, result.start_digest)
        if start and start.seal_digest != result.seal_digest:
            yield create_violation("other-seal", result, f"{result.path} and its start name different seals")
        first_verdict = results[0].measurement.verdict
        if result.seal_digest == results[0].seal_digest and result.measurement.verdict != first_verdict:
            text = f"{result.path} gives {result.measurement.verdict}, and the first run {first_verdict}"
            if ledger.list_previous_results(result):
                yield create_note(text)
            else:
                yield create_unverifiable("other-verdict", result, f"{text}; neither run lists the other as earlier")


def _check_start_references(ledger: Ledger, start: RunStartRecord) -> Findings:
    if not ledger.get_record(Seal, start.seal_digest) and not ledger.is_unsupported(start.seal_digest):
        short_digest = str(start.seal_digest)[:SHORT_DIGEST_LENGTH]
        text = f"{start.path} names seal {short_digest}, which is missing"
        yield create_violation("missing-record", short_digest, text)
    elif ledger.history.exists and start.seal_digest not in start.committed_seals:
        yield create_unverifiable("uncommitted-seal", start, f"{start.path} began before its seal was committed")
    for short_digest in _list_missing(ledger, start.previous_records):
        text = f"{start.path} follows record {short_digest}, which is missing"
        yield create_violation("missing-record", short_digest, text)


def _list_missing(ledger: Ledger, digests: Sequence[str]) -> list[str]:
    """Return the short form of each of `digests` that no record has."""
    return [digest[:SHORT_DIGEST_LENGTH] for digest in digests if ledger.is_missing(digest)]


def _check_decision_code(ledger: Ledger, stopped: RunStartRecord, finished: RunStartRecord) -> Findings:
    """Report a change of decision code between the run `stopped` and the run `finished`, if that was the first."""
    if stopped.decision_code_digest == finished.decision_code_digest:
        return
    if any(ledger.get_record(RunResultRecord, digest) for digest in finished.previous_records):
        return
    text = f"the harness's decision code changed between {stopped.path}, which was stopped, and {finished.path}"
    if stopped.harness_version == finished.harness_version:
        yield create_unverifiable("decision-code", finished, text)
    else:
        yield create_note(f"{text}, with the upgrade to {finished.harness_version}")


def _is_visible_to(ledger: Ledger, record: CalibrationRecord, other: CalibrationRecord) -> bool:
    """Return whether the run that wrote `other` also wrote `record`, or lists it as a previous record."""
    start = ledger.get_record(RunStartRecord, other.start_digest)
    return start is not None and (record.start_digest == start.digest or record.digest in start.previous_records)


def _list_referenced_digests(result: RunResultRecord) -> Sequence[str]:
    """Return the digests of the start and calibrations of `result`, and of the runs that generated its rollouts."""
    digests = {result.start_digest, *result.calibration_digests.values()}
    for table in result.tables.values():
        for column in table.columns:
            if column.log_reference:
                digests.update(column.log_reference.run_ids)
    return sorted(digests)
