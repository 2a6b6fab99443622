"""The actor that runs on each worker of a Ray cluster."""

import gc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.engine.protocols import Engine, GenerationQueue, GenerationRequest, ModelProvider
from harness.engine.provider import resolve_provider
from harness.models.messages import Completion, PromptTemplate, TokenIds
from harness.models.runtime import RuntimeConfig
from harness.schema.fingerprints import ModelFingerprint
from harness.spec import Model


class ModelLoadRequest(NamedTuple):
    """The arguments of `resolve_provider`."""

    model: Model
    directory: Path | None
    config: RuntimeConfig
    estimated_token_count: int
    adapter_directory: Path | None = None


class WorkerInfo(NamedTuple):
    """The fingerprint of the model that a worker loaded, and the attributes of its engine."""

    fingerprint: ModelFingerprint
    template: PromptTemplate
    runtime_id: str
    logit_tolerance: float
    max_batch_size: int
    warnings: list[str]


class EngineWorker:
    """Holds one engine at a time. Each inference method returns (request index, result) pairs.

    `harness.engine.ray.engine` calls these methods by name.
    """

    engine: Engine

    def __init__(self) -> None:
        self._providers: dict[ModelLoadRequest, ModelProvider] = {}
        self._queue: GenerationQueue | None = None

    def check_runnable(self, load_request: ModelLoadRequest) -> None:
        """Unload the current engine, so that its memory counts as free, and check the model of `load_request`."""
        self.close_queue()
        if hasattr(self, "engine"):
            del self.engine
        gc.collect()
        self._get_provider(load_request).check_runnable()

    def get_fingerprint(self, load_request: ModelLoadRequest) -> ModelFingerprint:
        return self._get_provider(load_request).get_fingerprint()

    def load_engine(self, load_request: ModelLoadRequest) -> WorkerInfo:
        self.engine = self._get_provider(load_request).load_engine()
        return WorkerInfo(
            fingerprint=self.get_fingerprint(load_request),
            template=self.engine.template,
            runtime_id=self.engine.runtime_id,
            logit_tolerance=self.engine.logit_tolerance,
            max_batch_size=self.engine.max_batch_size,
            warnings=self.engine.get_warnings(),
        )

    def advance_queue(self, new_requests: Mapping[int, GenerationRequest]) -> list[tuple[int, Completion]]:
        """Add `new_requests` by episode id to this worker's queue, and wait for its next results."""
        self._queue = self._queue or self.engine.create_queue()
        for episode_id, request in new_requests.items():
            self._queue.add_request(episode_id, request)
        return self._queue.wait_for_results()

    def close_queue(self) -> None:
        """Discard any unfinished requests, and free the key-value cache."""
        self._queue = None

    def compute_logits(self, requests: Sequence[GenerationRequest]) -> list[tuple[int, NDArray[np.float32]]]:
        return list(enumerate(self.engine.compute_logits(requests)))

    def capture_activations(
        self, requests: Sequence[GenerationRequest], layers: Sequence[int], axis: NDArray[np.floating] | None
    ) -> list[tuple[int, NDArray[np.float32]]]:
        return list(self.engine.capture_activations(requests, layers, axis))

    def compute_losses(
        self, requests: Sequence[GenerationRequest], continuations: Sequence[TokenIds]
    ) -> list[tuple[int, float]]:
        return list(enumerate(self.engine.compute_losses(requests, continuations)))

    def _get_provider(self, load_request: ModelLoadRequest) -> ModelProvider:
        if load_request not in self._providers:
            self._providers[load_request] = resolve_provider(*load_request)
        return self._providers[load_request]
