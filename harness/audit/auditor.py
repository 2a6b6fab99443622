"""Run the checks on one registration or on a whole project, and assemble their findings."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from harness.audit import exposure_checks, file_checks, history_checks, log_checks, recompute_checks, record_checks
from harness.audit.acknowledgements import apply_acknowledgements, summarize_acknowledgements
from harness.audit.findings import (
    UPGRADE_COMMAND,
    Findings,
    create_fault,
    create_violation,
    get_audit_status,
)
from harness.audit.reassessment import reassess_result
from harness.audit.standing import Assessment, assess_standing
from harness.audit.timestamp_checks import check_timestamps
from harness.errors import VerdictsError
from harness.ledger.diff import describe_changes
from harness.ledger.looks import has_dependent_records, is_amended_after_data, list_later_looks
from harness.ledger.records import (
    EXPLORATION_DIRECTORY,
    PREREG_DIRECTORY,
    PROJECT_ID,
    SEAL_DEPENDENT_TYPES,
    Acknowledgement,
    CalibrationRecord,
    RunResultRecord,
    Seal,
)
from harness.ledger.sealing import get_withdrawal_reason
from harness.ledger.store import Ledger
from harness.schema.audit import Amendment, AuditReport, RegistrationAudit, RunSummary, VerdictEstimate
from harness.schema.measurements import Measurement, Reassessment

RESERVED_DIRECTORIES = {EXPLORATION_DIRECTORY, PROJECT_ID}
AUDIT_LIMITATION = (
    "This shows consistency and recorded order. It cannot see a look taken outside the tool or in another repository, "
    "a record deleted with its log and journal before it was committed, or a history rewritten whole (an outside "
    "timestamp narrows that one). Outcomes forged in-process show only under --replay."
)


@dataclass(frozen=True)
class AuditConfig:
    """The optional checks of an audit.

    Attributes:
        recompute: Whether to recompute calibrations and verdicts. If False, no run's outcomes are checked.
        check_logs: Whether to compare the records with the rollout logs.
        run_code: Whether the project's sealed functions may be executed.
        certificate: The PEM file of the timestamp authority's root certificate.
        replay: A check that regenerates some rollouts of a run. The caller provides it, because it needs an engine.
        is_committing: Whether a commit is being made, so that an uncommitted seal or an empty project is no fault.
        scheduled_ids: The registrations that the caller is about to run, which count as reported rivals.
    """

    recompute: bool = True
    check_logs: bool = True
    run_code: bool = False
    certificate: Path | None = None
    replay: Callable[[Ledger, Seal, RunResultRecord], Findings] | None = None
    is_committing: bool = False
    scheduled_ids: Collection[str] = ()


def audit_project(ledger: Ledger, config: AuditConfig, id_filter: Callable[[str], bool] | None = None) -> AuditReport:
    """Audit the registrations whose id satisfies `id_filter`, by default all, and the files that belong to none."""
    ids = sorted({record.directory for record in ledger.records.values()} - RESERVED_DIRECTORIES)
    seals = [seal for id in ids if (seal := _get_latest_seal(ledger, id))]
    audits = [audit_registration(ledger, seal, config) for seal in seals if id_filter is None or id_filter(seal.id)]

    findings = [*history_checks.check_history_available(ledger), *_check_other_files(ledger, seals, config)]
    if config.check_logs:
        findings += log_checks.check_runs_directory(ledger)
    if not audits and not config.is_committing:
        text = f"there is no registration in {PREREG_DIRECTORY}/, so there is nothing to audit"
        findings.append(create_fault("unverifiable", text, "verdicts seal"))

    project_findings = apply_acknowledgements(ledger, PROJECT_ID, findings)
    return AuditReport(
        status=get_audit_status([*project_findings, *(finding for audit in audits for finding in audit.findings)]),
        results=tuple(audits),
        findings=project_findings,
        limitation=AUDIT_LIMITATION,
        acknowledgements=summarize_acknowledgements(ledger, PROJECT_ID),
    )


def forecast_standing(ledger: Ledger, seal: Seal) -> Assessment:
    """Return the standing that `seal`, which need not be written yet, gets once it is committed and has run."""
    findings = apply_acknowledgements(ledger, seal.id, _check_records(ledger, seal, AuditConfig()))
    return assess_standing(ledger, seal, [finding for finding in findings if finding.key])


def audit_registration(ledger: Ledger, seal: Seal, config: AuditConfig) -> RegistrationAudit:
    """Audit the registration whose latest seal is `seal`."""
    findings = [*_check_records(ledger, seal, config), *check_timestamps(ledger, seal, config.certificate)]
    runs = []
    if interrupted_run := _summarize_interrupted_run(ledger, seal.id):
        runs.append(interrupted_run)
    for result in ledger.list_run_results(seal.id):
        run_seal = ledger.get_record(Seal, result.seal_digest)
        if run_seal is None:
            continue
        recomputed = None
        if config.recompute:
            recomputed = recompute_checks.recompute_measurement(ledger, run_seal, result, include_details=False)
            findings += recompute_checks.check_verdict(result, recomputed)
            findings += _check_outcomes(ledger, run_seal, result, config)
        runs.append(_summarize_run(run_seal, result, result.measurement, recomputed))

    marked_findings = apply_acknowledgements(ledger, seal.id, findings)
    standing, standing_reason = assess_standing(ledger, seal, marked_findings)
    primary = (runs[0].recorded or runs[0].recomputed) if runs else None
    return RegistrationAudit(
        estimate=primary.estimate if primary else None,
        lower=primary.lower if primary else None,
        upper=primary.upper if primary else None,
        verdict=primary.verdict if primary else None,
        prediction=runs[0].prediction if runs else None,
        id=seal.id,
        claim=seal.registration.claim,
        seal_digest=seal.digest,
        sealed_at=_describe_first_commit(ledger, ledger.get_amendment_chain(seal)[0]),
        standing=standing,
        standing_reason=standing_reason,
        rivals=tuple(exposure_checks.summarize_rivals(ledger, seal)),
        acknowledgements=summarize_acknowledgements(ledger, seal.id),
        withdrawal_reason=get_withdrawal_reason(ledger, seal.id),
        declarations=tuple(filter(None, (seal.registration.known, seal.registration.prior))),
        prior_exposures=tuple(exposure_checks.describe_prior_exposures(ledger, seal)),
        amendments=tuple(_summarize_amendments(ledger, seal)),
        runs=tuple(runs),
        reassessment=_reassess_first_result(ledger, seal.id),
        findings=marked_findings,
    )


def _reassess_first_result(ledger: Ledger, id: str) -> Reassessment | None:
    for result in ledger.list_run_results(id):
        if seal := ledger.get_record(Seal, result.seal_digest):
            return reassess_result(ledger, seal, result)
    return None


def _get_latest_seal(ledger: Ledger, id: str) -> Seal | None:
    """Return the current seal of registration `id`, or else the latest removed seal on which a record depends."""
    if current_seal := ledger.get_current_seal(id):
        return current_seal
    removed_seals = [seal for seal in ledger.list_records(Seal, id) if has_dependent_records(ledger, seal)]
    return max(removed_seals, key=lambda seal: len(ledger.get_amendment_chain(seal)), default=None)


def _check_other_files(ledger: Ledger, seals: Sequence[Seal], config: AuditConfig) -> Findings:
    """Check the files under `prereg/` that are not in the directory of any of `seals`."""
    prefixes = tuple(f"{PREREG_DIRECTORY}/{seal.id}/" for seal in seals)
    yield from file_checks.check_unreadable_files(ledger, lambda path: not path.startswith(prefixes))
    for record in ledger.records.values():
        if record.path.startswith(prefixes):
            continue
        if isinstance(record, Seal):
            yield from history_checks.check_seal_history(ledger, record, config.is_committing)
            continue
        yield from history_checks.check_record_history(ledger, record)
        seal_digest = getattr(record, "seal_digest", None)
        if seal_digest and not ledger.is_unsupported(seal_digest) and not isinstance(record, Acknowledgement):
            yield create_violation("missing-seal", record, f"{record.path} has no seal")


def _check_records(ledger: Ledger, latest_seal: Seal, config: AuditConfig) -> Findings:
    """Run the checks that recompute nothing."""
    id = latest_seal.id
    yield from file_checks.check_unreadable_files(ledger, lambda path: path.startswith(f"{PREREG_DIRECTORY}/{id}/"))
    for seal in ledger.list_records(Seal, id):
        yield from history_checks.check_seal_history(ledger, seal, config.is_committing)
        for start in list_later_looks(ledger, seal):
            yield from history_checks.check_commit_order(ledger, seal, start)
            yield from record_checks.check_listed_seals(ledger, start)
    for record_type in SEAL_DEPENDENT_TYPES:
        for record in ledger.list_records(record_type, id):
            yield from history_checks.check_record_history(ledger, record)
    yield from record_checks.check_seals(ledger, latest_seal)
    yield from exposure_checks.check_looks(ledger, latest_seal)
    yield from exposure_checks.check_rivals(ledger, latest_seal, config.scheduled_ids)
    yield from log_checks.check_unrecorded_looks(ledger, latest_seal)
    yield from record_checks.check_run_starts(ledger, id)
    yield from record_checks.check_calibrations(ledger, id)
    yield from record_checks.check_run_results(ledger, id)


def _check_outcomes(ledger: Ledger, seal: Seal, result: RunResultRecord, config: AuditConfig) -> Findings:
    yield from recompute_checks.check_run_inputs(ledger, seal, result)
    for digest in result.calibration_digests.values():
        if record := ledger.get_record(CalibrationRecord, digest):
            yield from recompute_checks.check_calibration(seal, record)
    try:
        if config.check_logs:
            yield from recompute_checks.check_logged_outcomes(ledger, seal, result, config.run_code)
        if config.replay:
            yield from config.replay(ledger, seal, result)
    except VerdictsError as error:
        text = f"the rollouts of {result.path} cannot be checked: {error}"
        yield create_fault("unverifiable", text, "verdicts audit" if config.replay else UPGRADE_COMMAND)


def _summarize_run(
    seal: Seal, result: RunResultRecord, recorded: Measurement | None, recomputed: Measurement | None
) -> RunSummary:
    measurement = recorded or recomputed
    return RunSummary(
        seal_digest=seal.digest,
        result_digest=result.digest,
        recorded=_extract_verdict_estimate(recorded) if recorded else None,
        recomputed=_extract_verdict_estimate(recomputed) if recomputed else None,
        prediction=seal.registration.get_prediction(measurement.verdict if measurement else ""),
    )


def _extract_verdict_estimate(measurement: Measurement) -> VerdictEstimate:
    return VerdictEstimate(
        verdict=measurement.verdict, estimate=measurement.estimate, lower=measurement.lower, upper=measurement.upper
    )


def _summarize_interrupted_run(ledger: Ledger, id: str) -> RunSummary | None:
    """Evaluate the first result of registration `id` under a seal that was amended during an unfinished run.

    Data was exposed under that seal, so its verdict on the same outcomes is the primary one. Return None if there is
    no such seal.
    """
    results = ledger.list_run_results(id)
    result_seal = ledger.get_record(Seal, results[0].seal_digest) if results else None
    if result_seal is None:
        return None
    for seal in ledger.get_amendment_chain(result_seal)[:-1]:
        if seal.registration.method != result_seal.registration.method:
            continue
        if seal.registration.studies != result_seal.registration.studies:
            continue
        if all(start.follows(result_seal) for start in list_later_looks(ledger, seal)):
            continue
        if recomputed := recompute_checks.recompute_measurement(ledger, seal, results[0]):
            return _summarize_run(seal, results[0], None, recomputed)
    return None


def _summarize_amendments(ledger: Ledger, latest_seal: Seal) -> Iterator[Amendment]:
    for amended_seal, amendment in pairwise(ledger.get_amendment_chain(latest_seal)):
        code_by_digest = amended_seal.metadata.code_by_digest | amendment.metadata.code_by_digest
        yield Amendment(
            seal_digest=amendment.digest,
            reason=amendment.reason or "",
            after_data=is_amended_after_data(ledger, amendment),
            changes=tuple(describe_changes(amended_seal.registration, amendment.registration, code_by_digest)),
        )


def _describe_first_commit(ledger: Ledger, seal: Seal) -> str:
    commits = ledger.commits_by_digest.get(seal.digest)
    if not commits:
        return "in no commit"
    author_time = datetime.fromtimestamp(ledger.history.author_times[commits[0]], UTC)
    return f"in commit {commits[0][: history_checks.SHORT_COMMIT_LENGTH]}, dated {author_time:%Y-%m-%d %H:%M} UTC"
