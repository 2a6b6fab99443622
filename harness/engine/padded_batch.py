"""The reference engine's forward passes: left padding, hooks, and the key-value cache of transformers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.activation_hooks import ActivationRecorder
from harness.engine.intervention_hooks import InterventionHooks
from harness.engine.protocols import GenerationRequest


def get_rope_switch_length(model: Any) -> int | None:
    """Return the length above which a LongRoPE `model` switches the rotary frequencies of a whole batch, or None."""
    parameters = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    return parameters["original_max_position_embeddings"] if parameters.get("rope_type") == "longrope" else None


class PaddedBatch:
    """Requests that are decoded together, in one left-padded row each."""

    def __init__(self, model: Any, requests: Sequence[GenerationRequest]) -> None:
        self.model = model
        self.hooks = InterventionHooks(model, requests)
        self.request_indices = np.arange(len(requests))
        self.cache: Any = None
        self.rope_switch_length = get_rope_switch_length(model)
        max_length = max(len(request.tokens) for request in requests)
        self.tokens = np.zeros((len(requests), max_length), dtype=np.int64)
        self.attention_mask = np.zeros((len(requests), max_length), dtype=bool)
        for row, request in enumerate(requests):
            padding_length = max_length - len(request.tokens)
            self.tokens[row, padding_length:] = request.tokens
            self.attention_mask[row, padding_length:] = True

    def prefill(self) -> Tensor:
        """Run the prompts, and return the next-token logits [rows, vocab_size]."""
        return self._compute_logits(self.tokens)

    def capture_activations(self, recorder: ActivationRecorder) -> list[NDArray[np.float32]]:
        """Run the prompts instead of `prefill`, and return what `recorder` gets per row: [tokens, layers, features]."""
        with self._prepare_forward(self.tokens) as inputs, recorder.record_activations() as activations_by_layer:
            self.model(**inputs, use_cache=False)
        activations = np.stack([activations_by_layer[layer] for layer in recorder.layers], axis=2)
        return [row[row_mask] for row, row_mask in zip(activations, self.attention_mask, strict=True)]

    @torch.inference_mode()
    def decode_step(self, active_rows: Sequence[int], tokens: Sequence[int]) -> Tensor:
        """Append one of `tokens` to each of `active_rows`, drop the other rows, and return the next-token logits.

        Args:
            active_rows: Row indices into the logits that the previous call returned.
        """
        if len(active_rows) < len(self.request_indices):
            self.cache.reorder_cache(torch.tensor(active_rows))
        self.request_indices = self.request_indices[list(active_rows)]
        self.attention_mask = np.pad(self.attention_mask[list(active_rows)], ((0, 0), (0, 1)), constant_values=True)
        self.tokens = np.column_stack([self.tokens[list(active_rows)], tokens])
        if self.tokens.shape[1] - 1 == self.rope_switch_length:  # the cached keys have the short frequencies
            self.cache = None
            return self.prefill()
        return self._compute_logits(self.tokens[:, -1:])

    def _compute_logits(self, tokens: np.ndarray) -> Tensor:
        with self._prepare_forward(tokens) as inputs:
            output = self.model(**inputs, cache=self.cache, use_cache=True, logits_to_keep=1)
        self.cache = output.cache
        logits: Tensor = output.logits[:, -1]
        return logits

    @contextmanager
    def _prepare_forward(self, tokens: np.ndarray) -> Iterator[dict[str, Tensor]]:
        """Install the intervention hooks and yield the model's inputs for `tokens`, the last columns of the batch."""
        positions = (self.attention_mask.cumsum(axis=1) - 1).clip(0)[:, -tokens.shape[1] :]
        inputs = {"input_ids": tokens, "attention_mask": self.attention_mask, "position_ids": positions}
        intervention_ids = self.hooks.get_intervention_ids(self.request_indices, positions)
        with torch.inference_mode(), self.hooks.apply_interventions(intervention_ids):
            yield {name: torch.as_tensor(array, device=self.model.device) for name, array in inputs.items()}
