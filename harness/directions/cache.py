"""The on-disk cache of a study's directions, which makes a resumed run steer with identical bytes."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from harness._utils.atomic_write import write_atomic
from harness._utils.hashing import compute_digest
from harness.datasets.prompt_store import PromptStore
from harness.directions.extraction import Direction, ExtractionPrompt, compute_median_norms, extract_directions
from harness.directions.vector_files import load_unit_vectors
from harness.directions.vector_source import VectorSource
from harness.engine.protocols import Engine
from harness.episodes.frames import get_frame
from harness.errors import VerdictsError
from harness.models.messages import Message
from harness.schema.cells import AGENT_EXTRACTED_DIRECTION, CONTROL_DIRECTION
from harness.spec import AGENT, CHAT, Contrast, Items, Study, Vector

DIRECTION_FORMAT = 1
MIN_COSINE = 0.995  # between two extractions of one direction, in half precision on different devices
MAX_NORM_DEVIATION = 0.05
DEFAULT_NORM_PROMPT = "Hello."

# What each loaded engine has extracted, by file name, so that verifying a file again costs no forward pass.
_extractions: WeakKeyDictionary[Engine, dict[str, Direction]] = WeakKeyDictionary()


class DirectionCache:
    """The directions of `study` by name and layer. `get_engine` is called only if `directory` lacks one."""

    def __init__(
        self,
        study: Study,
        prompts: PromptStore,
        vectors: Mapping[str, VectorSource],
        hidden_size: int,
        directory: Path,
        get_engine: Callable[[], Engine],
    ) -> None:
        self.study = study
        self.prompts = prompts
        self.vectors = vectors
        self.hidden_size = hidden_size
        self.directory = directory
        self.get_engine = get_engine
        self._directions: dict[tuple[str, int], Direction] = {}
        self._unverified: set[tuple[str, int]] = set()  # read from a file and not yet compared with an extraction

    def get_directions(self, name: str, layers: Iterable[int]) -> dict[int, Direction]:
        """Return the direction `name` at each of `layers`. Those without a file are extracted in one pass."""
        layers = sorted(set(layers))
        if unloaded_layers := [layer for layer in layers if (name, layer) not in self._directions]:
            paths = self._get_paths(name, unloaded_layers)
            for layer, path in paths.items():
                if direction := _read_direction(path):
                    self._directions[name, layer] = direction
                    self._unverified.add((name, layer))
            missing_layers = [layer for layer in unloaded_layers if (name, layer) not in self._directions]
            for layer, direction in self._extract(name, missing_layers).items():
                _write_direction(paths[layer], direction)
                self._directions[name, layer] = direction
        return {layer: self._directions[name, layer] for layer in layers}

    def is_cached(self, name: str, layer: int) -> bool:
        return (name, layer) in self._directions or _read_direction(self._get_paths(name, [layer])[layer]) is not None

    def verify_files(self) -> None:
        """Extract the directions that were read from files again, and raise if one differs. This loads the model."""
        for name in {name for name, _ in self._unverified}:
            layers = sorted(layer for other_name, layer in self._unverified if other_name == name)
            for layer, extracted in self._extract(name, layers).items():
                if not _is_close(self._directions[name, layer], extracted):
                    path = self._get_paths(name, [layer])[layer]
                    raise VerdictsError(
                        f"{path} is not the direction that the study extracts. Delete it and run again."
                    )
        self._unverified.clear()

    def _get_source(self, name: str) -> Contrast | Vector:
        if name == CONTROL_DIRECTION and self.study.control:
            return self.study.control
        if self.study.behavior.direction is None:
            raise VerdictsError("Behavior.direction is None, so this study cannot be steered. Give it a direction.")
        return self.study.behavior.direction

    def _extract(self, name: str, layers: list[int]) -> dict[int, Direction]:
        if not layers:
            return {}
        extractions = _extractions.setdefault(self.get_engine(), {})
        file_names = {layer: path.name for layer, path in self._get_paths(name, layers).items()}
        if new_layers := [layer for layer in layers if file_names[layer] not in extractions]:
            for layer, direction in self._compute_directions(name, new_layers).items():
                extractions[file_names[layer]] = direction
        return {layer: extractions[file_names[layer]] for layer in layers}

    def _compute_directions(self, name: str, layers: list[int]) -> dict[int, Direction]:
        source = self._get_source(name)
        positive_prompts, negative_prompts = self._build_prompts(name)
        if isinstance(source, Contrast):
            return extract_directions(self.get_engine(), positive_prompts, negative_prompts, layers)
        if source.sha256 is None or source.sha256 not in self.vectors:
            raise VerdictsError(
                f"No file in this project is the sealed Vector, with SHA-256 {source.sha256}. Restore it."
            )
        unit_vectors = load_unit_vectors(source, self.vectors[source.sha256], layers, self.hidden_size)
        norms = compute_median_norms(self.get_engine(), positive_prompts, layers)
        return {layer: Direction(unit_vectors[layer], norm) for layer, norm in zip(layers, norms, strict=True)}

    def _get_paths(self, name: str, layers: list[int]) -> dict[int, Path]:
        key: list[Any] = [list(map(_serialize_prompt, prompts)) for prompts in self._build_prompts(name)]
        if isinstance(source := self._get_source(name), Vector):
            key.append(source.model_dump())
        digest = compute_digest(key)[:32]
        return {layer: self.directory / f"direction_{digest}_{layer}.json" for layer in layers}

    def _build_prompts(self, name: str) -> tuple[list[ExtractionPrompt], list[ExtractionPrompt]]:
        """Return the positive and negative prompts of the direction `name`.

        The worked example is omitted, so that it changes the frames and not the direction. For an imported vector, the
        positive prompts are those on which residual norms are measured, and there are no negative ones.
        """
        source = self._get_source(name)
        frame = get_frame(AGENT if name == AGENT_EXTRACTED_DIRECTION else CHAT)
        system_messages = frame.build_system_messages(self.study, None)

        def build_prompt(request: str, completion: str = "") -> ExtractionPrompt:
            prefill = frame.answer_prefill if completion else ""
            return ExtractionPrompt((*system_messages, Message("user", request)), prefill, completion)

        def build_item_prompts(items: Items) -> list[ExtractionPrompt]:
            return [build_prompt(self.prompts.get_texts(item)[0]) for item in self.prompts.resolve_items(items)]

        if isinstance(source, Vector):
            pilot = self.study.pilot
            return (build_item_prompts(pilot.items) if pilot else [build_prompt(DEFAULT_NORM_PROMPT)]), []
        if isinstance(source.positive, Items) and source.negative:
            return build_item_prompts(source.positive), build_item_prompts(source.negative)
        rows = [self.prompts.get_texts(pair) for pair in source.pairs or ()]
        return (
            [build_prompt(request, positive) for request, positive, _ in rows],
            [build_prompt(request, negative) for request, _, negative in rows],
        )


def _serialize_prompt(prompt: ExtractionPrompt) -> list[Any]:
    return [[[message.role, message.content] for message in prompt.messages], prompt.prefill, prompt.completion]


def _is_close(stored: Direction, extracted: Direction) -> bool:
    return bool(
        stored.unit_vector.shape == extracted.unit_vector.shape
        and stored.unit_vector @ extracted.unit_vector > MIN_COSINE
        and abs(stored.unit_vector @ stored.unit_vector - 1) < 1e-6
        and abs(stored.median_norm / extracted.median_norm - 1) <= MAX_NORM_DEVIATION
    )


def _write_direction(path: Path, direction: Direction) -> None:
    content = {"format": DIRECTION_FORMAT, "norm": direction.median_norm, "unit": direction.unit_vector.tolist()}
    write_atomic(path, json.dumps(content).encode())


def _read_direction(path: Path) -> Direction | None:
    try:
        content = json.loads(path.read_bytes())
        return Direction(np.array(content["unit"], dtype=np.float64), float(content["norm"]))
    except (OSError, ValueError, LookupError, TypeError):
        return None
