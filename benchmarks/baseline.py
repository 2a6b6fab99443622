"""Generate a workload's rollouts with plain transformers: a hook, and batched `generate` calls per condition.

The baseline uses inference mode, fused attention, prompts sorted by length, a stop condition per row, and its fastest
batch size and matrix library. The harness builds its prompts, so both sides do the same work.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from benchmarks.peer_run import add_peer_arguments, print_peer_run, run_inputs, time_inputs
from benchmarks.workloads import WORKLOADS
from harness.engine.fast.matmul import (
    LinearForwards,
    create_onednn_forwards,
    list_eligible_linears,
    select_linear_forwards,
)
from harness.engine.fast.patching import replace_forwards
from harness.engine.protocols import AdditiveIntervention, GenerationQueue, GenerationRequest
from harness.engine.static_batching import StaticBatchQueue
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Completion

PADDING = -1


class BaselineEngine:
    """The part of `Engine` that episodes need. All requests of one queue must have the same intervention."""

    max_batch_size = 10**6  # all episodes start together, so each turn is one call of `generate`

    def __init__(self, model: Any, template: ChatTemplate, batch_size: int | None) -> None:
        self.model = model
        self.template = template
        self.batch_size = batch_size or 1
        self._is_size_fixed = batch_size is not None
        self.linear_forwards: LinearForwards = {}
        eos_token_ids = sorted(template.eos_token_ids)
        model.generation_config = GenerationConfig(
            do_sample=False, use_cache=True, eos_token_id=eos_token_ids, pad_token_id=eos_token_ids[0]
        )

    def tune_settings(self, runner: EpisodeRunner, inputs: Sequence[EpisodeInput]) -> str:
        """Select the faster library for one batch of all `inputs`, then halve the batch while that is faster."""

        def time_settings(linear_forwards: LinearForwards, batch_size: int) -> float:
            self.linear_forwards, self.batch_size = linear_forwards, batch_size
            return time_inputs(runner, inputs)

        run_inputs(runner, inputs[:1])  # warm-up
        if self._is_size_fixed:
            self.linear_forwards = select_linear_forwards(self.model)
        else:
            libraries, size = [{}, create_onednn_forwards(list_eligible_linears(self.model))], len(inputs)
            best_seconds, index = min((time_settings(library, size), i) for i, library in enumerate(libraries))
            while size > 1 and (seconds := time_settings(libraries[index], size // 2)) < best_seconds:
                size, best_seconds = size // 2, seconds
            self.linear_forwards, self.batch_size = libraries[index], size
        return f"{self.batch_size} rows on {'oneDNN' if self.linear_forwards else 'the default'}"

    def create_queue(self) -> GenerationQueue:
        return StaticBatchQueue(self.generate)

    def generate(self, requests: Sequence[GenerationRequest]) -> list[tuple[int, Completion]]:
        sorted_indices = sorted(range(len(requests)), key=lambda index: len(requests[index].tokens))
        indexed_completions: list[tuple[int, Completion]] = []
        for start in range(0, len(requests), self.batch_size):
            indices = sorted_indices[start : start + self.batch_size]
            indexed_completions += zip(indices, self._generate_batch([requests[i] for i in indices]), strict=True)
        return indexed_completions

    @torch.inference_mode()
    def _generate_batch(self, requests: Sequence[GenerationRequest]) -> list[Completion]:
        device = self.model.device
        prompt_length = max(len(request.tokens) for request in requests)
        padded_prompts = [(PADDING,) * (prompt_length - len(request.tokens)) + request.tokens for request in requests]
        tokens = torch.tensor(padded_prompts, device=device)
        completions: list[Any] = [None] * len(requests)

        def check_stop_conditions(sequences: torch.Tensor, scores: None) -> torch.Tensor:
            for row, generated_tokens in enumerate(sequences[:, prompt_length:].tolist()):
                if completions[row] is None:
                    completions[row] = self.template.check_stop_condition(
                        generated_tokens, requests[row].max_tokens, requests[row].stop_strings
                    )
            return torch.tensor([completion is not None for completion in completions], device=device)

        intervention = requests[0].intervention or AdditiveIntervention(0, np.zeros(1))
        vector = torch.tensor(intervention.vector, dtype=self.model.dtype, device=device)
        block = self.model.model.layers[intervention.layer]
        with (
            block.register_forward_pre_hook(lambda _, args: (args[0] + vector, *args[1:])),
            replace_forwards(self.linear_forwards),
        ):
            self.model.generate(
                input_ids=tokens.clamp(min=0),
                attention_mask=(tokens != PADDING).long(),
                max_new_tokens=max(request.max_tokens for request in requests),
                stopping_criteria=[check_stop_conditions],
            )
        return completions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_peer_arguments(parser)
    parser.add_argument("--batch-size", type=int, help="use this size, and select the library as the fast engine does")
    args = parser.parse_args()
    spec = WORKLOADS[args.workload].study.model
    loaded_model = AutoModelForCausalLM.from_pretrained(spec.id, revision=spec.revision, dtype=spec.dtype)
    chat_template = ChatTemplate(AutoTokenizer.from_pretrained(spec.id, revision=spec.revision))
    print_peer_run(BaselineEngine(loaded_model, chat_template, args.batch_size), args)
