"""Attention kernels that also return the log-sum-exp, which torch's public function does not."""

import numpy as np
import torch
from torch import Tensor

from harness.engine.fast.patching import AttentionOptions
from harness.engine.intervention_hooks import DeviceArrayCache

MASKED_SCORE = -3e4  # finite, so that a query without visible keys gives no NaN, and within the range of float16


def compute_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, options: AttentionOptions
) -> tuple[Tensor, Tensor]:
    """Return the output [batch, heads, queries, head_size] and its log-sum-exp. `mask` is added to the scores."""
    if options.softcap is None and query.device.type == "cpu":
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        output, logsumexp = kernel(query, key, value, attn_mask=mask, scale=options.scale)
        return output, logsumexp
    if options.softcap is None and query.device.type == "cuda":
        return compute_cuda_attention(query, key, value, mask, options.scale)
    scores = (query * options.scale) @ key.mT
    if options.softcap is not None:
        scores = scores.div_(options.softcap).tanh_().mul_(options.softcap)
    scores = scores.float().add_(mask)
    return scores.softmax(dim=-1).to(value.dtype) @ value, scores.logsumexp(dim=-1)


def compute_cuda_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    kernel = torch.ops.aten._scaled_dot_product_efficient_attention
    output, logsumexp, *_ = kernel(query, key, value, mask.expand(*query.shape[:3], -1), True, scale=scale)
    return output, logsumexp[..., : query.shape[2]]  # the kernel pads the last dimension


def create_mask(query_positions: np.ndarray, key_positions: np.ndarray, window: int | None, like: Tensor) -> Tensor:
    """Return an additive mask [batch, 1, queries or 1, keys], with the dtype and device of `like`.

    Args:
        query_positions: An array [batch, queries].
        key_positions: An array [batch, keys] that is negative at padding.
    """
    is_causal = (key_positions.max(axis=1) > query_positions.min(axis=1)).any()
    if not is_causal and not (window and window <= query_positions.max()):
        query_positions = query_positions[:, :1]  # all queries of a row see the same keys
    queries = DeviceArrayCache(query_positions).to_device(like.device)[:, None, :, None]
    keys = DeviceArrayCache(key_positions).to_device(like.device)[:, None, None, :]
    is_masked = (keys < 0) | (keys > queries)
    if window:
        is_masked |= keys <= queries - window
    return like.new_zeros(is_masked.shape).masked_fill_(is_masked, MASKED_SCORE)
