"""Temporary changes to a model. The reference engine shares the model, so each change lasts for one call."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import Tensor, nn
from transformers import AttentionInterface

ATTENTION_NAME = "verdicts"


class LayerShape(NamedTuple):
    key_head_count: int
    head_size: int


class AttentionOptions(NamedTuple):
    scale: float
    sliding_window: int | None
    softcap: float | None


# Takes a layer index and packed queries, keys and values [tokens, heads, head_size]. The result has the queries' shape.
AttendFunction = Callable[[int, Tensor, Tensor, Tensor, AttentionOptions], Tensor]


@contextmanager
def replace_forwards(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Replace the `forward` of each module in `forwards`. Its hooks still run."""
    previous_forwards = {module: vars(module).get("forward") for module in forwards}  # accelerate sets this attribute
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, previous_forward in previous_forwards.items():
            if previous_forward:
                vars(module)["forward"] = previous_forward
            else:
                del vars(module)["forward"]


@contextmanager
def replace_attention(model: Any, name: str = ATTENTION_NAME) -> Iterator[None]:
    """Select the attention implementation `name`. The default calls the model's keyword argument `attend`."""
    config = model.config.get_text_config()
    previous_name, config._attn_implementation = config._attn_implementation, name
    try:
        yield
    finally:
        config._attn_implementation = previous_name


def _dispatch_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    attend: AttendFunction,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    return attend(module.layer_idx, query, key, value, AttentionOptions(scaling, sliding_window, softcap))[None], None


# No mask function has this name, so transformers builds no mask.
AttentionInterface.register(ATTENTION_NAME, _dispatch_attention)
