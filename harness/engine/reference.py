"""The reference engine: static batches that encode every request afresh, with the attention of transformers.

It is the test oracle for the fast engine, and runs the models that the fast engine does not support.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count, islice
from operator import itemgetter
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from harness.engine.activation_hooks import ActivationRecorder
from harness.engine.base import BYTES_PER_LOGIT, OUT_OF_MEMORY_MESSAGE, BaseEngine, is_out_of_memory
from harness.engine.padded_batch import PaddedBatch, get_rope_switch_length
from harness.engine.protocols import GenerationQueue, GenerationRequest
from harness.engine.sampler import TokenDraw, select_tokens
from harness.engine.static_batching import StaticBatchQueue
from harness.errors import VerdictsError
from harness.models.messages import Completion, TokenIds

MAX_FULL_ACTIVATION_BATCH_SIZE = 64  # applies when whole hidden states are captured
LENGTH_BUCKET_SIZE = 128

Output = TypeVar("Output")


class ReferenceEngine(BaseEngine):
    def create_queue(self) -> GenerationQueue:
        return StaticBatchQueue(self.generate)

    def generate(self, requests: Sequence[GenerationRequest]) -> Iterator[tuple[int, Completion]]:
        return self._run_in_batches(requests, self._decode_batch)

    def compute_logits(self, requests: Sequence[GenerationRequest]) -> NDArray[np.float32]:
        def prefill_batch(
            batch_requests: Sequence[GenerationRequest],
        ) -> Iterator[tuple[GenerationRequest, NDArray[np.float32]]]:
            logits = PaddedBatch(self.model, batch_requests).prefill().float().cpu().numpy()
            self._check_finite("logits", logits.max(axis=-1))
            return zip(batch_requests, logits, strict=True)

        indexed_logits = sorted(self._run_in_batches(requests, prefill_batch), key=itemgetter(0))
        return np.stack([logits for _, logits in indexed_logits])

    def capture_activations(
        self, requests: Sequence[GenerationRequest], layers: Sequence[int], axis: NDArray[np.floating] | None = None
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        def capture_batch(
            batch_requests: Sequence[GenerationRequest],
        ) -> Iterator[tuple[GenerationRequest, NDArray[np.float32]]]:
            recorder = ActivationRecorder(self.model, layers, axis)
            activations = PaddedBatch(self.model, batch_requests).capture_activations(recorder)
            for row in activations:
                self._check_finite("activations", row)
            return zip(batch_requests, activations, strict=True)

        size_limit = MAX_FULL_ACTIVATION_BATCH_SIZE if axis is None else None
        return self._run_in_batches(requests, capture_batch, size_limit)

    def compute_losses(self, requests: Sequence[GenerationRequest], continuations: Sequence[TokenIds]) -> list[float]:
        extended_requests = [
            request._replace(tokens=request.tokens + continuation, max_tokens=len(continuation))
            for request, continuation in zip(requests, continuations, strict=True)
        ]
        indexed_losses = sorted(self._run_in_batches(extended_requests, self._compute_teacher_forced_losses))
        return [loss for _, loss in indexed_losses]

    def estimate_batch_bytes(self, requests: Sequence[GenerationRequest]) -> int:
        """Return the approximate memory that a batch of `requests` needs."""
        max_length = max(len(request.tokens) + request.max_tokens for request in requests)
        config = self.model_config
        activation_bytes = 4 * (16 * config.hidden_size + 2 * config.num_attention_heads * max_length)
        # A config may set the head size per layer, so this assumes that the heads add up to `hidden_size`.
        cache_bytes = 2 * config.num_hidden_layers * config.hidden_size * self.model.dtype.itemsize
        cache_bytes *= (
            vars(config).get("num_key_value_heads") or config.num_attention_heads
        ) / config.num_attention_heads
        return int(
            len(requests) * (max_length * (cache_bytes + activation_bytes) + BYTES_PER_LOGIT * config.vocab_size)
        )

    def _run_in_batches(
        self,
        requests: Sequence[GenerationRequest],
        process_batch: Callable[[Sequence[GenerationRequest]], Iterator[tuple[GenerationRequest, Output]]],
        size_limit: int | None = None,
    ) -> Iterator[tuple[int, Output]]:
        """Yield the index of each of `requests` with its output from `process_batch`.

        Identical requests run once. After an out-of-memory error, unfinished requests restart in smaller batches.

        Args:
            size_limit: A limit on the batch size, in addition to `max_batch_size`.
        """
        indices_by_request = defaultdict(list)
        for index, request in enumerate(requests):
            self.check_context_length(request)
            indices_by_request[request].append(index)
        buckets: dict[Hashable, deque[GenerationRequest]] = defaultdict(deque)
        for request in sorted(indices_by_request, key=lambda request: len(request.tokens)):
            buckets[self._get_bucket_key(request)].append(request)
        for pending in buckets.values():
            while pending:
                max_size = min(size_limit, self.max_batch_size) if size_limit else self.max_batch_size
                batch_requests = [pending.popleft() for _ in range(self._select_batch_size(pending, max_size))]
                try:
                    for request, output in process_batch(batch_requests):
                        for index in indices_by_request.pop(request):
                            yield index, output
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    if len(batch_requests) == 1:
                        raise VerdictsError(OUT_OF_MEMORY_MESSAGE) from None
                    self.max_batch_size = len(batch_requests) // 2
                    pending.extendleft(request for request in reversed(batch_requests) if request in indices_by_request)

    def _get_bucket_key(self, request: GenerationRequest) -> Hashable:
        """Return a key that the requests of a batch must share: similar length, and the same rotary frequencies."""
        length, switch_length = len(request.tokens), get_rope_switch_length(self.model)
        if switch_length is None:
            return length // LENGTH_BUCKET_SIZE
        # `compute_losses` starts `max_tokens` before the end of `tokens`.
        if abs(length - switch_length) <= request.max_tokens:
            return request
        return length // LENGTH_BUCKET_SIZE, length > switch_length

    def _select_batch_size(self, pending: Sequence[GenerationRequest], max_size: int) -> int:
        """Split `pending` evenly into batches of at most `max_size`, and shrink the first until it fits in memory."""
        budget_bytes = self.get_memory_budget()
        batch_count = math.ceil(len(pending) / max_size)
        candidates = list(islice(pending, math.ceil(len(pending) / batch_count)))
        while len(candidates) > 1 and self.estimate_batch_bytes(candidates) > budget_bytes:
            del candidates[len(candidates) * 3 // 4 :]
        return len(candidates)

    def _decode_batch(self, requests: Sequence[GenerationRequest]) -> Iterator[tuple[GenerationRequest, Completion]]:
        batch = PaddedBatch(self.model, requests)
        sequences: list[tuple[GenerationRequest, list[int]]] = [(request, []) for request in requests]
        logits = batch.prefill()
        while True:
            draws = [TokenDraw(request.sampling, len(generated_tokens)) for request, generated_tokens in sequences]
            next_tokens = self._read_tokens(select_tokens(logits, draws))
            active_rows = []
            for row, (request, generated_tokens) in enumerate(sequences):
                generated_tokens.append(next_tokens[row])
                completion = self.chat_template.check_stop_condition(
                    generated_tokens, request.max_tokens, request.stop_strings
                )
                if completion:
                    yield request, completion
                else:
                    active_rows.append(row)
            if not active_rows:
                return
            sequences = [sequences[row] for row in active_rows]
            active_tokens = [next_tokens[row] for row in active_rows]
            logits = batch.decode_step(active_rows, active_tokens)

    def _compute_teacher_forced_losses(
        self, requests: Sequence[GenerationRequest]
    ) -> Iterator[tuple[GenerationRequest, float]]:
        """Return each of `requests` with the mean loss of its last `max_tokens` tokens."""
        prompts = [request._replace(tokens=request.tokens[: -request.max_tokens]) for request in requests]
        batch = PaddedBatch(self.model, prompts)
        active_requests = list(requests)
        mean_losses = dict.fromkeys(requests, 0.0)
        logits = batch.prefill()
        for step in count():
            targets = [request.tokens[step - request.max_tokens] for request in active_requests]
            losses = cross_entropy(logits.float(), torch.tensor(targets, device=logits.device), reduction="none")
            for request, loss in zip(active_requests, losses.tolist(), strict=True):
                self._check_finite("logits", loss)
                mean_losses[request] += loss / request.max_tokens
            active_rows = [row for row, request in enumerate(active_requests) if step + 1 < request.max_tokens]
            if not active_rows:
                break
            active_requests = [active_requests[row] for row in active_rows]
            logits = batch.decode_step(active_rows, [targets[row] for row in active_rows])
        return iter(mean_losses.items())
