"""The one model that a process keeps loaded between runs."""

import gc
from pathlib import Path
from typing import NamedTuple

from harness._utils.progress import announce_stage
from harness.engine.protocols import Engine, ModelProvider
from harness.engine.provider import resolve_provider
from harness.errors import VerdictsError
from harness.models.messages import PromptTemplate
from harness.models.runtime import RuntimeConfig
from harness.schema.fingerprints import ModelFingerprint
from harness.spec import Model


class LoadedModel(NamedTuple):
    model: Model
    fingerprint: ModelFingerprint
    engine: Engine


class EngineCache:
    """Loads models as `config` says, and frees the previous model before it loads the next."""

    def __init__(self, config: RuntimeConfig | None = None) -> None:
        self.config = config or RuntimeConfig()
        self._loaded: LoadedModel | None = None

    def create_provider(
        self, model: Model, directory: Path | None, estimated_token_count: int, adapter_directory: Path | None = None
    ) -> ModelProvider:
        if not self.config.ray_address:
            return resolve_provider(model, directory, self.config, estimated_token_count, adapter_directory)
        from harness.engine.ray.engine import RayModelProvider
        from harness.engine.ray.worker import ModelLoadRequest

        directory, adapter_directory = (path and path.absolute() for path in (directory, adapter_directory))
        request = ModelLoadRequest(model, directory, self.config, estimated_token_count, adapter_directory)
        return RayModelProvider(self.config.ray_address, request)

    def check_runnable(self, provider: ModelProvider, model: Model) -> None:
        """Raise if `model` cannot run on this machine. Unless it is the loaded model, that one is freed first."""
        if not (self._loaded and self._loaded.model.id == model.id and self._loaded.model.dtype == model.dtype):
            self._unload_model()
            provider.check_runnable()

    def get_template(self, provider: ModelProvider, fingerprint: ModelFingerprint) -> PromptTemplate:
        """Return the template of the model with `fingerprint`, without loading or freeing any weights."""
        if self._loaded and self._loaded.fingerprint == fingerprint:
            return self._loaded.engine.template
        return provider.load_template()

    def get_engine(self, provider: ModelProvider, model: Model, fingerprint: ModelFingerprint) -> Engine:
        """Return the engine of `model`, loading it only if its files have `fingerprint`."""
        if self._loaded and self._loaded.fingerprint == fingerprint and _is_same_variant(self._loaded.model, model):
            return self._loaded.engine
        self._unload_model()
        provider.check_runnable()
        announce_stage(f"loading {model.id}")
        verify_fingerprint(model.id, provider.get_fingerprint(), fingerprint)
        self._loaded = LoadedModel(model, fingerprint, provider.load_engine())
        return self._loaded.engine

    def _unload_model(self) -> None:
        if self._loaded:
            self._loaded = None
            gc.collect()


def _is_same_variant(first: Model, second: Model) -> bool:
    """Compare the settings that change a loaded model but not its fingerprint."""
    return first.dtype == second.dtype and first.adapter_digest == second.adapter_digest


def verify_fingerprint(model_id: str, actual: ModelFingerprint, expected: ModelFingerprint) -> None:
    if actual != expected:
        part = "weights" if actual.tensors_digest != expected.tensors_digest else "config, tokenizer or chat template"
        raise VerdictsError(
            f"{model_id} has other {part} than in its first recorded run. Restore its files, or register this model "
            "under another name or revision."
        )
