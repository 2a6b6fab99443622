"""Resolve a `Model` to the provider that loads it. torch is imported only when a provider needs it."""

import os
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path

from harness.engine.protocols import Engine, ModelProvider
from harness.errors import VerdictsError
from harness.models.adapter_files import get_adapter_directory
from harness.models.checkpoint import Checkpoint
from harness.models.hub import find_cached_snapshot
from harness.models.messages import PromptTemplate
from harness.models.runtime import RuntimeConfig
from harness.schema.fingerprints import ModelFingerprint
from harness.spec import Model

ENTRY_POINT_GROUP = "verdicts.sources"
SCHEME_SEPARATOR = "://"


def resolve_provider(
    model: Model,
    directory: Path | None,
    config: RuntimeConfig,
    estimated_token_count: int,
    adapter_directory: Path | None = None,
) -> ModelProvider:
    """Return the provider of `model`. An id `scheme://name` selects the entry point `scheme` in `verdicts.sources`.

    Args:
        directory: The directory of a local model, or None for a Hub model.
        estimated_token_count: The approximate number of tokens to process, used to estimate the run time.
        adapter_directory: The directory of a local adapter.
    """
    scheme, separator, _ = model.id.partition(SCHEME_SEPARATOR)
    if not separator:
        return CheckpointProvider(Checkpoint(model, directory), config, estimated_token_count, adapter_directory)
    if model.adapter:
        raise VerdictsError(f"Model.adapter is valid only for a Hub id or a directory, got Model.id {model.id!r}.")
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=scheme):
        provider: ModelProvider = entry_point.load()(model)
        return provider
    raise VerdictsError(
        f"Model.id: no installed package serves {scheme}:// (got {model.id!r}). Pass a Hub id or a directory."
    )


def get_cached_layer_count(model: Model, directory: Path | None) -> int | None:
    """Return the layer count of `model`, or None if reading it would require network access."""
    if directory is None and SCHEME_SEPARATOR not in model.id:
        directory = find_cached_snapshot(model)
        if directory is None:
            return None
    return resolve_provider(model, directory, RuntimeConfig(), estimated_token_count=0).get_layer_count()


class CheckpointProvider:
    """The `ModelProvider` that runs a transformers checkpoint in this process."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        config: RuntimeConfig,
        estimated_token_count: int,
        adapter_directory: Path | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.config = config
        self.estimated_token_count = estimated_token_count
        self.adapter_directory = adapter_directory

    def get_layer_count(self) -> int:
        return self.checkpoint.get_layer_count()

    def check_runnable(self) -> None:
        # Huge pages save about 6% of a CPU run. torch reads this variable once, at its first allocation.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        from harness.models.devices import check_resources

        check_resources(
            self.checkpoint.config_directory,
            self.checkpoint.model,
            self.config,
            self.estimated_token_count,
            needs_download=not self.checkpoint.has_weights(),
        )
        self.checkpoint.check_chat_template()

    def estimate_requirements(self) -> tuple[float, float]:
        from harness.models.devices import estimate_download_bytes, estimate_memory_bytes

        download_bytes = 0 if self.checkpoint.has_weights() else estimate_download_bytes(self._parameter_count)
        return download_bytes, estimate_memory_bytes(self._parameter_count, self.checkpoint.model)

    def estimate_token_seconds(self) -> float:
        """Return the approximate time per prompt token on this machine, without loading the weights."""
        from harness.models.devices import estimate_token_seconds

        return estimate_token_seconds(self._parameter_count, self.checkpoint.model, self.config)

    def get_fingerprint(self) -> ModelFingerprint:
        return self._fingerprint

    def load_template(self) -> PromptTemplate:
        from harness.engine.factory import load_template

        return load_template(self.checkpoint.config_directory, self.checkpoint.model)

    def load_engine(self) -> Engine:
        from harness.engine.factory import load_engine

        model = self.checkpoint.model
        adapter_directory = get_adapter_directory(model, self.adapter_directory) if model.adapter else None
        return load_engine(self.checkpoint.weights_directory, model, self.config, adapter_directory)

    @cached_property
    def _fingerprint(self) -> ModelFingerprint:
        return self.checkpoint.compute_fingerprint()

    @cached_property
    def _parameter_count(self) -> int:
        from harness.models.devices import count_parameters

        return count_parameters(self.checkpoint.config_directory, self.checkpoint.model)
