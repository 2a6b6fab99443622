"""Interventions on the residual stream, implemented as hooks that last for one forward pass."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from harness.engine.protocols import (
    AblationIntervention,
    AdditiveIntervention,
    ClampIntervention,
    GenerationRequest,
    MultiLayerIntervention,
)
from harness.errors import VerdictsError

TensorTransform = Callable[[Tensor], Tensor]

NO_INTERVENTION_ID = 0
# The groups of submodules whose outputs a block adds to the residual stream, in order of precedence. Where a norm
# follows each sublayer, as in Gemma-2 and OLMo-2, it would reintroduce the ablated direction, so the norms are hooked.
# In other architectures `post_attention_layernorm` is the MLP's input norm.
RESIDUAL_WRITER_NAMES = (
    ("post_attention_layernorm", "post_feedforward_layernorm", "post_per_layer_input_norm"),  # Gemma-4
    ("post_self_attn_layernorm", "post_mlp_layernorm"),  # GLM-4
    ("post_attention_layernorm", "post_feedforward_layernorm"),
    ("self_attn", "mlp"),
    ("self_attn", "shared_mlp"),  # Granite-4
    ("attn", "mlp"),
)
ABLATION_PROBE_LENGTH = 16
# The largest projection that counts as rounding error, relative to the projection on a random direction.
ABLATION_TOLERANCES = {torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}

_ablation_errors: WeakKeyDictionary[nn.Module, str] = WeakKeyDictionary()


def get_decoder_blocks(model: Any) -> Sequence[nn.Module]:
    layer_count = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == layer_count:
            return list(module)
    raise VerdictsError(f"{type(model).__name__} has no list of decoder blocks to steer. Use a decoder-only model.")


def register_input_hook(block: nn.Module, transform: TensorTransform) -> RemovableHandle:
    """Apply `transform` to the hidden states entering `block`. As a context manager, the handle removes the hook."""
    return block.register_forward_pre_hook(lambda _, args: (transform(args[0]), *args[1:]))


def register_output_hook(module: nn.Module, transform: TensorTransform) -> RemovableHandle:
    """Apply `transform` to the output of `module`, or to its first element if it is a tuple, as for attention."""

    def transform_output(_: nn.Module, args: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return transform(output[0]), *output[1:]
        return transform(output)

    return module.register_forward_hook(transform_output)


class DeviceArrayCache:
    """A host array that is copied at most once to each device."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self._tensors: dict[torch.device, Tensor] = {}

    def to_device(self, device: torch.device) -> Tensor:
        if device not in self._tensors:
            self._tensors[device] = torch.from_numpy(self.array).to(device, non_blocking=device.type == "cuda")
        return self._tensors[device]


class ClampTables:
    """The fields of the clamps at one layer, in arrays of `shape`: (intervention count, hidden size)."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.axes = DeviceArrayCache(np.zeros(shape, np.float32))
        self.output_axes = DeviceArrayCache(np.zeros(shape, np.float32))
        self.bounds = DeviceArrayCache(np.zeros((shape[0], 2), np.float32))

    def set_row(self, intervention_id: int, clamp: ClampIntervention) -> None:
        self.axes.array[intervention_id] = clamp.axis
        self.output_axes.array[intervention_id] = clamp.output_axis
        self.bounds.array[intervention_id] = clamp.lower, clamp.upper


class InterventionHooks:
    """The distinct interventions of a batch of `requests`, identified by ids from 1.

    Attributes:
        lowest_layer: The first block that any intervention affects, or the layer count if there is no intervention.
    """

    def __init__(self, model: Any, requests: Sequence[GenerationRequest]) -> None:
        self._blocks = get_decoder_blocks(model)
        interventions = dict.fromkeys([None, *(request.intervention for request in requests)])
        ids_by_intervention = {intervention: index for index, intervention in enumerate(interventions)}
        self._ids_by_request = np.array([ids_by_intervention[request.intervention] for request in requests])
        self._range_starts = np.array([request.steered_positions.start for request in requests])
        self._range_stops = np.array([request.steered_positions.stop for request in requests])

        # Each table has one row per intervention id. The row is zero if that intervention does not use the table.
        table_shape = len(interventions), model.config.get_text_config().hidden_size
        additive_tables: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(table_shape, np.float32))
        self._clamp_tables: dict[int, ClampTables] = defaultdict(lambda: ClampTables(table_shape))
        self._ablation_table: DeviceArrayCache | None = None
        for intervention, intervention_id in ids_by_intervention.items():
            for part in intervention.parts if isinstance(intervention, MultiLayerIntervention) else [intervention]:
                if isinstance(part, AdditiveIntervention):
                    additive_tables[part.layer][intervention_id] = part.vector
                elif isinstance(part, ClampIntervention):
                    self._clamp_tables[part.layer].set_row(intervention_id, part)
                elif isinstance(part, AblationIntervention):
                    if model in _ablation_errors:
                        raise VerdictsError(_ablation_errors[model])
                    if self._ablation_table is None:
                        self._ablation_table = DeviceArrayCache(np.zeros(table_shape, np.float32))
                    # A projection multiplies by the vector twice, so the square root yields `strength`.
                    self._ablation_table.array[intervention_id] = part.unit_vector * part.strength**0.5
        self._additive_tables = {layer: DeviceArrayCache(table) for layer, table in additive_tables.items()}
        layers = [*additive_tables, *self._clamp_tables]
        self.lowest_layer = 0 if self._ablation_table else min(layers, default=len(self._blocks))

    def get_intervention_ids(self, request_indices: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the id of the intervention at each of `positions` [rows, tokens], for `request_indices` [rows]."""
        starts, stops = self._range_starts[request_indices, None], self._range_stops[request_indices, None]
        is_steered = (starts <= positions) & (positions < stops)
        return np.where(is_steered, self._ids_by_request[request_indices, None], NO_INTERVENTION_ID)

    @contextmanager
    def apply_interventions(self, intervention_ids: np.ndarray) -> Iterator[None]:
        """Install the hooks. `intervention_ids` has the shape of the hidden states without their last dimension."""
        cached_ids = DeviceArrayCache(intervention_ids)

        def look_up_vectors(table: DeviceArrayCache, device: torch.device) -> Tensor:
            return table.to_device(device)[cached_ids.to_device(device)]

        def add_vectors(table: DeviceArrayCache, hidden_states: Tensor) -> Tensor:
            return hidden_states + look_up_vectors(table, hidden_states.device).to(hidden_states.dtype)

        # A random control leaves the projection uncorrected, so a later layer would correct it again. It therefore
        # reads the states plus this offset, as if its earlier corrections had been added along their own axes.
        offsets: Tensor | None = None

        def clamp(tables: ClampTables, hidden_states: Tensor) -> Tensor:
            nonlocal offsets
            device = hidden_states.device
            axes, output_axes = look_up_vectors(tables.axes, device), look_up_vectors(tables.output_axes, device)
            lower, upper = look_up_vectors(tables.bounds, device).chunk(2, dim=-1)
            offsets = torch.zeros_like(axes) if offsets is None else offsets.to(device)
            projections = ((hidden_states + offsets) * axes).sum(dim=-1, keepdim=True)
            corrections = projections.clamp(lower, upper) - projections
            offsets = offsets + corrections * (axes - output_axes)
            return (hidden_states + corrections * output_axes).to(hidden_states.dtype)

        def ablate(table: DeviceArrayCache, hidden_states: Tensor) -> Tensor:
            return _remove_projections(hidden_states, look_up_vectors(table, hidden_states.device))

        with ExitStack() as stack:
            for layer, table in self._additive_tables.items():
                stack.enter_context(register_input_hook(self._blocks[layer], partial(add_vectors, table)))
            for layer, tables in self._clamp_tables.items():
                stack.enter_context(register_input_hook(self._blocks[layer], partial(clamp, tables)))
            if self._ablation_table:
                stack.enter_context(_hook_residual_writes(self._blocks, partial(ablate, self._ablation_table)))
            yield


def probe_ablation(model: Any) -> None:
    """Test ablation on `model` with one forward pass. If it fails, `InterventionHooks` refuses to ablate `model`."""
    try:
        _verify_ablation(model)
    except VerdictsError as error:
        _ablation_errors[model] = str(error)


@torch.inference_mode()
def _verify_ablation(model: Any) -> None:
    """Raise `VerdictsError` unless ablation removes a direction from the input and output of every block of `model`.

    The direction is random, because a write that the hooks miss has a component along almost every direction.
    """
    blocks, config = get_decoder_blocks(model), model.config.get_text_config()
    generator = torch.Generator().manual_seed(0)
    direction = nn.functional.normalize(torch.randn(config.hidden_size, generator=generator), dim=0)
    tokens = torch.randint(config.vocab_size, (1, ABLATION_PROBE_LENGTH), generator=generator)
    recorded_states = []

    def record_states(hidden_states: Tensor) -> Tensor:
        recorded_states.append(hidden_states.to("cpu", torch.float32, copy=True))
        return hidden_states

    def ablate(hidden_states: Tensor) -> Tensor:
        return _remove_projections(hidden_states, direction.to(hidden_states.device))

    with _hook_residual_writes(blocks, ablate), ExitStack() as stack:
        for block in blocks:
            stack.enter_context(register_input_hook(block, record_states))
        stack.enter_context(register_output_hook(blocks[-1], record_states))
        model(input_ids=tokens.to(model.device), use_cache=False)
    states = torch.stack(recorded_states)
    # The rounding error of a token is proportional to the largest norm that it has had in any block so far.
    scales = states.norm(dim=-1).cummax(dim=0).values / config.hidden_size**0.5
    residuals = ((states @ direction).abs() / scales).nan_to_num().flatten(1).amax(dim=1)
    for layer, residual in enumerate(residuals.tolist()):
        if residual > ABLATION_TOLERANCES[model.dtype]:
            raise VerdictsError(
                f"Ablation does not remove the direction from the residual stream of {type(model).__name__}: after "
                f"{layer} block(s), {residual:.2g} times a typical projection remains. Use another model, or an "
                "instrument that does not ablate."
            )


def _remove_projections(hidden_states: Tensor, vectors: Tensor) -> Tensor:
    projections = (hidden_states * vectors).sum(dim=-1, keepdim=True) * vectors
    return (hidden_states - projections).to(hidden_states.dtype)


@contextmanager
def _hook_residual_writes(blocks: Sequence[nn.Module], transform: TensorTransform) -> Iterator[None]:
    """Apply `transform` to the embeddings, and to everything that `blocks` add to the residual stream."""
    with ExitStack() as stack:
        stack.enter_context(register_input_hook(blocks[0], transform))
        for block in blocks:
            for writer in _get_residual_writers(block):
                stack.enter_context(register_output_hook(writer, transform))
        yield


def _get_residual_writers(block: nn.Module) -> list[nn.Module]:
    """Return the submodules whose outputs `block` adds to the residual stream."""
    for names in RESIDUAL_WRITER_NAMES:
        if all(getattr(block, name, None) is not None for name in names):
            return [getattr(block, name) for name in names]
    raise VerdictsError(
        f"Ablation cannot identify the submodules of {type(block).__name__} that write to the residual stream. "
        "Use another model."
    )
