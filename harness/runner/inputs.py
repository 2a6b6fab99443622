"""The first stage: resolve each study's items, model and scorer, before any large download and any record."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from harness.datasets.prompt_store import PromptStore, get_prompt_id
from harness.directions.cache import DirectionCache
from harness.engine.protocols import ModelProvider
from harness.episodes.tools import SessionFactory
from harness.errors import VerdictsError
from harness.ledger.records import RunStartRecord, Seal
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.store import Ledger
from harness.project import RUNS_DIRECTORY, create_runs_directory
from harness.registration.model import Registration
from harness.rollouts.cache_keys import compute_model_directory_name
from harness.runner.engine_cache import EngineCache, verify_fingerprint
from harness.runner.interventions import CellResolver
from harness.runner.preflight import check_layers
from harness.runner.prepared_study import PreparedStudy
from harness.schema.fingerprints import ModelFingerprint
from harness.scoring.choice_probability import check_options
from harness.scoring.score_cache import load_scorer
from harness.spec import ChoiceProbability, Model, Study
from harness.spec.scorers import list_scorers

# Rough sizes, used only to reject a run that would take days on a CPU.
TYPICAL_PROMPT_TOKENS = 150
TYPICAL_TURN_COUNT = 3
TYPICAL_DOSE_COUNT = 2
TYPICAL_ITEM_COUNT = 200


class StudyRequest(NamedTuple):
    """A study to resolve, with the layers that it names by field path, and its recorded fingerprint if any."""

    spec: Study
    named_layers: Mapping[str, tuple[int, ...]]
    fingerprint: ModelFingerprint | None


def create_inputs(root: Path) -> ResolvedInputs:
    return ResolvedInputs(PromptStore(root / RUNS_DIRECTORY / "downloads"))


def resolve_studies(
    engines: EngineCache, ledger: Ledger, registration: Registration, seal: Seal | None, inputs: ResolvedInputs
) -> list[PreparedStudy]:
    """Resolve the studies of `registration`. `seal` is None for an exploration."""
    requests = {
        name: StudyRequest(
            study, registration.get_named_layers(name), get_recorded_fingerprint(ledger, seal, name, study.model)
        )
        for name, study in registration.studies.items()
    }
    return prepare_studies(engines, requests, registration.method, inputs, create_runs_directory(ledger.root))


def prepare_studies(
    engines: EngineCache,
    requests: Mapping[str, StudyRequest],
    method: int,
    inputs: ResolvedInputs,
    runs_directory: Path,
) -> list[PreparedStudy]:
    """Check all `requests`, and only then download their models. A Hub model with a fingerprint is not accessed."""
    providers = {name: _create_checked_provider(engines, name, request, inputs) for name, request in requests.items()}
    for request in requests.values():
        inputs.prompts.check_study(request.spec, fetch=True)
        _check_remote_options(request.spec, inputs.prompts)
    studies = []
    for name, (study, _, recorded_fingerprint) in requests.items():
        fingerprint = recorded_fingerprint or providers[name].get_fingerprint()
        if not fingerprint.revision:  # the files of a local model can change under the same name
            verify_fingerprint(study.model.id, providers[name].get_fingerprint(), fingerprint)
            fingerprint = providers[name].get_fingerprint()  # one of format 1 lacks `tensor_identity`
        directory = runs_directory / compute_model_directory_name(study.model, fingerprint)
        get_engine = partial(engines.get_engine, providers[name], study.model, fingerprint)
        directions = DirectionCache(
            study, inputs.prompts, inputs.vectors, fingerprint.hidden_size, directory, get_engine
        )
        items = inputs.prompts.resolve_items(study.items)
        clusters = inputs.prompts.resolve_clusters(study.items) or ()
        prepared_study = PreparedStudy(
            name=name,
            spec=study,
            fingerprint=fingerprint,
            items=items,
            tuning_items=inputs.prompts.resolve_items(study.tuning_items) if study.tuning_items else (),
            clusters=dict(zip(map(get_prompt_id, items), clusters, strict=False)),
            directory=directory,
            cells=CellResolver(study, method, inputs.prompts, directions),
            scorer=load_scorer(study.behavior.scorer, inputs.code_by_digest, engines.config, runs_directory),
            session_factory=SessionFactory(inputs.code_by_digest, engines.config.tool_timeout_seconds),
            get_engine=get_engine,
            get_template=partial(engines.get_template, providers[name], fingerprint),
            inspect_task=inputs.inspect_tasks.get(study.environment.content_digest) if study.environment else None,
        )
        studies.append(prepared_study)
    return studies


def get_recorded_fingerprint(
    ledger: Ledger, seal: Seal | None, study_name: str, model: Model
) -> ModelFingerprint | None:
    """Return the fingerprint that an earlier run recorded for `model`, or None.

    The start records of `seal.id` are searched first, for `study_name` with the same `model.id` and `model.revision`.
    If none matches and `model.revision` is set, all start records are searched for that Hub revision.
    """
    for start in ledger.list_run_starts(seal.id) if seal else ():
        start_seal = ledger.get_record(Seal, start.seal_digest)
        study = start_seal.registration.studies.get(study_name) if start_seal else None
        if study and study.model.id == model.id and study.model.revision == model.revision:
            return start.fingerprints.get(study_name)
    for start in ledger.list_records(RunStartRecord) if model.revision else ():
        for exposure in start.exposures:
            fingerprint = start.fingerprints.get(exposure.study_name)
            if exposure.model_id == model.id and fingerprint and fingerprint.revision == model.revision:
                return fingerprint
    return None


def _create_checked_provider(
    engines: EngineCache, study_name: str, request: StudyRequest, inputs: ResolvedInputs
) -> ModelProvider:
    model, fingerprint = request.spec.model, request.fingerprint
    directory = inputs.model_directories.get(study_name)
    adapter_directory = inputs.model_directories.get(model.adapter_sha256 or "")
    if model.local and directory is None:
        raise VerdictsError(f"The model directory {model.id} is not in this project. Restore it at the spec's path.")
    if fingerprint and fingerprint.revision:
        model = model.replace(revision=fingerprint.revision)
    provider = engines.create_provider(model, directory, _estimate_token_count(request.spec), adapter_directory)
    check_layers(request.named_layers, model, fingerprint.layer_count if fingerprint else provider.get_layer_count())
    if not fingerprint:
        engines.check_runnable(provider, model)
    return provider


def _check_remote_options(study: Study, prompts: PromptStore) -> None:
    """Apply `check_options` to the items that sealing did not download."""
    for scorer, items in product(list_scorers(study.behavior.scorer), (study.items, study.tuning_items)):
        if isinstance(scorer, ChoiceProbability) and items and items.is_remote:
            for item in prompts.resolve_items(items):
                check_options(scorer, prompts.get_texts(item)[0])


def _estimate_token_count(study: Study) -> int:
    dose_count = TYPICAL_DOSE_COUNT if study.pilot else len(study.doses or ())
    rollout_count = (1 + dose_count * (1 + study.random_directions)) * (study.items.count or TYPICAL_ITEM_COUNT)
    return rollout_count * study.sample_count * TYPICAL_TURN_COUNT * (TYPICAL_PROMPT_TOKENS + study.max_tokens)
