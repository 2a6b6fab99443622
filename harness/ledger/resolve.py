"""Resolve a spec to the form that a seal stores: files become content ids, and functions become source digests."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from harness.datasets.prompt_store import PromptStore
from harness.directions.vector_source import VectorSource, resolve_vector
from harness.ledger.answer_keys import resolve_choice_scorer
from harness.ledger.environment_pins import pin_benchmarks, resolve_inspect_task
from harness.ledger.function_source import collect_sources, compute_code_digest
from harness.models.adapter_files import resolve_adapter
from harness.registration.model import Registration
from harness.spec import ChoiceProbability, Contrast, Items, Model, MultipleChoice, SealedFunction, Study, Vector

if TYPE_CHECKING:
    from harness.episodes.inspect_adapter.tasks import LoadedTask


@dataclass
class ResolvedInputs:
    """The data that the ids and digests in a resolved registration refer to.

    Attributes:
        model_directories: The directory of each local model, by study name, and of each local adapter, by
            `Model.adapter_sha256`.
        vectors: The source of each imported vector, by `Vector.sha256`.
        inspect_tasks: Each Inspect task, by `Environment.content_digest`.
    """

    prompts: PromptStore
    code_by_digest: dict[str, str] = field(default_factory=dict)
    model_directories: dict[str, Path] = field(default_factory=dict)
    vectors: dict[str, VectorSource] = field(default_factory=dict)
    inspect_tasks: dict[str, "LoadedTask"] = field(default_factory=dict)


def resolve_registration(registration: Registration, base_directory: Path, inputs: ResolvedInputs) -> Registration:
    """Return `registration` with `resolve_study` applied to each study."""
    studies = {name: resolve_study(name, study, base_directory, inputs) for name, study in registration.studies.items()}
    return registration.replace(studies=studies)


def resolve_study(study_name: str, study: Study, base_directory: Path, inputs: ResolvedInputs) -> Study:
    """Return `study` with its local files and functions replaced by ids and digests.

    Args:
        base_directory: The directory that relative paths in `study` start from.
        inputs: Receives the data that the ids and digests refer to.
    """

    def resolve_value(value: Any) -> Any:
        if isinstance(value, Items) and value.is_remote:
            return value.replace(without=resolve_value(value.without))
        if isinstance(value, Items):
            return inputs.prompts.seal_items(value, base_directory)
        if isinstance(value, Contrast) and isinstance(value.positive, str):
            pairs = inputs.prompts.resolve_pairs(base_directory / value.positive, value.encoding)
            return Contrast(positive=None, pairs=pairs)
        if isinstance(value, Vector):
            vector, vector_source = resolve_vector(value, base_directory)
            inputs.vectors[str(vector.sha256)] = vector_source
            if isinstance(vector_source, Path):
                inputs.prompts.files[vector_source] = set()  # the start record lists these files for a replay
            return vector
        if isinstance(value, MultipleChoice | ChoiceProbability):
            return resolve_choice_scorer(value, study, base_directory, inputs.prompts)
        if isinstance(value, SealedFunction):
            return resolve_function(value, inputs.code_by_digest)
        if isinstance(value, Model):
            return _resolve_model(study_name, value, base_directory, inputs)
        if isinstance(value, tuple):
            return tuple(map(resolve_value, value))
        if isinstance(value, BaseModel):
            fields = {name: resolve_value(getattr(value, name)) for name in value.model_fields_set}
            return value.model_copy(update=fields)
        return value

    study = resolve_inspect_task(study, base_directory, inputs)
    resolved_study = pin_benchmarks(resolve_value(study), inputs.code_by_digest)
    inputs.prompts.check_study(resolved_study, fetch=False)
    return resolved_study


def resolve_function(function: SealedFunction, code_by_digest: dict[str, str]) -> SealedFunction:
    """Return `function` with the digests of its sources, and add those sources to `code_by_digest`."""
    parts = {}
    for name, source in collect_sources(function.call).items():
        parts[name] = compute_code_digest(source)
        code_by_digest[parts[name]] = source
    return function.model_copy(update={"parts": parts, "call": None})


def _resolve_model(study_name: str, model: Model, base_directory: Path, inputs: ResolvedInputs) -> Model:
    model = resolve_adapter(model, base_directory, inputs.model_directories)
    directory = base_directory / Path(model.id).expanduser()
    if not directory.is_dir():
        return model
    inputs.model_directories[study_name] = directory
    return model.replace(id=directory.absolute().name, local=True)
