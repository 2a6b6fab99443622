"""Pin the benchmark behind an environment, whose data the source of a sealed function does not cover."""

import ast
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from harness._utils.extras import import_extra
from harness.episodes.agentdojo import agentdojo_session, compute_agentdojo_pins
from harness.episodes.tau2 import compute_tau2_pins, tau2_session
from harness.errors import VerdictsError
from harness.ledger.function_source import compute_code_digest
from harness.spec import Environment, Items, SealedFunction, Study
from harness.spec.frames import InspectTask

if TYPE_CHECKING:
    from harness.episodes.inspect_adapter.tasks import LoadedTask
    from harness.ledger.resolve import ResolvedInputs


def resolve_inspect_task(study: Study, base_directory: Path, inputs: "ResolvedInputs") -> Study:
    """If `study` runs an Inspect task, load it into `inputs`, pin it, and turn `Environment.items` into a list.

    Args:
        base_directory: The directory that the task's path starts from.
    """
    environment = study.environment
    if not (environment and isinstance(task := environment.open, InspectTask)):
        return study
    path = base_directory / task.file
    loaded_task = _load_inspect_task(task, path)
    study_with_samples: Study = _replace_item_sources(study, task.reference, tuple(loaded_task.samples_by_request))
    for item in inputs.prompts.resolve_items(study_with_samples.items, base_directory):
        if (request := inputs.prompts.get_texts(item)[0]) not in loaded_task.samples_by_request:
            raise VerdictsError(
                f"Study.items: {request!r:.80} is not a sample of {task.reference}. Pass items=ENVIRONMENT.items."
            )
    sealed_task = task.replace(reference=f"{path.name}@{task.name}")
    environment = environment.replace(open=sealed_task, pins=_compute_task_pins(loaded_task))
    inputs.inspect_tasks[environment.content_digest] = loaded_task
    inputs.prompts.files[path] = set()  # the start record lists these files for a replay
    return study_with_samples.model_copy(update={"environment": environment})


def pin_benchmarks(study: Study, code_by_digest: Mapping[str, str]) -> Study:
    """Return the resolved `study` with the pins of the benchmarks that its environment's function uses."""
    environment = study.environment
    if not (environment and isinstance(environment.open, SealedFunction)):
        return study
    pins = _compute_function_pins(environment.open, code_by_digest)
    return study.model_copy(update={"environment": environment.model_copy(update={"pins": pins})}) if pins else study


def restore_environment(environment: Environment, data_files: Iterable[Path], inputs: "ResolvedInputs") -> None:
    """Verify the pins of the sealed `environment`. Load its Inspect task, from one of `data_files`, into `inputs`."""
    task, pins = environment.open, {}
    if isinstance(task, SealedFunction):
        pins = environment.pins and _compute_function_pins(task, inputs.code_by_digest)
    else:
        for path in (path for path in data_files if path.name == task.file and path.is_file()):
            loaded_task = _load_inspect_task(task, path)
            if (pins := _compute_task_pins(loaded_task)) == environment.pins:
                inputs.prompts.resolve_items(Items(tuple(loaded_task.samples_by_request)))
                inputs.inspect_tasks[environment.content_digest] = loaded_task
                break
    if names := sorted({name for name, _ in environment.pins.items() ^ pins.items()}):
        raise VerdictsError(f"the environment differs from its seal in {', '.join(names)}. Restore what was sealed")


def _load_inspect_task(task: InspectTask, path: Path) -> "LoadedTask":
    import_extra("inspect_ai", "inspect")
    from harness.episodes.inspect_adapter.tasks import load_task

    return load_task(task, path)


def _compute_task_pins(task: "LoadedTask") -> dict[str, str]:
    pins = {"inspect samples": task.samples_digest}
    for path in task.source_files:
        relative_path = Path(os.path.relpath(path, task.source_files[0].parent))
        pins[f"inspect source {relative_path.as_posix()}"] = compute_code_digest(decode_source(path.read_bytes()))
    return pins


def _compute_function_pins(function: SealedFunction, code_by_digest: Mapping[str, str]) -> dict[str, str]:
    nodes = [node for digest in function.parts.values() for node in ast.walk(ast.parse(code_by_digest[digest]))]
    names = {node.name for node in nodes if isinstance(node, ast.alias)}
    names |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    pins: dict[str, str] = {}
    if tau2_session.__name__ in names:
        literals = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        pins |= compute_tau2_pins(literals)
    if agentdojo_session.__name__ in names:
        pins |= compute_agentdojo_pins()
    return pins


def _replace_item_sources(value: Any, reference: str, requests: Sequence[str]) -> Any:
    """Return the spec `value` with `requests` as the source of each `Items` whose source is `reference`."""
    if isinstance(value, tuple):
        return tuple(_replace_item_sources(child, reference, requests) for child in value)
    if not isinstance(value, BaseModel):
        return value
    fields = {name: _replace_item_sources(getattr(value, name), reference, requests) for name in value.model_fields_set}
    if isinstance(value, Items) and value.source == reference:
        return value.replace(**fields | {"source": requests})
    return value.model_copy(update=fields)
