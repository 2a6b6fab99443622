"""What the current method makes of a run that finished under an earlier one. The recorded verdict stays."""

from harness.audit.recompute_checks import INVALID_RECORD_ERRORS, load_calibrations
from harness.episodes.frames import get_frame
from harness.ledger.records import CellValidity, RunResultRecord, Seal, ValidityRecord, write_record
from harness.ledger.store import Ledger
from harness.project import RUNS_DIRECTORY
from harness.registration.evaluation import evaluate_registration
from harness.registration.model import CURRENT_METHOD
from harness.rollouts.log import load_recorded_episodes
from harness.rollouts.validity import classify_answers
from harness.schema.cells import Cell
from harness.schema.measurements import Reassessment
from harness.spec import Verdict

ValidityByCell = dict[tuple[str, Cell], str]  # by study name and cell


def reassess_result(ledger: Ledger, seal: Seal, result: RunResultRecord) -> Reassessment | None:
    """Apply the current gates to `result`, as far as its records and logs allow. Return None if its verdict holds."""
    if seal.registration.method == CURRENT_METHOD:
        return None
    try:
        validity = _read_validity_records(ledger, result) | _classify_logged_answers(ledger, seal, result)
        tables = {}
        for name, table in result.tables.items():
            columns = (c.model_copy(update={"validity": validity.get((name, c.cell))}) for c in table.columns)
            tables[name] = table.model_copy(update={"columns": tuple(columns)})
        registration = seal.registration.model_copy(update={"method": CURRENT_METHOD})
        measurement = evaluate_registration(
            registration, load_calibrations(ledger, result), tables, include_details=False
        )
    except INVALID_RECORD_ERRORS:  # including a current method that needs cells which the run does not have
        return None
    if measurement.verdict == result.measurement.verdict:
        return None
    is_void = measurement.verdict == registration.rule.get_label(Verdict.GATE_FAIL)
    reason = measurement.reason
    if not validity and not is_void:
        reason += "; copied answers were not counted, because the log is absent"
    return Reassessment(method=CURRENT_METHOD, verdict=measurement.verdict, reason=reason, is_void=is_void)


def record_validity(ledger: Ledger, seal: Seal) -> list[ValidityRecord]:
    """Record which logged answers of the runs of `seal` are invalid, so that a clone without the log can tell too."""
    records = []
    for result in ledger.list_run_results(seal.id):
        validity = _classify_logged_answers(ledger, seal, result) if result.seal_digest == seal.digest else {}
        if not validity.items() <= _read_validity_records(ledger, result).items():
            cells = (CellValidity(study_name=name, cell=cell, validity=text) for (name, cell), text in validity.items())
            record = ValidityRecord(
                id=seal.id,
                seal_digest=seal.digest,
                result_digest=result.digest,
                method=CURRENT_METHOD,
                cells=tuple(cells),
            )
            records.append(write_record(ledger.root, record))
    return records


def _read_validity_records(ledger: Ledger, result: RunResultRecord) -> ValidityByCell:
    return {
        (entry.study_name, entry.cell): entry.validity
        for record in ledger.list_records(ValidityRecord, result.id)
        if record.result_digest == result.digest and record.method == CURRENT_METHOD
        for entry in record.cells
    }


def _classify_logged_answers(ledger: Ledger, seal: Seal, result: RunResultRecord) -> ValidityByCell:
    """Classify the answers of each cell whose log is present and matches the digest in `result`."""
    validity = {}
    for name, table in result.tables.items():
        for column in table.columns:
            if episodes := load_recorded_episodes(ledger.root / RUNS_DIRECTORY, column.log_reference, table.items):
                study, frame = seal.registration.studies[name], get_frame(column.cell.frame)
                validity[name, column.cell] = classify_answers(study, frame, episodes, column.outcomes, column.coherent)
    return validity
