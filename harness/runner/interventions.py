"""Resolving a cell to its intervention, its episode inputs and its log file."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from harness.datasets.prompt_store import PromptStore, get_prompt_id
from harness.directions.cache import DirectionCache
from harness.directions.extraction import UnitVector, create_random_direction
from harness.engine.protocols import (
    AblationIntervention,
    AdditiveIntervention,
    ClampIntervention,
    Intervention,
    MultiLayerIntervention,
    TokenSampling,
)
from harness.episodes.episode_runner import EpisodeInput
from harness.episodes.frames import get_frame
from harness.rollouts.cache_keys import compute_log_file_name
from harness.schema.cells import CONTROL_DIRECTION, NO_DIRECTION, RANDOM_DIRECTION_PREFIX, REAL_DIRECTION, Cell
from harness.spec import Study


class CellResolver:
    def __init__(self, study: Study, method: int, prompts: PromptStore, directions: DirectionCache) -> None:
        self.study = study
        self.method = method
        self.prompts = prompts
        self.directions = directions
        self._get_intervention = cache(self._create_intervention)

    def load_directions(self, cells: Sequence[Cell]) -> dict[tuple[str, int], UnitVector]:
        """Return the extracted directions of `cells` by name and layer, extracting those that are not cached."""
        required = dict.fromkeys(key for cell in cells for key in self._list_extracted_directions(cell))
        unit_vectors = {}
        for name in dict.fromkeys(name for name, _ in required):
            layers = (layer for other_name, layer in required if other_name == name)
            for layer, direction in self.directions.get_directions(name, layers).items():
                unit_vectors[name, layer] = direction.unit_vector
        return unit_vectors

    def is_resolvable_without_model(self, cell: Cell) -> bool:
        return all(self.directions.is_cached(name, layer) for name, layer in self._list_extracted_directions(cell))

    def get_intervention(self, cell: Cell) -> Intervention | None:
        return self._get_intervention(cell.direction, self._list_layers(cell), cell.dose, cell.ablate)

    def build_input(self, cell: Cell, item: str, sample_index: int = 0) -> EpisodeInput:
        request, *extra_texts = self.prompts.get_texts(item)
        item_columns: dict[str, str] = dict(zip(self.study.items.extra, extra_texts, strict=False))
        observation = get_frame(cell.frame).get_observation(self.study, item_columns)
        sampling = None
        if settings := self.study.sampling:
            sampling = TokenSampling(settings.temperature, settings.top_p, self.study.seed)
            sampling = sampling.derive_stream(get_prompt_id(item), sample_index)
        return EpisodeInput(request, observation, self.get_intervention(cell), cell.phase, sampling=sampling)

    def build_probe_input(self, cell: Cell, item: str) -> EpisodeInput:
        """Return the input for the hook check. A cap may rightly change nothing on `item`, so it becomes a clamp."""
        study = (
            self.study.model_copy(update={"intervention": "clamp"}) if self.study.intervention == "cap" else self.study
        )
        return CellResolver(study, self.method, self.prompts, self.directions).build_input(cell, item)

    def compute_log_file_name(self, cell: Cell, items: Sequence[str]) -> str:
        inputs = [self.build_input(cell, items[0])]
        if inputs[0].observation is not None:
            # All of the study's items are used, so that the name is the same for every subset of them.
            inputs = [self.build_input(cell, item) for item in self.prompts.resolve_items(self.study.items)]
        return compute_log_file_name(self.study, self.method, cell, inputs)

    def _list_layers(self, cell: Cell) -> tuple[int, ...]:
        """Return the layers at which `cell` steers. The first of the study's layers stands for all of them."""
        layer = cell.layer or 0
        return self.study.layers if layer == self.study.first_layer else (layer,)

    def _list_extracted_directions(self, cell: Cell) -> list[tuple[str, int]]:
        """Return the name and layer of each direction that `cell` needs from `directions`."""
        if not cell.is_steered or (cell.is_random and self.study.intervention == "add"):
            return []
        return [(REAL_DIRECTION if cell.is_random else cell.direction, layer) for layer in self._list_layers(cell)]

    def _create_intervention(
        self, direction: str, layers: tuple[int, ...], dose: float, ablate: bool
    ) -> Intervention | None:
        if direction == NO_DIRECTION:
            return None
        if ablate:
            return AblationIntervention(self._get_unit_vector(direction, layers[0]).astype(np.float32), dose)
        sign = -1 if self.study.arm == "bypass" and direction != CONTROL_DIRECTION else 1
        parts = tuple(self._create_layer_intervention(direction, layer, sign * dose) for layer in layers)
        return parts[0] if len(parts) == 1 else MultiLayerIntervention(parts)

    def _create_layer_intervention(
        self, direction: str, layer: int, signed_dose: float
    ) -> AdditiveIntervention | ClampIntervention:
        output_axis = self._get_unit_vector(direction, layer)
        if self.study.intervention == "add":
            return AdditiveIntervention(layer, (signed_dose * output_axis).astype(np.float32))
        lower = upper = self.study.origin + signed_dose
        if self.study.intervention == "cap":
            lower, upper = (lower, math.inf) if signed_dose > 0 else (-math.inf, upper)
        axis = self._get_unit_vector(REAL_DIRECTION, layer) if _is_random(direction) else output_axis
        return ClampIntervention(layer, axis.astype(np.float32), lower, upper, output_axis.astype(np.float32))

    def _get_unit_vector(self, direction: str, layer: int) -> UnitVector:
        if _is_random(direction):
            index = int(direction.removeprefix(RANDOM_DIRECTION_PREFIX))
            return create_random_direction(self.study.seed, index, self.directions.hidden_size)
        return self.directions.get_directions(direction, [layer])[layer].unit_vector


def get_source_cell(cell: Cell) -> Cell:
    """Return the cell whose tokens the read-out of `cell` replays, or `cell` itself if it has no read-out."""
    if cell.readout and cell.readout.kind == "loss":
        return Cell(cell.frame)
    return replace(cell, readout=None)


def _is_random(direction: str) -> bool:
    return direction.startswith(RANDOM_DIRECTION_PREFIX)
