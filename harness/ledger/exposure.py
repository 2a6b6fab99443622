"""Exposure: the outcomes that a run generates, described by content so that no renaming resets it.

This module says what a seal would expose and what a run did expose. `looks` orders the two.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from harness.datasets.prompt_store import get_content_hash
from harness.ledger.behavior_keys import add_directions, build_behavior_keys
from harness.ledger.records import (
    BehaviorKeys,
    CalibrationRecord,
    Exposure,
    RunResultRecord,
    RunStartRecord,
    RunStopRecord,
    Seal,
)
from harness.ledger.store import Ledger, cache_per_ledger
from harness.registration.model import Registration
from harness.rollouts.log import Rollout
from harness.schema.cells import NO_DIRECTION
from harness.schema.fingerprints import ModelFingerprint, has_same_tensors
from harness.schema.outcomes import OutcomeTable
from harness.spec import Study


def format_cell_kind(frame: str, is_steered: bool) -> str:
    """Return the cell kind as start records store it. Stored kinds are compared by equality."""
    return f"{frame} {'steered' if is_steered else 'unsteered'}"


def get_rollout_kind(rollout: Rollout) -> str:
    return format_cell_kind(rollout["cell"]["frame"], rollout["cell"]["direction"] != NO_DIRECTION)


def has_steered_kind(cell_kinds: Iterable[str]) -> bool:
    return any(kind.endswith(" steered") for kind in cell_kinds)


def reveals_outcome(cell_kinds: Collection[str], planned: Iterable[Exposure]) -> bool:
    """Return whether `cell_kinds` are more than baselines to a run that exposes `planned`.

    An unsteered cell is a baseline, unless the run steers nothing.
    """
    if any(has_steered_kind(exposure.cell_kinds) for exposure in planned):
        return has_steered_kind(cell_kinds)
    return bool(cell_kinds)


def list_frame_kinds(frames: Iterable[str]) -> list[str]:
    """Return the sorted steered and unsteered cell kinds of `frames`."""
    return sorted({format_cell_kind(frame, is_steered) for frame in frames for is_steered in (False, True)})


def list_cell_kinds(registration: Registration, study_name: str) -> list[str]:
    """Return the sorted cell kinds that the instruments of `registration` read from `study_name`."""
    cell_kinds = {
        format_cell_kind(frame, is_steered)
        for instrument in registration.list_instruments(study_name)
        for frame in instrument.frames
        for is_steered in (False, instrument.is_steered(registration.studies[study_name]))
    }
    return sorted(cell_kinds)


def build_exposure(
    study_name: str,
    study: Study,
    items: Sequence[str],
    cell_kinds: Iterable[str],
    fingerprint: ModelFingerprint | None,
) -> Exposure:
    """Describe a run of `study` on the item ids `items`. `fingerprint` is None if the model is not resolved yet."""
    return Exposure(
        study_name=study_name,
        model_id=study.model.id,
        is_local=study.model.local,
        tensors_digest=fingerprint.tensors_digest if fingerprint else None,
        tensor_identity=fingerprint.tensor_identity if fingerprint else None,
        source_digest=study.items.sha256,
        items=tuple(sorted(map(get_content_hash, items))),
        cell_kinds=tuple(sorted(cell_kinds)),
    )


@cache_per_ledger
def list_planned_exposures(ledger: Ledger, seal: Seal) -> list[Exposure]:
    """Return what a run of `seal` exposes. Its tensors and its direction are unknown until its first run."""
    starts = ledger.list_seal_records(RunStartRecord, seal.digest)
    recorded = {exposure.study_name: exposure for start in starts for exposure in start.exposures}
    exposures = []
    for name, study in seal.registration.studies.items():
        cell_kinds = list_cell_kinds(seal.registration, name)
        exposure = recorded.get(name) or build_exposure(name, study, study.items.ids or (), cell_kinds, None)
        exposure = exposure.replace(behavior=_get_sealed_behaviors(ledger, seal)[name])
        if keys := seal.item_keys.get(name):
            exposure = exposure.replace(items=(*exposure.items, *keys.other_hashes))
            exposure = exposure.replace(letter_keys=exposure.letter_keys or keys.letter_keys)
        exposures.append(exposure)
    return exposures


def iterate_actual_exposures(ledger: Ledger, start: RunStartRecord) -> Iterator[Exposure]:
    """Yield the exposures that `start` announced, less the cell kinds that its later records rule out."""
    for exposure in start.exposures:
        cell_kinds = _list_generated_kinds(ledger, start, exposure)
        yield _complete_behavior(ledger, start, exposure.replace(cell_kinds=cell_kinds))


def iterate_tuning_exposures(ledger: Ledger, start: RunStartRecord) -> Iterator[Exposure]:
    """Yield the exposures of the items that `start` calibrated on. Format 1 has those only in calibration records."""
    exposures = list(start.tuning_exposures)
    for record in ledger.list_seal_records(CalibrationRecord, start.seal_digest) if start.format == 1 else ():
        if record.start_digest == start.digest and (table := record.calibration.tuning_table):
            changes = {"items": tuple(map(get_content_hash, table.items)), "cell_kinds": _list_table_kinds(table)}
            exposures += [
                exposure.replace(**changes, source_digest=None)
                for exposure in start.exposures
                if exposure.study_name == record.study_name
            ]
    for exposure in exposures:
        yield _complete_behavior(ledger, start, exposure)


def count_shared_items(planned: Exposure, actual: Exposure, is_tuning: bool = False) -> int:
    """Return how many items of `actual` are among those of `planned`, by whichever key both have.

    Args:
        is_tuning: Whether `actual` has tuning items, which are usually another part of the same remote file.
    """
    if not planned.items and not is_tuning and planned.source_digest == actual.source_digest:
        return len(actual.items)  # the same remote file, from which no items are selected yet
    return max(
        len(set(planned.items).intersection(actual.items)),
        len(set(planned.letter_keys).intersection(actual.letter_keys)),
    )


def _list_generated_kinds(ledger: Ledger, start: RunStartRecord, exposure: Exposure) -> tuple[str, ...]:
    name = exposure.study_name
    for record in ledger.list_seal_records(CalibrationRecord, start.seal_digest):
        if record.study_name == name and record.calibration.failure:
            return ()
    if stop := ledger.get_run_ending(RunStopRecord, start):
        return stop.cell_kinds.get(name, ())
    result = ledger.get_run_ending(RunResultRecord, start)
    if result and result.format > 1 and name in result.tables:
        return _list_table_kinds(result.tables[name])
    return exposure.cell_kinds


def _list_table_kinds(table: OutcomeTable) -> tuple[str, ...]:
    return tuple(sorted({format_cell_kind(column.cell.frame, column.cell.is_steered) for column in table.columns}))


def _complete_behavior(ledger: Ledger, start: RunStartRecord, exposure: Exposure) -> Exposure:
    """Take the behaviour of a sealed run from its seal and calibration, which every format has."""
    seal = ledger.get_record(Seal, start.seal_digest)
    behavior = _get_sealed_behaviors(ledger, seal).get(exposure.study_name) if seal else None
    return exposure.replace(behavior=behavior or exposure.behavior)


@cache_per_ledger
def _get_sealed_behaviors(ledger: Ledger, seal: Seal) -> dict[str, BehaviorKeys]:
    studies, code_by_digest = seal.registration.studies, seal.metadata.code_by_digest
    behaviors = {name: build_behavior_keys(study.behavior, code_by_digest) for name, study in studies.items()}
    for record in ledger.list_seal_records(CalibrationRecord, seal.digest):
        if behavior := behaviors.get(record.study_name):
            behaviors[record.study_name] = add_directions(behavior, record.direction_fingerprints)
    return behaviors


def is_same_model(first: Exposure, second: Exposure) -> bool:
    """Return whether the tensors or the model ids are equal. For a local model, known tensors take precedence."""
    if has_same_tensors(first.tensor_identity, second.tensor_identity):
        return True
    if first.tensors_digest and second.tensors_digest:
        if first.tensors_digest == second.tensors_digest:
            return True
        if first.is_local or second.is_local:
            return False
    return first.model_id.casefold() == second.model_id.casefold()
