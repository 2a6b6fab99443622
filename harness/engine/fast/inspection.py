"""Observation of what a model's blocks ask of attention, in one forward pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from harness.engine.fast.patching import LayerShape, replace_attention
from harness.engine.intervention_hooks import get_decoder_blocks

INSPECTION_NAME = "verdicts_inspection"
# Masks are evaluated at this position too, because windows and chunks do not affect a short prompt.
DISTANT_POSITION = 2**17 + 1


class UnsupportedModelError(Exception):
    """The fast engine cannot run a model. The message is a clause that gives the reason."""


@torch.inference_mode()
def inspect_attention(model: Any) -> list[LayerShape]:
    """Return the shape of the keys in each block of `model`.

    Raises:
        UnsupportedModelError: A block combines tokens by anything other than one causal softmax attention, with an
            optional sliding window and softcap.
    """
    calls: list[tuple[int, LayerShape]] = []
    input_ids = torch.zeros(1, 2, dtype=torch.long, device=model.device)
    with replace_attention(model, INSPECTION_NAME):
        output = model(input_ids=input_ids, use_cache=False, on_call=calls.append)
    if [layer for layer, _ in calls] != list(range(len(get_decoder_blocks(model)))):
        raise UnsupportedModelError("not every block calls the attention interface of transformers exactly once")
    if output.logits[0, 1].isnan().any():
        raise UnsupportedModelError("its blocks pass information between tokens outside attention")
    return [shape for _, shape in calls]


def _evaluate_mask(mask_function: Callable[..., Tensor], device: torch.device, **_: Any) -> Tensor:
    """Return which keys the query at `DISTANT_POSITION` sees, as a mask [1, 1, 1, keys] that includes one later key."""
    zero = torch.tensor(0, device=device)
    keys = torch.arange(DISTANT_POSITION + 2, device=device)
    return mask_function(zero, zero, zero + DISTANT_POSITION, keys).view(1, 1, 1, -1)


def _record_call(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    if "on_call" not in kwargs:
        raise UnsupportedModelError("its blocks do not pass keyword arguments to attention")
    window = kwargs.get("sliding_window") or DISTANT_POSITION + 1
    distances = DISTANT_POSITION - torch.arange(DISTANT_POSITION + 2)
    expected_mask = (distances >= 0) & (distances < window)
    if attention_mask is None or not torch.equal(attention_mask.flatten().cpu(), expected_mask):
        raise UnsupportedModelError("its attention mask is neither causal nor a sliding window")
    if names := [name for name, argument in kwargs.items() if torch.is_tensor(argument) and name != "position_ids"]:
        raise UnsupportedModelError(f"its attention takes the extra tensor {names[0]}")
    if key.shape != value.shape:
        raise UnsupportedModelError("its keys and values differ in shape")
    kwargs["on_call"]((module.layer_idx, LayerShape(key.shape[1], key.shape[3])))
    output = torch.zeros_like(query).transpose(1, 2)
    output[:, 0] = torch.nan  # it reaches the second token only through a convolution or a recurrence
    return output, None


AttentionInterface.register(INSPECTION_NAME, _record_call)
AttentionMaskInterface.register(INSPECTION_NAME, _evaluate_mask)
