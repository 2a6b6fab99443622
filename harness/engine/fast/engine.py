"""The fast engine's implementation of `Engine`. Each method runs one `Scheduler`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from harness.engine.activation_hooks import ActivationRecorder
from harness.engine.base import BaseEngine
from harness.engine.fast.inspection import inspect_attention
from harness.engine.fast.matmul import LinearForwards, select_linear_forwards
from harness.engine.fast.model_runner import ModelRunner
from harness.engine.fast.patching import LayerShape
from harness.engine.fast.scheduler import Output, OutputReader, Scheduler
from harness.engine.fast.sequence import SequenceState
from harness.engine.protocols import GenerationQueue, GenerationRequest
from harness.engine.sampler import TokenDraw, select_tokens
from harness.models.messages import Completion, TokenIds


class FastEngine(BaseEngine):
    @cached_property
    def layer_shapes(self) -> list[LayerShape]:
        return inspect_attention(self.model)

    @cached_property
    def linear_forwards(self) -> LinearForwards:
        return select_linear_forwards(self.model)

    def create_queue(self) -> GenerationQueue:
        return Scheduler(self, self._create_runner(), self._read_completions)

    def generate(self, requests: Sequence[GenerationRequest]) -> Iterator[tuple[int, Completion]]:
        return self._run_requests(requests, self._read_completions)

    def compute_logits(self, requests: Sequence[GenerationRequest]) -> NDArray[np.float32]:
        def read_logits(runner: ModelRunner, sequences: Sequence[SequenceState]) -> list[NDArray[np.float32]]:
            chunks = runner.compute_logits([(sequence, -1) for sequence in sequences])
            logits = np.concatenate([chunk.float().cpu().numpy() for chunk in chunks])
            self._check_finite("logits", logits.max(axis=-1))
            return list(logits)

        return np.stack([logits for _, logits in sorted(self._run_requests(requests, read_logits), key=itemgetter(0))])

    def capture_activations(
        self, requests: Sequence[GenerationRequest], layers: Sequence[int], axis: NDArray[np.floating] | None = None
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        def read_activations(runner: ModelRunner, sequences: Sequence[SequenceState]) -> list[NDArray[np.float32]]:
            activations = [runner.read_features(sequence) for sequence in sequences]
            for sequence_activations in activations:
                self._check_finite("activations", sequence_activations)
            return activations

        return self._run_requests(requests, read_activations, ActivationRecorder(self.model, layers, axis))

    def compute_losses(self, requests: Sequence[GenerationRequest], continuations: Sequence[TokenIds]) -> list[float]:
        def read_losses(runner: ModelRunner, sequences: Sequence[SequenceState]) -> list[float]:
            lengths = [len(continuations[sequence.episode_id]) for sequence in sequences]
            sites = [
                (sequence, -offset)
                for sequence, n in zip(sequences, lengths, strict=True)
                for offset in range(n, 0, -1)
            ]
            targets = torch.tensor([token for sequence in sequences for token in continuations[sequence.episode_id]])
            losses = []
            for logits in runner.compute_logits(sites):
                losses.append(cross_entropy(logits.float(), targets[: len(logits)].to(logits.device), reduction="none"))
                targets = targets[len(logits) :]
            token_losses = torch.cat(losses).cpu()
            self._check_finite("logits", token_losses.numpy())
            return [float(part.double().mean()) for part in token_losses.split(lengths)]

        extended_requests = [
            request._replace(tokens=request.tokens + continuation[:-1], max_tokens=1)
            for request, continuation in zip(requests, continuations, strict=True)
        ]
        return [loss for _, loss in sorted(self._run_requests(extended_requests, read_losses))]

    def _create_runner(self, recorder: ActivationRecorder | None = None) -> ModelRunner:
        return ModelRunner(self.model, self.layer_shapes, self.linear_forwards, recorder)

    def _run_requests(
        self,
        requests: Sequence[GenerationRequest],
        read_outputs: OutputReader[Output],
        recorder: ActivationRecorder | None = None,
    ) -> Iterator[tuple[int, Output]]:
        max_slot_count = sum(len(request.tokens) + request.max_tokens for request in requests)
        scheduler = Scheduler(self, self._create_runner(recorder), read_outputs, max_slot_count)
        for index, request in enumerate(requests):
            scheduler.add_request(index, request)
        while results := scheduler.wait_for_results():
            yield from results

    def _read_completions(self, runner: ModelRunner, sequences: Sequence[SequenceState]) -> list[Completion | None]:
        draws = (
            TokenDraw(state.request.sampling, len(state.tokens) - len(state.request.tokens)) for state in sequences
        )
        chunks = runner.compute_logits([(sequence, -1) for sequence in sequences])
        selected_tokens = [select_tokens(logits, list(islice(draws, len(logits)))) for logits in chunks]
        tokens = self._read_tokens(torch.cat(selected_tokens))
        completions = []
        for sequence, token in zip(sequences, tokens, strict=True):
            sequence.append_token(token)
            request = sequence.request
            generated_tokens = sequence.tokens[len(request.tokens) :]
            completions.append(
                self.chat_template.check_stop_condition(generated_tokens, request.max_tokens, request.stop_strings)
            )
        return completions
