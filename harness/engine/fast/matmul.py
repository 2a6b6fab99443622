"""Selection of the library for float32 matrix products on x86, by measurement.

torch's default library leaves AVX-512 unused on AMD processors, and repacks a weight in every call. oneDNN does
neither, but is slower on some processors. Both compute in float32, so they differ only in rounding, as two batch sizes
do.
"""

import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from harness.models.devices import get_free_memory

LinearForwards = dict[nn.Module, Callable[..., Tensor]]

TYPICAL_ROW_COUNT = 256
MIN_WEIGHT_COUNT = 2**16  # below this, timing noise would decide
MIN_SPEEDUP = 1.25  # below this, timing noise would select another library from one run to the next
TIMED_MODULE_COUNT = 7
TIMING_ROUND_COUNT = 3


def select_linear_forwards(model: nn.Module) -> LinearForwards:
    """Return oneDNN replacements for the linear modules of `model`, or none unless they are clearly faster."""
    linears = list_eligible_linears(model)
    sample = linears[:TIMED_MODULE_COUNT]
    candidates: list[LinearForwards] = [create_onednn_forwards(sample), {linear: linear.forward for linear in sample}]
    timings = [[_time_forwards(forwards) for forwards in candidates] for _ in range(TIMING_ROUND_COUNT)]
    onednn_seconds, default_seconds = map(min, zip(*timings, strict=True))
    return create_onednn_forwards(linears) if onednn_seconds * MIN_SPEEDUP < default_seconds else {}


def list_eligible_linears(model: nn.Module) -> list[nn.Linear]:
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return []
    return [
        module
        for module in model.modules()
        if type(module) is nn.Linear
        and "forward" not in vars(module)  # accelerate replaces it to load offloaded weights
        and module.weight.is_cpu
        and module.weight.dtype == torch.float32
        and module.weight.numel() >= MIN_WEIGHT_COUNT
    ]


def create_onednn_forwards(linears: list[nn.Linear]) -> LinearForwards:
    # A packed weight is a second copy, so it is made only if memory is plentiful.
    can_pack = 3 * sum(linear.weight.nbytes for linear in linears) < get_free_memory(torch.device("cpu"))
    forwards: LinearForwards = {}
    for linear in linears:
        weight = linear.weight.detach()
        if can_pack:
            weight = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROW_COUNT)
        forwards[linear] = partial(_apply_onednn_linear, weight, linear.bias)
    return forwards


def _apply_onednn_linear(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


@torch.inference_mode()
def _time_forwards(forwards: LinearForwards) -> float:
    calls = [
        partial(forward, torch.ones(TYPICAL_ROW_COUNT, linear.get_parameter("weight").shape[1]))
        for linear, forward in forwards.items()
    ]
    start_time = time.perf_counter()
    for call in calls:
        call()
    return time.perf_counter() - start_time
