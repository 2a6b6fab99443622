"""Selection of the next token from logits.

A random draw is an exponential race (the Gumbel-max method) on noise that is a hash of the stream's seed and the
token's index. So it needs no generator state, and a rounding error in the logits changes it only at a near-tie, as in
greedy decoding. The race runs first among groups of tokens and then within the winning group, which needs noise for
twice the square root of the vocabulary size.
"""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from harness.engine.protocols import TokenSampling

INVALID_TOKEN = -1
# The constants of SplitMix64, as signed integers.
HASH_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
HASH_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))
MIN_SETTING = 1e-30  # a smaller temperature or top_p could round to 0 in float32
NOISE_BITS = 23  # adding one half to such an integer is exact in float32


class TokenDraw(NamedTuple):
    """How to select the token at `token_index` of a completion. If `sampling` is None, it is the argmax."""

    sampling: TokenSampling | None
    token_index: int


@torch.inference_mode()
def select_tokens(logits: Tensor, draws: Sequence[TokenDraw] = ()) -> Tensor:
    """Return a token for each row of `logits`, or `INVALID_TOKEN` if the row's maximum is NaN or infinite.

    Args:
        draws: One for each row, or none to decode all rows greedily.
    """
    if logits.is_cpu and logits.dtype == torch.float32:
        tokens = torch.from_numpy(logits.numpy().argmax(axis=-1))  # unlike torch's, NumPy's argmax is vectorized
    else:
        tokens = logits.argmax(dim=-1)
    max_logits = logits.gather(-1, tokens[:, None])  # both libraries treat NaN as the maximum
    if sampled := [(row, sampling, index) for row, (sampling, index) in enumerate(draws) if sampling]:
        rows, samplings, token_indices = zip(*sampled, strict=True)
        row_indices = torch.tensor(rows, device=logits.device)
        relative_logits = logits.index_select(0, row_indices).float().sub_(max_logits[row_indices])
        tokens[row_indices] = _sample_tokens(relative_logits, samplings, token_indices)
    return torch.where(max_logits[:, 0].isfinite(), tokens, INVALID_TOKEN)


def _sample_tokens(relative_logits: Tensor, samplings: Sequence[TokenSampling], token_indices: Sequence[int]) -> Tensor:
    """Draw a token for each row of `relative_logits`, whose maximum is 0. The argument is overwritten.

    `top_p` is applied by rejection, which avoids sorting the vocabulary. A rejected token rules out itself and every
    token that is not more probable, so few rounds are needed.
    """
    device = relative_logits.device
    settings = [(sampling.temperature, sampling.top_p) for sampling in samplings]
    temperatures, top_ps = torch.tensor(settings, dtype=torch.float32, device=device).clamp(min=MIN_SETTING).T
    seeds = torch.tensor([sampling.seed for sampling in samplings], device=device)
    keys = _hash_counters(seeds, torch.tensor(token_indices, device=device))
    weights = relative_logits.div_(temperatures[:, None]).exp_()
    tokens = _draw_tokens(weights, keys)
    if all(sampling.top_p == 1 for sampling in samplings):
        return tokens
    nucleus_masses = torch.where(top_ps < 1, top_ps * weights.sum(dim=-1), torch.inf)
    rows = torch.arange(len(tokens), device=device)
    for round_index in count(1):
        weights.masked_fill_(weights <= weights.gather(-1, tokens[rows, None]), 0)
        is_rejected = weights.sum(dim=-1) >= nucleus_masses[rows]
        rows, weights = rows[is_rejected], weights[is_rejected]
        if not len(rows):
            break
        tokens[rows] = _draw_tokens(weights, _hash_counters(keys[rows], torch.tensor(-1 - round_index, device=device)))
    return tokens


def _draw_tokens(weights: Tensor, keys: Tensor) -> Tensor:
    """Return an index into each row of `weights`, with a probability that is proportional to its weight."""
    row_count, vocab_size = weights.shape
    group_size = 2 ** math.ceil(math.log2(vocab_size) / 2)
    if vocab_size % group_size:
        weights = pad(weights, (0, -vocab_size % group_size))
    groups = weights.view(row_count, -1, group_size)
    noise = _compute_exponential_noise(keys, group_size + groups.shape[1])
    group_indices = (groups.sum(dim=-1) / noise[:, group_size:]).argmax(dim=-1)
    group_weights = groups[torch.arange(row_count, device=weights.device), group_indices]
    tokens: Tensor = group_indices * group_size + (group_weights / noise[:, :group_size]).argmax(dim=-1)
    return tokens


def _compute_exponential_noise(keys: Tensor, value_count: int) -> Tensor:
    """Return `value_count` positive values from the unit exponential distribution for each of `keys`."""
    bits = _hash_counters(keys[:, None], torch.arange(value_count, device=keys.device)) & (2**NOISE_BITS - 1)
    return -torch.log((bits.float() + 0.5) / 2**NOISE_BITS)


def _hash_counters(keys: Tensor, counters: Tensor) -> Tensor:
    """Return output number `counters` of the SplitMix64 generators that `keys` seed, which is equal on every device."""
    values = keys + (counters + 1) * HASH_INCREMENT
    for shift, multiplier in HASH_ROUNDS:
        values = (values ^ ((values >> shift) & (2 ** (64 - shift) - 1))) * multiplier  # the mask drops the sign bits
    return values
