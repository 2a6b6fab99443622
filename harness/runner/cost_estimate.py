"""The cost of a registration, estimated without loading its model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.directions.cache import DirectionCache
from harness.engine.protocols import ModelProvider
from harness.engine.provider import CheckpointProvider, resolve_provider
from harness.errors import VerdictsError
from harness.ledger.records import RunStartRecord, Seal
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.store import Ledger
from harness.models.runtime import RuntimeConfig
from harness.project import RUNS_DIRECTORY
from harness.registration.evaluation import list_required_cells
from harness.registration.model import Registration
from harness.rollouts.cache_keys import compute_model_directory_name
from harness.rollouts.log import RolloutLog
from harness.rollouts.rows import list_rows
from harness.runner.generation import count_cached_rollouts
from harness.runner.inputs import TYPICAL_ITEM_COUNT, get_recorded_fingerprint
from harness.runner.interventions import CellResolver
from harness.runner.time_estimate import estimate_token_count, list_pilot_cells
from harness.schema.calibration import Calibration
from harness.schema.cells import Cell
from harness.schema.cost_estimate import CostEstimate
from harness.schema.fingerprints import ModelFingerprint
from harness.spec import Items, Study
from harness.stats.curve_pilot import LADDER_DOSE_COUNT
from harness.stats.pilot import MIN_USABLE_DOSES

PLACEHOLDER_MATCHED_DOSE = 1e-9


def estimate_costs(
    ledger: Ledger, registration: Registration, seal: Seal | None, inputs: ResolvedInputs
) -> Iterator[CostEstimate]:
    """Yield an estimate for each study of `registration`. `seal` is None if the spec matches no seal."""
    for name, study in registration.studies.items():
        record = ledger.get_calibration_record(seal, name) if seal else None
        is_pilot_pending = record is None and study.pilot is not None
        calibration = record.calibration if record else build_placeholder_calibration(registration, name)
        cells = list_required_cells(registration, name, calibration)
        provider = resolve_provider(study.model, inputs.model_directories.get(name), RuntimeConfig(), 0)
        fingerprint = get_recorded_fingerprint(ledger, seal, name, study.model) or _get_latest_fingerprint(
            ledger, study
        )
        cached_count = 0
        if fingerprint and not is_pilot_pending:
            cached_count = _count_cached(ledger, study, registration.method, inputs, provider, fingerprint, cells)
        rollout_count = study.items.count and len(cells) * study.items.count * study.sample_count
        download_bytes = memory_bytes = seconds = error_message = None
        try:
            download_bytes, memory_bytes = provider.estimate_requirements()
            if rollout_count is not None and isinstance(provider, CheckpointProvider):
                missing_fraction = 1 - cached_count / rollout_count if rollout_count else 0
                token_count = missing_fraction * _estimate_tokens(study, cells, study.items, inputs)
                if study.pilot and is_pilot_pending:
                    pilot_cells = list_pilot_cells(study, MIN_USABLE_DOSES)
                    token_count += _estimate_tokens(study, pilot_cells, study.pilot.items, inputs)
                seconds = token_count * provider.estimate_token_seconds()
        except VerdictsError as error:
            error_message = str(error)
        yield CostEstimate(
            id=f"{registration.id} ({name})" if len(registration.studies) > 1 else registration.id,
            cell_count=len(cells),
            rollout_count=rollout_count,
            is_pilot_pending=is_pilot_pending,
            can_stop_early=bool(registration.rule.interim),
            cached_rollout_count=cached_count,
            download_bytes=download_bytes,
            memory_bytes=memory_bytes,
            seconds=seconds,
            error=error_message,
        )


def _estimate_tokens(study: Study, cells: Sequence[Cell], items: Items, inputs: ResolvedInputs) -> float:
    requests = [inputs.prompts.get_texts(item)[0] for item in items.ids or ()]
    return estimate_token_count(study, cells, requests, items.count or TYPICAL_ITEM_COUNT)


def build_placeholder_calibration(registration: Registration, study_name: str) -> Calibration:
    """Return a calibration with as many cells as the real one, or with the fewest that a pilot can select."""
    study = registration.studies[study_name]
    fits_curve = any(instrument.FITS_CURVE for instrument in registration.list_instruments(study_name))
    pilot_dose_count = LADDER_DOSE_COUNT if fits_curve else MIN_USABLE_DOSES
    doses = tuple(range(1, 1 + pilot_dose_count)) if study.pilot else study.doses or ()
    calibration = Calibration(layer_count=1, layer=study.first_layer, doses=doses)
    return calibration.model_copy(update={"matched_doses": defaultdict(lambda: PLACEHOLDER_MATCHED_DOSE)})


def _get_latest_fingerprint(ledger: Ledger, study: Study) -> ModelFingerprint | None:
    """Return the fingerprint that any run last recorded for the model id of `study`."""
    for start in sorted(ledger.list_records(RunStartRecord), key=lambda start: start.time, reverse=True):
        for exposure in start.exposures:
            if exposure.model_id == study.model.id:
                return start.fingerprints.get(exposure.study_name)
    return None


def _count_cached(
    ledger: Ledger,
    study: Study,
    method: int,
    inputs: ResolvedInputs,
    provider: ModelProvider,
    fingerprint: ModelFingerprint,
    cells: Sequence[Cell],
) -> int:
    directory = ledger.root / RUNS_DIRECTORY / compute_model_directory_name(study.model, fingerprint)
    directions = DirectionCache(
        study, inputs.prompts, inputs.vectors, fingerprint.hidden_size, directory, provider.load_engine
    )
    resolver = CellResolver(study, method, inputs.prompts, directions)
    items = inputs.prompts.resolve_items(study.items)
    logs = {
        cell: RolloutLog(directory.parent, f"{directory.name}/{resolver.compute_log_file_name(cell, items)}")
        for cell in filter(resolver.is_resolvable_without_model, cells)
    }
    return count_cached_rollouts(logs, list_rows(study, items))
