"""Forward passes over packed tokens, through the model's own `forward`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.activation_hooks import ActivationRecorder, StopForward
from harness.engine.base import BYTES_PER_LOGIT
from harness.engine.fast.attention import TiledAttention
from harness.engine.fast.matmul import LinearForwards
from harness.engine.fast.patching import LayerShape, replace_attention, replace_forwards
from harness.engine.fast.sequence import ScheduledSequence, SequenceState, TokenBatch, concatenate_paths
from harness.engine.fast.slot_storage import SlotStorage
from harness.engine.intervention_hooks import (
    DeviceArrayCache,
    InterventionHooks,
    get_decoder_blocks,
    register_input_hook,
    register_output_hook,
)
from harness.engine.protocols import GenerationRequest, Intervention

MAX_LOGIT_BYTES = 2**30


class Stage(NamedTuple):
    """The trunk or the branch: its `layers`, and the hidden state that leaves them at each slot."""

    layers: range
    outputs: SlotStorage


class ModelRunner:
    """Computes the slots that a `Scheduler` assigns, and stores their keys, values and outputs.

    The trunk, the branch and the output head are three calls of `model`, each of which skips the other blocks. So the
    model's own code computes the embeddings, rotations and logits of each.

    Args:
        layer_shapes: The shape of one token's keys in each block.
        linear_forwards: Replacements for the `forward` of linear modules.
        recorder: If set, passes also store its features, and end at its last layer.

    Attributes:
        trunk_depth: The number of blocks below every registered intervention.
        bytes_per_slot: The memory of one trunk slot and one branch slot together.
    """

    def __init__(
        self,
        model: Any,
        layer_shapes: Sequence[LayerShape],
        linear_forwards: LinearForwards,
        recorder: ActivationRecorder | None = None,
    ) -> None:
        self._model = model
        self._blocks = get_decoder_blocks(model)
        self._linear_forwards = linear_forwards
        self._recorder = recorder
        self._depth = recorder.layers[-1] + 1 if recorder else len(self._blocks)
        self._intervention_ids: dict[Intervention | None, int] = {None: 0}
        self._hooks = InterventionHooks(model, [])
        config = model.config.get_text_config()
        self._max_logit_rows = max(1, MAX_LOGIT_BYTES // (BYTES_PER_LOGIT * config.vocab_size))
        key_count = sum(shape.key_head_count * shape.head_size for shape in layer_shapes[: self._depth])
        self.bytes_per_slot: int = 2 * (key_count + config.hidden_size) * model.dtype.itemsize
        if recorder:
            self.bytes_per_slot += len(recorder.layers) * recorder.feature_count * torch.float32.itemsize

    @property
    def trunk_depth(self) -> int:
        return min(self._hooks.lowest_layer, self._depth)

    def register_intervention(self, intervention: Intervention | None) -> int:
        """Return the id of `intervention`. If `trunk_depth` changes as a result, call `reset_storage`."""
        if intervention not in self._intervention_ids:
            self._intervention_ids[intervention] = len(self._intervention_ids)
            requests = [GenerationRequest((), registered) for registered in self._intervention_ids]
            self._hooks = InterventionHooks(self._model, requests)
        return self._intervention_ids[intervention]

    def reset_storage(self, capacity: int) -> None:
        create_storage = partial(SlotStorage, capacity)
        self._trunk = Stage(range(self.trunk_depth), create_storage())
        self._branch = Stage(range(self.trunk_depth, self._depth), create_storage())
        self._keys_and_values: dict[int, SlotStorage] = defaultdict(create_storage)
        self._features: dict[int, SlotStorage] = defaultdict(create_storage)

    @torch.inference_mode()
    def compute_tokens(self, scheduled: Sequence[ScheduledSequence]) -> None:
        """Compute the new slots of `scheduled`, in the trunk and then in the branch."""
        trunk_rows = [(state.trunk_path, state.tokens, count) for state, count, _ in scheduled if count]
        if trunk_rows and self._trunk.layers:
            self._run_stage(self._trunk, TokenBatch(*zip(*trunk_rows, strict=True)))

        branch_rows = [(state.branch_path, state.branch_labels, count) for state, _, count in scheduled if count]
        if branch_rows and self._branch.layers:
            batch = TokenBatch(*zip(*branch_rows, strict=True))
            inputs = None
            if self._trunk.layers:
                trunk_slots = concatenate_paths([state.trunk_path for state, _, count in scheduled if count])
                inputs = self._trunk.outputs.read_rows(DeviceArrayCache(trunk_slots[batch.token_indices]))
            with self._hooks.apply_interventions(batch.intervention_ids[None]):
                self._run_stage(self._branch, batch, inputs)

    @torch.inference_mode()
    def compute_logits(self, sites: Sequence[tuple[SequenceState, int]]) -> Iterator[Tensor]:
        """Yield the logits at `sites`, which are (sequence, position) pairs, in chunks of shape [sites, vocab_size]."""
        if self._branch.layers:
            outputs, slots = self._branch.outputs, [state.branch_path[position] for state, position in sites]
        else:
            outputs, slots = self._trunk.outputs, [state.trunk_path[position] for state, position in sites]
        for chunk in np.array_split(slots, -(-len(slots) // self._max_logit_rows)):
            zeros = np.zeros_like(chunk)
            yield self._call_model(zeros, zeros, len(self._blocks), outputs.read_rows(DeviceArrayCache(chunk)))

    def read_features(self, sequence: SequenceState) -> NDArray[np.float32]:
        """Return the recorder's features for `sequence`, with shape [tokens, layers, features]."""
        features = []
        for layer, storage in sorted(self._features.items()):
            path = sequence.trunk_path if layer in self._trunk.layers else sequence.branch_path
            features.append(storage.read_rows(DeviceArrayCache(np.array(path))).cpu().numpy())
        return np.stack(features, axis=1)

    def _run_stage(self, stage: Stage, batch: TokenBatch, inputs: Tensor | None = None) -> None:
        slots = DeviceArrayCache(batch.slots)

        def store_outputs(hidden_states: Tensor) -> Tensor:
            stage.outputs.write_rows(slots, hidden_states[0])
            raise StopForward

        def store_features(recorder: ActivationRecorder, layer: int, hidden_states: Tensor) -> Tensor:
            self._features[layer].write_rows(slots, recorder.compute_features(hidden_states[0]))
            if layer == recorder.layers[-1]:
                raise StopForward
            return hidden_states

        attention = TiledAttention(batch, self._keys_and_values, self._model.device)
        with ExitStack() as stack, suppress(StopForward):
            stack.enter_context(register_output_hook(self._blocks[stage.layers[-1]], store_outputs))
            if self._recorder:
                for layer in set(self._recorder.layers).intersection(stage.layers):
                    hook = partial(store_features, self._recorder, layer)
                    stack.enter_context(register_input_hook(self._blocks[layer], hook))
            self._call_model(batch.token_ids, batch.positions, stage.layers.start, inputs, attend=attention.attend)

    def _call_model(
        self, token_ids: np.ndarray, positions: np.ndarray, first_layer: int, inputs: Tensor | None, **kwargs: Any
    ) -> Tensor:
        """Return the logits of a call in which the blocks below `first_layer` only return `inputs` [tokens, hidden]."""
        block_output = None if inputs is None else inputs[None]
        skipped_forwards = dict.fromkeys(self._blocks[:first_layer], lambda *args, **kwargs: block_output)
        input_ids, position_ids = DeviceArrayCache(np.stack([token_ids, positions])).to_device(self._model.device)
        with replace_attention(self._model), replace_forwards(self._linear_forwards | skipped_forwards):
            output = self._model(input_ids=input_ids[None], position_ids=position_ids[None], use_cache=False, **kwargs)
        logits: Tensor = output.logits[0]
        return logits
