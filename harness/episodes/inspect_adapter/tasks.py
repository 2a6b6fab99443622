"""Loading an Inspect task, and identifying its source and its samples."""

import ast
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inspect_ai import Task
from inspect_ai._eval.loader import load_tasks  # what `inspect eval` uses; there is no public equivalent
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage
from inspect_ai.util import registry_info
from pydantic_core import to_jsonable_python

from harness._utils.hashing import compute_digest
from harness.datasets.prompt_store import compute_text_id, get_content_hash
from harness.datasets.rows import normalize_text
from harness.errors import VerdictsError, summarize_error
from harness.spec.frames import InspectTask

PINNED_SAMPLE_FIELDS = {"id", "input", "choices", "target", "metadata"}


@dataclass(frozen=True)
class LoadedTask:
    """The `task` of `spec`, from the file `source_files[0]`, which imports the other `source_files`."""

    spec: InspectTask
    task: Task
    samples_by_request: dict[str, Sample]
    samples_digest: str
    source_files: list[Path]


def load_task(spec: InspectTask, path: Path) -> LoadedTask:
    """Run the file at `path`, and create the task that `spec` names."""
    if not path.is_file():
        raise VerdictsError(f"Environment.from_inspect: there is no file {path}. The path is relative to the spec.")
    path = path.resolve()
    try:
        (task,) = load_tasks([f"{path}@{spec.name}"], spec.arguments)
    except Exception as error:  # the file is a program, which can raise any exception
        raise VerdictsError(
            f"The Inspect task {spec.reference} cannot be loaded: {type(error).__name__}: {summarize_error(error)}."
        ) from None
    if task.sample_source is not None:
        raise VerdictsError(f"{spec.reference} creates samples while it runs, so they cannot be sealed. Use a dataset.")
    _check_scorer_name(spec, task)
    samples = list(task.dataset)
    if task.dataset.shuffled:  # an unseeded shuffle must not change the seal
        samples.sort(key=lambda sample: _compute_sample_digest(sample, path.parent))
    samples = [
        sample.model_copy(update={"id": number}) if sample.id is None else sample
        for number, sample in enumerate(samples, 1)
    ]
    samples_digest = compute_digest([_compute_sample_digest(sample, path.parent) for sample in samples])
    return LoadedTask(spec, task, _index_by_request(samples), samples_digest, _list_source_files(path))


def get_input_text(sample_input: str | Sequence[ChatMessage]) -> str:
    """Return the text of a sample's input, or of its last user message."""
    if isinstance(sample_input, str):
        return normalize_text(sample_input)
    return next((normalize_text(message.text) for message in reversed(sample_input) if message.role == "user"), "")


def format_qualified_request(text: str, sample_id: int | str | None) -> str:
    """Return the request of a sample whose input `text` is empty, or is also that of another sample."""
    return normalize_text(f"{text} (sample {sample_id})")


def _check_scorer_name(spec: InspectTask, task: Task) -> None:
    names = [registry_info(scorer).name.rpartition("/")[2] for scorer in task.scorer or ()]
    if spec.scorer not in names and (spec.scorer or len(names) > 1):
        raise VerdictsError(
            f"Environment.from_inspect: scorer must be one of the scorers of {spec.reference}, {names}, "
            f"got {spec.scorer!r}."
        )


def _index_by_request(samples: Sequence[Sample]) -> dict[str, Sample]:
    texts = [get_input_text(sample.input) for sample in samples]
    hashes = [get_content_hash(compute_text_id(text)) for text in texts]
    counts = Counter(hashes)
    return {
        text if text and counts[content_hash] == 1 else format_qualified_request(text, sample.id): sample
        for text, content_hash, sample in zip(texts, hashes, samples, strict=True)
    }


def _compute_sample_digest(sample: Sample, directory: Path) -> str:
    """Return a digest of `sample`, with the content of its files and without the random ids of its messages."""
    fields = sample.model_dump(include=PINNED_SAMPLE_FIELDS, exclude_none=True)
    if not isinstance(sample.input, str):
        fields["input"] = [message.model_dump(exclude={"id"}, exclude_none=True) for message in sample.input]
    fields["files"] = {name: _compute_file_digest(value, directory) for name, value in (sample.files or {}).items()}
    fields["setup"] = _compute_file_digest(sample.setup or "", directory)
    content = to_jsonable_python(fields, bytes_mode="hex", fallback=lambda value: type(value).__name__)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _compute_file_digest(path_or_content: str, directory: Path) -> str:
    """Return a digest of the file or the files under `path_or_content`, or of that text if it is no path."""
    path = directory / path_or_content
    if not (path_or_content and os.path.exists(path)):  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
        return compute_digest(path_or_content)
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return compute_digest(
        {file.relative_to(path).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    )


def _list_source_files(task_path: Path) -> list[Path]:
    """Return `task_path`, and each module in or under its directory that it imports, directly or not."""
    paths = [task_path]
    for path in paths:
        paths += sorted(set(_iterate_imported_files(path, task_path.parent)).difference(paths))
    return paths


def _iterate_imported_files(path: Path, search_directory: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, package = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        for alias in node.names:
            module_path = path.parents[level - 1] if level else search_directory
            for part in filter(None, f"{package}.{alias.name}".split(".")):
                module_path /= part
                yield from filter(Path.is_file, (module_path.with_suffix(".py"), module_path / "__init__.py"))
