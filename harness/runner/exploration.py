"""Runs without a seal. Each leaves a start record, so that the audit knows which outcomes were seen."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

from harness.ledger.behavior_keys import add_directions
from harness.ledger.exposure import format_cell_kind
from harness.ledger.records import EXPLORATION_DIRECTORY, Exposure, RunStartRecord, RunStopRecord
from harness.ledger.resolve import ResolvedInputs, resolve_study
from harness.ledger.restore import prepare_for_writing
from harness.ledger.store import Ledger
from harness.project import create_runs_directory
from harness.registration.cell_selection import select_cells
from harness.registration.evaluation import evaluate_registration, list_required_cells
from harness.registration.model import CURRENT_METHOD, Registration
from harness.rollouts.log import Rollout, read_episode
from harness.runner.calibration import (
    CalibratedStudy,
    DirectionFingerprints,
    compute_direction_fingerprints,
    run_calibration,
)
from harness.runner.engine_cache import EngineCache
from harness.runner.generation import (
    RolloutsNotCachedError,
    check_generation,
    generate_rollouts,
    score_rollouts,
)
from harness.runner.inputs import (
    StudyRequest,
    create_inputs,
    get_recorded_fingerprint,
    prepare_studies,
    resolve_studies,
)
from harness.runner.interim import generate_until_stop, group_studies
from harness.runner.preflight import needs_generation
from harness.runner.prepared_study import PreparedStudy
from harness.runner.prompt_check import check_registration_prompts, check_study_prompts
from harness.runner.record_writer import (
    describe_exposure,
    list_exposures,
    record_start,
    record_stop,
    record_stop_on_error,
)
from harness.runner.results import build_result
from harness.schema.cells import REAL_DIRECTION, serialize_cell
from harness.schema.results import RegistrationResult
from harness.spec import MAIN_STUDY, Study


def explore_registration(
    engines: EngineCache, ledger: Ledger, registration: Registration, inputs: ResolvedInputs
) -> RegistrationResult:
    """Run `registration` without a seal, and return its result with the standing "exploratory"."""
    ledger = prepare_for_writing(ledger)
    studies = resolve_studies(engines, ledger, registration, None, inputs)
    check_prompts_once = cache(partial(check_registration_prompts, registration, studies))

    # Calibration reads only tuning items, so its start record has no exposure of the study's items.
    calibrated: dict[str, CalibratedStudy] = {}
    start = None
    for study in studies:
        try:
            calibrated[study.name] = run_calibration(registration, study, None, run_id=None)
        except RolloutsNotCachedError as error:
            check_prompts_once()
            check_generation(study, error.cells, error.items)
            start = start or record_start(ledger, registration.id, None, studies, (), inputs)
            calibrated[study.name] = run_calibration(registration, study, None, start.digest)
    calibrations = {name: result.calibration for name, result in calibrated.items()}
    cells = {name: list_required_cells(registration, name, calibrations[name]) for name in calibrations}

    # A study whose calibration failed runs no outcome cell.
    exposures = [
        _add_directions(exposure, calibrated[exposure.study_name].direction_fingerprints)
        for exposure in list_exposures(registration, [study for study in studies if cells[study.name]], inputs)
    ]
    if exposures or not start:
        groups = group_studies(registration, studies)
        is_generating = any(needs_generation(registration, group, calibrated) for group in groups)
        if is_generating:
            check_prompts_once()
        if is_generating or not _is_recorded(ledger, exposures):
            start = record_start(ledger, registration.id, None, studies, exposures, inputs)
        else:
            start = None
    run_id = start.digest if start else None

    tables = {}
    notes: list[str] = []
    with record_stop_on_error(ledger, start, studies):
        for group in group_studies(registration, studies):
            rollouts = generate_until_stop(registration, group, calibrated, run_id)
            for study in group:
                tables[study.name] = score_rollouts(study, rollouts[study.name])
                notes += calibrated[study.name].notes + rollouts[study.name].notes
    if start and any(len(table.columns) < len(cells[name]) for name, table in tables.items()):
        record_stop(ledger, start, studies)  # a gate ended it after the unsteered cells, and no result record says so
    return build_result(registration, evaluate_registration(registration, calibrations, tables), "exploratory", notes)


def read_cell_rollouts(
    engines: EngineCache,
    root: Path,
    name: str,
    study: Study,
    base_directory: Path,
    frame: str,
    dose: float | Iterable[float],
    layer: int | None,
    direction: str = REAL_DIRECTION,
) -> list[Rollout]:
    """Return the rollouts of `study` in the cells of `select_cells`, and record the exploration under `name`.

    Args:
        base_directory: The directory that the paths in `study` are relative to.
    """
    study, cells = select_cells(study, frame, dose, layer, direction)
    ledger, inputs = prepare_for_writing(Ledger(root)), create_inputs(root)
    max_layer = max(cell.layer or 0 for cell in cells)
    prepared = prepare_single_study(engines, ledger, study, base_directory, max_layer, inputs)
    exposure = describe_exposure(prepared, sorted({format_cell_kind(c.frame, c.is_steered) for c in cells}), inputs)
    exposures = [_add_directions(exposure, compute_direction_fingerprints(prepared, cells))]
    try:
        generate_rollouts(prepared, cells, prepared.items, run_id=None)
        needs_record = not _is_recorded(ledger, exposures)
    except RolloutsNotCachedError:
        check_study_prompts(prepared, [frame])
        check_generation(prepared, cells, prepared.items)
        needs_record = True
    start = None
    if needs_record:
        start = record_start(ledger, name, None, [prepared], exposures, inputs, is_calibrating=False)
    with record_stop_on_error(ledger, start, [prepared]):
        rollout_set = generate_rollouts(prepared, cells, prepared.items, start.digest if start else None)
    # Equal interventions share a log, whose lines name the cell that first generated them.
    rollouts = [r | {"cell": dict(serialize_cell(c))} for c in cells for r in rollout_set.by_cell[c].rollouts]
    scores = prepared.scorer.score_batch([read_episode(rollout) for rollout in rollouts])
    return [rollout | {"score": score} for rollout, score in zip(rollouts, scores, strict=True)]


def prepare_single_study(
    engines: EngineCache, ledger: Ledger, study: Study, base_directory: Path, layer: int, inputs: ResolvedInputs
) -> PreparedStudy:
    """Resolve a `study` that belongs to no registration, for steering at `layer`."""
    study = resolve_study(MAIN_STUDY, study, base_directory, inputs)
    request = StudyRequest(
        study, {"layer": (layer, *study.layers[1:])}, get_recorded_fingerprint(ledger, None, MAIN_STUDY, study.model)
    )
    runs_directory = create_runs_directory(ledger.root)
    (prepared,) = prepare_studies(engines, {MAIN_STUDY: request}, CURRENT_METHOD, inputs, runs_directory)
    return prepared


def _add_directions(exposure: Exposure, fingerprints: DirectionFingerprints) -> Exposure:
    """Return `exposure` with its direction. An exploration has no calibration record that would hold it."""
    return exposure.replace(behavior=exposure.behavior and add_directions(exposure.behavior, fingerprints))


def _is_recorded(ledger: Ledger, exposures: Sequence[Exposure]) -> bool:
    """Reading cached rollouts is an exposure too, so it needs a record unless a complete, equal one exists."""
    starts = ledger.list_records(RunStartRecord, EXPLORATION_DIRECTORY)
    return any(
        start.exposures == tuple(exposures)
        and start.digest in ledger.working_tree_digests
        and not ledger.get_run_ending(RunStopRecord, start)
        for start in starts
    )
