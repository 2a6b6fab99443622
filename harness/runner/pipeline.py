"""Running a sealed registration, as a sequence of stages that take and return data."""

from collections.abc import Collection

from harness.ledger.records import CalibrationRecord, Seal
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.store import Ledger
from harness.registration.evaluation import evaluate_registration
from harness.runner.calibration import run_calibration
from harness.runner.engine_cache import EngineCache
from harness.runner.generation import score_rollouts
from harness.runner.inputs import resolve_studies
from harness.runner.interim import generate_until_stop, group_studies
from harness.runner.patch_detection import check_unpatched
from harness.runner.preflight import run_preflight
from harness.runner.record_writer import (
    find_equal_result,
    list_exposures,
    record_calibration,
    record_result,
    record_start,
    record_stop_on_error,
)
from harness.runner.results import build_sealed_result
from harness.runner.unchanged_results import find_unchanged_result, mark_result_scored
from harness.schema.results import RegistrationResult


def run_registration(
    engines: EngineCache, ledger: Ledger, seal: Seal, inputs: ResolvedInputs, scheduled_ids: Collection[str] = ()
) -> RegistrationResult:
    """Run or resume the registration in `seal`. The spec only supplies the `inputs` that the seal's digests name.

    Args:
        scheduled_ids: The registrations that this session runs, which count as reported rivals.
    """
    registration = seal.registration

    # 1. Resolve inputs. A finished run whose logs are unchanged is only evaluated again.
    check_unpatched()
    studies = resolve_studies(engines, ledger, registration, seal, inputs)
    recorded = {study.name: ledger.get_calibration_record(seal, study.name) for study in studies}
    if all(recorded.values()) and (unchanged := find_unchanged_result(ledger, seal, studies)):
        calibrations = {
            study.name: run_calibration(registration, study, recorded[study.name], None).calibration
            for study in studies
        }
        measurement = evaluate_registration(registration, calibrations, unchanged.tables)
        return build_sealed_result(ledger, seal, unchanged, measurement, calibrations, (), scheduled_ids)
    exposures = list_exposures(registration, studies, inputs)

    # 2. Preflight.
    needs_generation = run_preflight(registration, studies, recorded)

    # 3. Record the start. Repeating a finished run from its log adds no record.
    is_finished = any(result.seal_digest == seal.digest for result in ledger.list_run_results(seal.id))
    is_repeat = is_finished and all(recorded.values()) and not needs_generation
    start = None if is_repeat else record_start(ledger, seal.id, seal, studies, exposures, inputs)
    run_id = start.digest if start else None

    calibration_records: dict[str, CalibrationRecord] = {}
    calibrated = {}
    tables = {}
    notes: list[str] = []
    with record_stop_on_error(ledger, start, studies):
        for group in group_studies(registration, studies):
            # 4. Calibrate. A pilot generates rollouts, which is why the start record comes first.
            for study in group:
                name = study.name
                calibrated[name] = run_calibration(registration, study, recorded[name], run_id)
                if record := recorded[name]:
                    calibration_records[name] = record
                elif start:
                    calibration_records[name] = record_calibration(ledger, seal, start, name, calibrated[name])

            # 5. Generate, the unsteered cells first, up to any interim look that stops the run.
            rollouts = generate_until_stop(registration, group, calibrated, run_id)

            # 6. Score.
            for study in group:
                tables[study.name] = score_rollouts(study, rollouts[study.name])
                notes += calibrated[study.name].notes + rollouts[study.name].notes

    # 7. Evaluate.
    calibrations = {name: record.calibration for name, record in calibration_records.items()}
    measurement = evaluate_registration(registration, calibrations, tables)

    # 8. Record the result, unless an equal one is on record.
    result_record = find_equal_result(ledger, seal, tables, measurement)
    if result_record is None:
        start = start or record_start(ledger, seal.id, seal, studies, exposures, inputs)
        result_record = record_result(ledger, seal, start, calibration_records, tables, measurement)
    mark_result_scored(result_record, studies)

    return build_sealed_result(
        Ledger(ledger.root), seal, result_record, measurement, calibrations, notes, scheduled_ids
    )
