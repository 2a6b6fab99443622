"""Assembling the result that pytest reports."""

from collections.abc import Collection, Mapping, Sequence

from harness.audit.auditor import AuditConfig, audit_registration
from harness.ledger.records import RunResultRecord, Seal
from harness.ledger.store import Ledger
from harness.project import PREREG_DIRECTORY
from harness.registration.model import Registration
from harness.report.terminal.audit import format_finding
from harness.schema.calibration import Calibration
from harness.schema.measurements import Measurement
from harness.schema.results import PrimaryVerdict, RegistrationResult, Standing


def build_sealed_result(
    ledger: Ledger,
    seal: Seal,
    record: RunResultRecord,
    measurement: Measurement,
    calibrations: Mapping[str, Calibration],
    study_notes: Sequence[str],
    scheduled_ids: Collection[str] = (),
) -> RegistrationResult:
    """Combine `measurement` with the audit's standing. `ledger` must have been read after `record` was written."""
    config = AuditConfig(check_logs=False, scheduled_ids=scheduled_ids)  # the run has just scored the logs
    audit = audit_registration(ledger, seal, config)
    first_run, standing, standing_reason, primary = audit.runs[0], audit.standing, audit.standing_reason, None
    if first_run.result_digest != record.digest or first_run.seal_digest != seal.digest:
        primary = PrimaryVerdict(
            seal=first_run.seal_digest, verdict=str(audit.verdict), prediction=first_run.prediction
        )
        if standing in ("post hoc", "confirmatory"):
            standing, standing_reason = "replication", "an earlier run has decided it"
    notes = [calibrations[name].get_runtime_warning(table) for name, table in record.tables.items()]
    notes.append(ledger.history.unavailable_reason)
    notes += [f"seen before sealing: {exposure}" for exposure in audit.prior_exposures]
    notes += [format_finding(finding) for finding in audit.findings if finding.is_open]
    if ledger.history.exists and not ledger.is_committed(record):
        notes.append(f"commit {PREREG_DIRECTORY}/ to keep this run on record")
    result = build_result(seal.registration, measurement, standing, [*notes, *study_notes], seal.digest, primary)
    return result.model_copy(
        update={"standing_reason": standing_reason, "rivals": audit.rivals, "acknowledgements": audit.acknowledgements}
    )


def build_result(
    registration: Registration,
    measurement: Measurement,
    standing: Standing,
    notes: Sequence[str | None],
    seal_digest: str | None = None,
    primary: PrimaryVerdict | None = None,
) -> RegistrationResult:
    return RegistrationResult(
        **dict(measurement),
        id=registration.id,
        claim=registration.claim,
        live=registration.live,
        die=registration.die,
        prediction=registration.get_prediction(measurement.verdict),
        standing=standing,
        seal=seal_digest,
        primary=primary,
        notes=tuple(dict.fromkeys(filter(None, notes))),
    )
