"""Build reports from the ledger's records and, on request, from the rollout logs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.audit.auditor import AuditConfig, audit_project
from harness.audit.recompute_checks import load_calibrations, recompute_measurement
from harness.episodes.transcript import Episode
from harness.ledger.records import RunResultRecord, Seal
from harness.ledger.store import Ledger
from harness.project import RUNS_DIRECTORY
from harness.report.comparisons import CellKey
from harness.report.model import RegistrationReport
from harness.report.terminal.disclosures import format_standing, list_disclosures
from harness.report.terminal.text import format_estimate, shorten_digest
from harness.report.wording import PREDICTION_PHRASES
from harness.rollouts.log import load_recorded_episodes
from harness.schema.audit import AuditReport, RegistrationAudit, RunSummary
from harness.schema.calibration import Calibration
from harness.schema.measurements import Measurement
from harness.schema.outcomes import OutcomeTable
from harness.schema.results import RegistrationResult


def load_reports(
    ledger: Ledger, id_filter: Callable[[str], bool], include_transcripts: bool, *, include_plots: bool = True
) -> tuple[list[RegistrationReport], AuditReport]:
    """Return a report for each selected registration, and their audit, which does not check the logs.

    Args:
        id_filter: Returns whether to include the registration with a given id.
        include_transcripts: Whether to read episodes from the rollout logs.
        include_plots: Whether to fill in `Measurement.plot`, which evaluates each analysis again.
    """
    audit_report = audit_project(ledger, AuditConfig(check_logs=False), id_filter)
    reports = [_load_report(ledger, audit, include_transcripts, include_plots) for audit in audit_report.results]
    return reports, audit_report


def build_exploration_reports(results: Sequence[RegistrationResult]) -> list[RegistrationReport]:
    """Return a report for each of `results` that has no seal, and therefore no records to load."""
    return [
        RegistrationReport(
            id=result.id,
            claim=result.claim,
            live=result.live,
            die=result.die,
            standing=result.standing,
            seal_digest=None,
            measurement=result,
            prediction=result.prediction,
            notes=result.notes,
        )
        for result in results
        if not result.seal
    ]


def _load_report(
    ledger: Ledger, audit: RegistrationAudit, include_transcripts: bool, include_plots: bool
) -> RegistrationReport:
    reported_run = next((run for run in audit.runs if run.recorded), None)
    seal = ledger.get_record(Seal, reported_run.seal_digest if reported_run else audit.seal_digest)
    assert seal
    result = ledger.get_record(RunResultRecord, reported_run.result_digest) if reported_run else None
    measurement = None
    calibrations: dict[str, Calibration] = {}
    tables: dict[str, OutcomeTable] = {}
    if result:
        measurement = _attach_plot(ledger, seal, result) if include_plots else result.measurement
        measurement = measurement.model_copy(update={"reassessment": audit.reassessment})
        calibrations = load_calibrations(ledger, result)
        tables = {study_name: table for study_name, table in result.tables.items() if study_name in calibrations}
    notes = [*_list_audit_notes(audit, reported_run), *_list_runtime_notes(tables, calibrations)]
    return RegistrationReport(
        id=audit.id,
        claim=seal.registration.claim,
        live=seal.registration.live,
        die=seal.registration.die,
        standing=audit.standing,
        seal_digest=seal.digest,
        measurement=measurement,
        prediction=reported_run.prediction if reported_run else None,
        notes=tuple(dict.fromkeys(notes)),
        findings=tuple(finding for finding in audit.findings if finding.level != "acknowledged"),
        disclosures=audit,
        registration=seal.registration,
        calibrations=calibrations,
        is_withdrawn=bool(audit.withdrawal_reason),
        tables=tables,
        episodes=_load_episodes(ledger.root / RUNS_DIRECTORY, tables) if include_transcripts else {},
    )


def _attach_plot(ledger: Ledger, seal: Seal, result: RunResultRecord) -> Measurement:
    """Return the recorded measurement of `result` with its plot, which is not stored, recomputed from the outcomes."""
    analysis = seal.registration.analysis
    if analysis.kind == "coupling":  # its plot needs only the recorded doses, so the bootstrap is not repeated
        return result.measurement.model_copy(update={"plot": analysis.describe_plot(result.measurement, ())})
    recomputed = recompute_measurement(ledger, seal, result)
    return result.measurement.model_copy(update={"plot": recomputed.plot}) if recomputed else result.measurement


def _list_audit_notes(audit: RegistrationAudit, reported_run: RunSummary | None) -> Iterator[str]:
    yield format_standing(audit.standing, audit.standing_reason)
    yield from list_disclosures(audit)
    if audit.withdrawal_reason:
        yield f"withdrawn: {audit.withdrawal_reason}"
    for declaration in audit.declarations:
        yield f"declared: {declaration}"
    for exposure in audit.prior_exposures:
        yield f"seen before sealing: {exposure}"
    for amendment in audit.amendments:
        yield f"amended ({amendment.reason}): {'; '.join(amendment.changes)}"
    for index, run in enumerate(audit.runs):
        estimate = run.recorded or run.recomputed
        if estimate and run is not reported_run:
            role = "the primary verdict" if index == 0 else "a later run"
            yield (
                f"{role}, under seal {shorten_digest(run.seal_digest)}: "
                f"{estimate.verdict} {format_estimate(estimate)} (the prediction {PREDICTION_PHRASES[run.prediction]})"
            )


def _list_runtime_notes(tables: Mapping[str, OutcomeTable], calibrations: Mapping[str, Calibration]) -> Iterator[str]:
    for study_name, table in tables.items():
        for runtime_id in table.runtime_ids:
            yield f"computed on {runtime_id}"
        if warning := calibrations[study_name].get_runtime_warning(table):
            yield warning


def _load_episodes(runs_directory: Path, tables: Mapping[str, OutcomeTable]) -> dict[CellKey, list[Episode]]:
    """Return the episodes of each cell in `tables` whose logged rollouts match the recorded digest."""
    return {
        (study_name, column.cell): episodes
        for study_name, table in tables.items()
        for column in table.columns
        if (episodes := load_recorded_episodes(runs_directory, column.log_reference, table.items))
    }
