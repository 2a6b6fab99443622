"""The generation stage across interim looks, which ends at the first look that decides the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.datasets.prompt_store import get_prompt_id
from harness.registration.evaluation import list_required_cells, should_stop
from harness.registration.interim import Look, list_looks, select_look_indices
from harness.registration.model import Registration
from harness.runner.calibration import CalibratedStudy
from harness.runner.generation import RolloutSet, generate_outcome_rollouts, generate_rollouts, score_rollouts
from harness.runner.prepared_study import PreparedStudy
from harness.runner.remaining_work import update_remaining_work


def group_studies(registration: Registration, studies: Sequence[PreparedStudy]) -> list[Sequence[PreparedStudy]]:
    """Return the groups of `studies` that run together: all if a look needs them, and else each alone.

    A study that runs alone loads its model once.
    """
    return [studies] if registration.rule.interim else [[study] for study in studies]


def generate_until_stop(
    registration: Registration,
    studies: Sequence[PreparedStudy],
    calibrated: Mapping[str, CalibratedStudy],
    run_id: str | None,
) -> dict[str, RolloutSet]:
    """Return the rollouts of each of `studies` by name, on the items of the look that stops the run, or on all.

    Args:
        studies: One or more whole groups of `group_studies`.
        run_id: As for `generate_rollouts`.
    """
    rule = registration.rule
    interim_looks = list_looks(rule, registration.get_item_count())[:-1] if rule.interim else []
    calibrations = {study.name: calibrated[study.name].calibration for study in studies}
    for study in studies if run_id else ():
        update_remaining_work(registration, study, calibrations[study.name])
    rollouts: dict[str, RolloutSet] = {}
    for look in (*interim_looks, None):
        for study in studies:
            selected = _select_items(study, look) if look and not calibrations[study.name].failure else study
            previous = rollouts.get(study.name)
            rollouts[study.name] = _extend_rollouts(registration, selected, calibrated[study.name], previous, run_id)
        if look:
            tables = {study.name: score_rollouts(study, rollouts[study.name]) for study in studies}
            if should_stop(registration, calibrations, tables, look):
                break
    return rollouts


def _select_items(study: PreparedStudy, look: Look) -> PreparedStudy:
    clusters = [study.clusters[get_prompt_id(item)] for item in study.items] if study.clusters else None
    indices = select_look_indices(study.items, clusters, look.rule.seed, look.item_count)
    return replace(study, items=tuple(study.items[index] for index in indices))


def _extend_rollouts(
    registration: Registration,
    study: PreparedStudy,
    calibrated: CalibratedStudy,
    previous: RolloutSet | None,
    run_id: str | None,
) -> RolloutSet:
    """Return the rollouts of the items of `study`, which include those of the `previous` look."""
    cells = list_required_cells(registration, study.name, calibrated.calibration)
    if previous and any(cell.is_steered for cell in previous.by_cell):
        # The audit needs the steered outcomes of the earlier looks, even if the unsteered cells now fail their gate.
        rollouts = generate_rollouts(study, cells, study.items, run_id, calibrated.runtime_id)
    else:
        rollouts = generate_outcome_rollouts(registration, study, cells, run_id, calibrated.runtime_id)
    return rollouts._replace(notes=previous.notes + rollouts.notes) if previous else rollouts
