"""The base class of both engines: their attributes, memory budget and error checks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.protocols import GenerationRequest
from harness.engine.sampler import INVALID_TOKEN
from harness.errors import VerdictsError
from harness.models.chat_template import ChatTemplate
from harness.models.devices import get_device_name, get_free_memory
from harness.models.messages import Completion, PromptTemplate
from harness.models.runtime import RuntimeConfig

LOGIT_TOLERANCES = {torch.float32: 1e-3, torch.float16: 3e-2, torch.bfloat16: 1e-1}
# Fractions of free memory. The remainder is for activations, a scorer's model and other processes.
MEMORY_FRACTION = 0.4
CUDA_MEMORY_FRACTION = 0.6
DEFAULT_BATCH_SIZE = 512
DEFAULT_CUDA_BATCH_SIZE = 4096
BYTES_PER_LOGIT = 12  # including temporary copies
OUT_OF_MEMORY_MESSAGE = "Out of memory at batch size 1. Free memory on the device, or use a larger device."


class BaseEngine(ABC):
    """The part of an `Engine` for a transformers `model` in this process that does not depend on batching."""

    def __init__(self, model: Any, chat_template: ChatTemplate, config: RuntimeConfig | None = None) -> None:
        config = config or RuntimeConfig()
        self.model = model
        self.model_config = model.config.get_text_config()
        self.chat_template = chat_template
        self.template: PromptTemplate = chat_template
        self.devices = {parameter.device for parameter in model.parameters() if not parameter.is_meta}
        device_names = " and ".join(sorted({get_device_name(device) for device in self.devices}))
        self.runtime_id = f"{device_names}, torch {torch.__version__}, transformers {transformers.__version__}"
        self.logit_tolerance = LOGIT_TOLERANCES[model.dtype]
        is_cuda = model.device.type == "cuda"
        self.max_batch_size = config.max_batch_size or (DEFAULT_CUDA_BATCH_SIZE if is_cuda else DEFAULT_BATCH_SIZE)
        # Each worker has its own GPUs, but all workers share the host's memory.
        self.memory_fraction = CUDA_MEMORY_FRACTION if is_cuda else MEMORY_FRACTION / config.worker_count
        self._warnings: list[str] = []

    @abstractmethod
    def generate(self, requests: Sequence[GenerationRequest]) -> Iterator[tuple[int, Completion]]:
        """Yield the index and completion of each of `requests`, in order of completion."""

    def add_warning(self, message: str) -> None:
        self._warnings.append(message)

    def get_warnings(self) -> list[str]:
        return list(self._warnings)

    def get_memory_budget(self) -> int:
        """Return the number of bytes that keys and values may take, over all devices."""
        min_free_bytes = min((get_free_memory(device) for device in self.devices), default=0)
        return int(self.memory_fraction * min_free_bytes * len(self.devices))

    def check_context_length(self, request: GenerationRequest) -> None:
        context_length = getattr(self.model_config, "max_position_embeddings", None)
        if context_length and len(request.tokens) + request.max_tokens > context_length:
            raise VerdictsError(
                f"A prompt of {len(request.tokens)} tokens and max_tokens={request.max_tokens} exceed the model's "
                f"context length of {context_length}. Shorten the longest items, or lower max_tokens."
            )

    def _read_tokens(self, selected_tokens: Tensor) -> list[int]:
        """Return the output of `select_tokens` as a list, and raise if the logits were not finite."""
        tokens: list[int] = selected_tokens.tolist()
        if INVALID_TOKEN in tokens:
            raise self._create_overflow_error("logits")
        return tokens

    def _check_finite(self, tensor_name: str, values: NDArray[np.float32] | float) -> None:
        if not np.isfinite(values).all():
            raise self._create_overflow_error(tensor_name)

    def _create_overflow_error(self, tensor_name: str) -> VerdictsError:
        return VerdictsError(
            f"The {tensor_name} are not finite in {self.model.dtype}, so no measurement is possible. "
            'Use Model(dtype="bfloat16") or "float32", or a lower dose.'
        )


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    # The CPU and MPS allocators raise a plain RuntimeError.
    return "out of memory" in str(error) or "can't allocate memory" in str(error)
