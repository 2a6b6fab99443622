"""Hooks that record the residual stream without modifying it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.intervention_hooks import DeviceArrayCache, get_decoder_blocks, register_input_hook


class StopForward(Exception):
    """Raised by a hook that has what it needs, so that the remaining blocks are skipped."""


class ActivationRecorder:
    """Records the hidden states entering `layers`.

    Args:
        layers: Block indices, in ascending order.
        axis: A unit vector. If it is set, only each hidden state's projection on it and its norm are recorded.
    """

    def __init__(self, model: Any, layers: Sequence[int], axis: NDArray[np.floating] | None) -> None:
        self.layers = layers
        self._blocks = get_decoder_blocks(model)
        self._axis = None if axis is None else DeviceArrayCache(axis.astype(np.float32))
        self.feature_count: int = 2 if self._axis else model.config.get_text_config().hidden_size

    def compute_features(self, hidden_states: Tensor) -> Tensor:
        features = hidden_states.float()
        if not self._axis:
            return features
        projections = features @ self._axis.to_device(features.device)
        return torch.stack([projections, features.norm(dim=-1)], dim=-1)

    @contextmanager
    def record_activations(self) -> Iterator[dict[int, NDArray[np.float32]]]:
        """Yield a dict that a forward pass fills by layer, and abort that pass after the last of `layers`.

        Enter this after any intervention hooks, so that it records the steered states.
        """
        activations_by_layer: dict[int, NDArray[np.float32]] = {}

        def record_layer(layer: int, hidden_states: Tensor) -> Tensor:
            activations_by_layer[layer] = self.compute_features(hidden_states).cpu().numpy()
            if layer == self.layers[-1]:
                raise StopForward
            return hidden_states

        with ExitStack() as stack, suppress(StopForward):
            for layer in self.layers:
                stack.enter_context(register_input_hook(self._blocks[layer], partial(record_layer, layer)))
            yield activations_by_layer
