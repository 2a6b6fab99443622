"""Measure the fast engine on CUDA, using random bfloat16 weights in the shapes of roster models.

Each of a roster study's 19 conditions continues the same prompts, which share a prefix. `--shrunk` runs a small model
on any device, which tests this script but gives no meaningful timing.
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from tabulate import tabulate
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.baseline import BaselineEngine
from harness.directions.extraction import create_random_direction
from harness.engine.fast.engine import FastEngine
from harness.engine.fast.self_check import get_unsupported_reason
from harness.engine.protocols import AdditiveIntervention, GenerationRequest
from harness.engine.reference import ReferenceEngine
from harness.models.messages import Completion, TokenIds


class ModelShape(NamedTuple):
    model_type: str
    steered_layer: int
    config: dict[str, int]


SHAPES = {
    "qwen2.5-7b": ModelShape("qwen2", 16, {
        "vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28,
        "num_attention_heads": 28, "num_key_value_heads": 4,
    }),
    "yi-1.5-9b": ModelShape("llama", 30, {
        "vocab_size": 64000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 48,
        "num_attention_heads": 32, "num_key_value_heads": 4,
    }),
    "gemma-2-9b": ModelShape("gemma2", 22, {
        "vocab_size": 256000, "hidden_size": 3584, "intermediate_size": 14336, "num_hidden_layers": 42,
        "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 256,
    }),
}  # fmt: skip
SMALL_MODEL_OVERRIDES = {"vocab_size": 512, "hidden_size": 224, "intermediate_size": 64, "head_dim": 16}
CONDITION_COUNT = 19
PREFIX_LENGTH = 100
MAX_TOKENS = 64
DOSE = 64
SMALL_CARD_BYTES = 23 * 10**9  # what a 24 GB card has free beside the CUDA context
MATRIX_SIZE = 8192

ResultRows = Iterator[tuple[str, str]]


def check_length_limit(
    generated_tokens: Sequence[int], max_tokens: int, stop_strings: Sequence[str]
) -> Completion | None:
    """Replace `ChatTemplate.check_stop_condition`, so that every request generates exactly `max_tokens` tokens."""
    return Completion(tuple(generated_tokens), "", "length") if len(generated_tokens) >= max_tokens else None


CHAT_TEMPLATE: Any = SimpleNamespace(check_stop_condition=check_length_limit, eos_token_ids={0})


def create_model(shape: ModelShape, use_small_model: bool) -> Any:
    config = AutoConfig.for_model(shape.model_type, **shape.config | (SMALL_MODEL_OVERRIDES if use_small_model else {}))
    attention = "eager" if shape.model_type == "gemma2" else None  # fused attention does not implement softcapping
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        dtype = torch.bfloat16 if torch.cuda.is_available() else torch.float32
        return AutoModelForCausalLM.from_config(config, dtype=dtype, attn_implementation=attention).eval()


def create_requests(config: Any, layer: int, item_count: int, max_tokens: int) -> list[GenerationRequest]:
    """Return a request for each item in each condition, item by item. The first condition is unsteered."""
    rng = np.random.RandomState(0)
    suffix_lengths = rng.randint(10, 40, item_count)
    prefix = tuple(rng.randint(1, config.vocab_size, PREFIX_LENGTH).tolist())
    prompts = [prefix + tuple(rng.randint(1, config.vocab_size, length).tolist()) for length in suffix_lengths]
    interventions = [
        AdditiveIntervention(layer, DOSE * create_random_direction(0, index, config.hidden_size))
        for index in range(1, CONDITION_COUNT)
    ]
    return [
        GenerationRequest(prompt, intervention, max_tokens=max_tokens)
        for prompt in prompts
        for intervention in (None, *interventions)
    ]


def time_generation(engine: Any, requests: Sequence[GenerationRequest]) -> tuple[float, list[TokenIds]]:
    start_time = time.perf_counter()
    replies = [completion.tokens for _, completion in sorted(engine.generate(requests))]
    return time.perf_counter() - start_time, replies


def count_differences(replies: Sequence[TokenIds], other_replies: Sequence[TokenIds], length: int) -> str:
    differences = [reply[:length] != other[:length] for reply, other in zip(replies, other_replies, strict=True)]
    return f"{sum(differences)} of {len(differences)}"


def measure_matrix_rate() -> float:
    """Return the device's bfloat16 operations per second in a large matrix product."""
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device="cuda", dtype=torch.bfloat16)
    seconds = []
    for _ in range(50):
        start_time = time.perf_counter()
        torch.mm(matrix, matrix)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start_time)
    return 2 * MATRIX_SIZE**3 / float(np.median(seconds))


def count_required_operations(
    model: Any, layer: int, requests: Sequence[GenerationRequest], replies: Sequence[TokenIds]
) -> int:
    """Return the operations in linear layers if each distinct token passes once through each block."""

    def count_distinct_tokens(get_key: Callable[[GenerationRequest], object]) -> int:
        nodes: dict[tuple[object, int], int] = {}
        for request, reply in zip(requests, replies, strict=True):
            node = (get_key(request),)
            for token in request.tokens + reply[:-1]:
                node = nodes.setdefault((node, token), len(nodes))
        return len(nodes)

    blocks = model.model.layers
    block_weight_count = sum(weight.numel() for weight in blocks[0].parameters() if weight.ndim == 2)
    block_pass_count = layer * count_distinct_tokens(lambda request: None)
    block_pass_count += (len(blocks) - layer) * count_distinct_tokens(lambda request: request.intervention)
    return 2 * (block_pass_count * block_weight_count + sum(map(len, replies)) * model.lm_head.weight.numel())


def benchmark_shape(shape: ModelShape, item_count: int, use_small_model: bool) -> ResultRows:
    model = create_model(shape, use_small_model)
    requests = create_requests(model.config, shape.steered_layer, item_count, 4 if use_small_model else MAX_TOKENS)
    engine = FastEngine(model, CHAT_TEMPLATE)
    start_time = time.perf_counter()
    if reason := get_unsupported_reason(engine, ReferenceEngine(model, CHAT_TEMPLATE)):
        raise SystemExit(f"The fast engine would not be used: {reason}.")
    yield "self-check", f"{time.perf_counter() - start_time:.1f} s"
    seconds, replies = time_generation(engine, requests)
    yield f"engine, {len(requests)} rollouts", f"{seconds:.1f} s"

    baseline = BaselineEngine(model, CHAT_TEMPLATE, item_count)
    baseline.generate(requests[:1])  # warm-up
    runs = [time_generation(baseline, requests[index::CONDITION_COUNT]) for index in range(CONDITION_COUNT)]
    baseline_seconds = sum(condition_seconds for condition_seconds, _ in runs)
    baseline_replies = [reply for item in zip(*(condition for _, condition in runs), strict=True) for reply in item]
    yield "baseline, and its ratio to the engine", f"{baseline_seconds:.1f} s, {baseline_seconds / seconds:.1f}x"
    yield "first tokens that differ from the baseline's", count_differences(replies, baseline_replies, 1)

    subset = requests[: 5 * CONDITION_COUNT]
    _, subset_replies = time_generation(engine, subset)
    yield (
        "replies that differ in a smaller batch",
        count_differences(replies[: len(subset)], subset_replies, MAX_TOKENS),
    )
    if model.device.type != "cuda":
        return

    rate = count_required_operations(model, shape.steered_layer, requests, replies) / seconds
    yield (
        "required operations, and share of the matrix rate",
        f"{rate / 1e12:.0f} TFLOP/s, {rate / measure_matrix_rate():.0%}",
    )

    gc.collect()
    torch.cuda.empty_cache()
    excess_bytes = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - SMALL_CARD_BYTES
    reserved_memory = torch.empty(max(0, excess_bytes), dtype=torch.uint8, device="cuda")
    limited_seconds, _ = time_generation(engine, requests)
    del reserved_memory
    yield "engine, with the memory of a 24 GB card", f"{limited_seconds:.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"any of {list(SHAPES)}; the default is all")
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--shrunk", action="store_true")
    args = parser.parse_args()
    if not (args.shrunk or torch.cuda.is_available()):
        raise SystemExit("This benchmark requires a CUDA device. Pass --shrunk to test the script without one.")
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU", f"torch {torch.__version__}", sep=", ")
    for name in args.shapes or SHAPES:
        rows = list(benchmark_shape(SHAPES[name], args.items, args.shrunk))
        print(tabulate(rows, (name, "measured"), tablefmt="github"), end="\n\n", flush=True)
        gc.collect()
        torch.cuda.empty_cache()
