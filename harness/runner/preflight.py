"""Checks that reject a run before it writes a record."""

from collections.abc import Mapping, Sequence

from harness.directions.vector_files import load_unit_vectors
from harness.engine.provider import get_cached_layer_count
from harness.errors import VerdictsError
from harness.ledger.records import CalibrationRecord
from harness.ledger.resolve import ResolvedInputs
from harness.registration.evaluation import list_required_cells
from harness.registration.model import Registration
from harness.runner.calibration import CalibratedStudy, run_calibration
from harness.runner.generation import RolloutsNotCachedError, check_generation
from harness.runner.interim import generate_until_stop, group_studies
from harness.runner.prepared_study import PreparedStudy
from harness.runner.prompt_check import check_registration_prompts
from harness.spec import Model, Vector


def run_preflight(
    registration: Registration, studies: Sequence[PreparedStudy], recorded: Mapping[str, CalibrationRecord | None]
) -> bool:
    """Return whether the run has rollouts to generate. If so, check its prompts and the model of the first rollouts.

    Args:
        recorded: The calibration record of each study that has one.
    """
    if not _has_missing_rollouts(registration, studies, recorded):
        return False
    # A study with a calibration record has passed this check under the same seal.
    check_registration_prompts(registration, [study for study in studies if not recorded.get(study.name)])
    return True


def _has_missing_rollouts(
    registration: Registration, studies: Sequence[PreparedStudy], recorded: Mapping[str, CalibrationRecord | None]
) -> bool:
    """Return whether the log lacks any rollout. If so, load the model of the first such study and check it."""
    for group in group_studies(registration, studies):
        calibrated = {}
        for study in group:
            try:
                calibrated[study.name] = run_calibration(registration, study, recorded.get(study.name), run_id=None)
            except RolloutsNotCachedError as error:
                check_generation(study, error.cells, error.items)
                return True
        if needs_generation(registration, group, calibrated):
            return True
    return False


def needs_generation(
    registration: Registration, group: Sequence[PreparedStudy], calibrated: Mapping[str, CalibratedStudy]
) -> bool:
    """Return whether the log lacks outcome rollouts of `group`. If so, load its first model and check it."""
    try:
        generate_until_stop(registration, group, calibrated, run_id=None)
    except RolloutsNotCachedError:
        for study in group:
            if cells := list_required_cells(registration, study.name, calibrated[study.name].calibration):
                check_generation(study, cells, study.items)
                break
        return True
    return False


def check_layers(named_layers: Mapping[str, tuple[int, ...]], model: Model, layer_count: int) -> None:
    """Require all `named_layers`, which are keyed by field path, to be below `layer_count`."""
    for field_path, layers in named_layers.items():
        if max(layers, default=0) >= layer_count:
            raise VerdictsError(
                f"{field_path}: {max(layers)} is out of range. {model.id} has layers 0 to {layer_count - 1}."
            )


def check_layers_offline(registration: Registration, inputs: ResolvedInputs) -> None:
    """Check the layers of `registration` against its vectors, and against each model config that is on disk."""
    for name, study in registration.studies.items():
        named_layers = registration.get_named_layers(name)
        if layer_count := get_cached_layer_count(study.model, inputs.model_directories.get(name)):
            check_layers(named_layers, study.model, layer_count)
        if isinstance(vector := study.behavior.direction, Vector):
            all_layers = [layer for layers in named_layers.values() for layer in layers]
            load_unit_vectors(vector, inputs.vectors[str(vector.sha256)], all_layers, None)
