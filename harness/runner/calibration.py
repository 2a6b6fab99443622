"""The calibration stage: a study's layer, doses and directions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.directions.extraction import compute_projection_fingerprint
from harness.errors import VerdictsError
from harness.ledger.records import CalibrationRecord
from harness.registration.calibration import calibrate_study
from harness.registration.evaluation import list_required_cells
from harness.registration.model import Registration
from harness.runner.generation import generate_rollouts, score_rollouts
from harness.runner.prepared_study import PreparedStudy
from harness.schema.calibration import Calibration
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.schema.fingerprints import is_same_direction
from harness.schema.outcomes import OutcomeTable

DirectionFingerprints = dict[str, tuple[float, ...]]


class CalibratedStudy(NamedTuple):
    """`runtime_id` is that of the tuning rollouts, if this run read any. The study's other rollouts then share it."""

    calibration: Calibration
    direction_fingerprints: DirectionFingerprints
    runtime_id: str | None = None
    notes: tuple[str, ...] = ()


def run_calibration(
    registration: Registration, study: PreparedStudy, recorded: CalibrationRecord | None, run_id: str | None
) -> CalibratedStudy:
    """Return the `recorded` calibration of `study`, or else calibrate it.

    A recorded calibration binds every later run, so doses cannot be selected again after agent cells were seen.

    Args:
        run_id: As for `generate_rollouts`.
    """
    if recorded:
        fingerprints = _fingerprint_calibration(registration, study, recorded.calibration)
        _verify_directions(study, fingerprints, recorded)
        return CalibratedStudy(recorded.calibration, fingerprints)
    reader = TuningReader(study, run_id)
    args = (registration, study.name, study.fingerprint.layer_count, reader.read_norms, reader.read_outcomes)
    calibration = calibrate_study(*args)
    if calibration.tuning_table and len(calibration.tuning_table.runtime_ids) > 1:
        # The cached rollouts of another runtime ran out part-way. The reader now keeps to the engine's runtime.
        calibration = calibrate_study(*args)
    fingerprints = _fingerprint_calibration(registration, study, calibration)
    return CalibratedStudy(calibration, fingerprints, reader.runtime_id, tuple(reader.notes))


@dataclass
class TuningReader:
    """Reads outcomes on the tuning items, preferring the runtime of the previous read."""

    study: PreparedStudy
    run_id: str | None
    runtime_id: str | None = None
    notes: list[str] = field(default_factory=list)

    def read_norms(self, layers: Sequence[int]) -> dict[int, float]:
        with self.study.lock_directory():
            directions = self.study.cells.directions.get_directions(REAL_DIRECTION, layers)
        return {layer: round(direction.median_norm, 4) for layer, direction in directions.items()}

    def read_outcomes(self, cells: list[Cell]) -> OutcomeTable:
        rollouts = generate_rollouts(self.study, cells, self.study.tuning_items, self.run_id, self.runtime_id)
        self.runtime_id = rollouts.runtime_id
        self.notes += rollouts.notes
        return score_rollouts(self.study, rollouts)


def _fingerprint_calibration(
    registration: Registration, study: PreparedStudy, calibration: Calibration
) -> DirectionFingerprints:
    return compute_direction_fingerprints(study, list_required_cells(registration, study.name, calibration))


def compute_direction_fingerprints(study: PreparedStudy, cells: Sequence[Cell]) -> DirectionFingerprints:
    """Return the fingerprint of each extracted direction in `cells`, keyed by "NAME at LAYER"."""
    with study.lock_directory():
        directions = study.cells.load_directions(cells)
    return {
        f"{name} at {layer}": compute_projection_fingerprint(vector) for (name, layer), vector in directions.items()
    }


def _verify_directions(study: PreparedStudy, fingerprints: DirectionFingerprints, recorded: CalibrationRecord) -> None:
    for key, expected in recorded.direction_fingerprints.items():
        if not is_same_direction(expected, fingerprints.get(key, ())):
            raise VerdictsError(
                f"The direction ({key}) is not the one that {recorded.id} first ran with. Delete the direction files "
                f"in {study.directory} to extract it again."
            )
