"""Continuous batching: which tokens each forward pass computes, within a fixed number of cache slots."""

import heapq
import sys
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from harness.engine.base import OUT_OF_MEMORY_MESSAGE, BaseEngine, is_out_of_memory
from harness.engine.fast.model_runner import ModelRunner
from harness.engine.fast.prefix_cache import PrefixCache
from harness.engine.fast.sequence import ScheduledSequence, SequenceState
from harness.engine.protocols import GenerationRequest
from harness.errors import VerdictsError

# New tokens in one pass: enough for the full matrix rate, and on a CPU few enough for its cache.
MAX_PASS_TOKENS = 2048
MAX_CUDA_PASS_TOKENS = 8192
# The fraction of `max_tokens` that admission reserves. Replies that need more in total cause preemption.
RESERVED_FRACTION = 0.75

Output = TypeVar("Output")
# Takes sequences whose tokens are all computed. For each it returns the result, or appends a token and returns None.
OutputReader = Callable[[ModelRunner, Sequence[SequenceState]], Sequence[Output | None]]


class Scheduler(Generic[Output]):
    """Runs requests on `runner` within the memory budget of `engine`, and gets their results from `read_outputs`.

    Each pass extends the running sequences, and then admits waiting ones while tokens and slots remain. If slots run
    out, the newest sequence is preempted. It waits again, and later recomputes whatever was evicted in between.

    Args:
        max_slot_count: The number of slots that all requests can need together, if it is known.
    """

    def __init__(
        self,
        engine: BaseEngine,
        runner: ModelRunner,
        read_outputs: OutputReader[Output],
        max_slot_count: int = sys.maxsize,
    ) -> None:
        self._engine = engine
        self._runner = runner
        self._read_outputs = read_outputs
        self._max_pass_tokens = MAX_CUDA_PASS_TOKENS if engine.model.device.type == "cuda" else MAX_PASS_TOKENS
        self._capacity = min(engine.get_memory_budget() // runner.bytes_per_slot, max_slot_count)
        self._max_sequence_length = 0
        self._waiting: list[tuple[tuple[int, int, int], SequenceState]] = []  # a heap
        self._running: list[SequenceState] = []
        self._reset_cache()

    def add_request(self, episode_id: int, request: GenerationRequest) -> None:
        self._engine.check_context_length(request)
        trunk_depth = self._runner.trunk_depth
        intervention_id = self._runner.register_intervention(request.intervention)
        self._max_sequence_length = max(self._max_sequence_length, len(request.tokens) + request.max_tokens)
        if self._runner.trunk_depth != trunk_depth or self._capacity < self._max_sequence_length:
            self._reset_cache()
        self._enqueue_sequence(SequenceState(episode_id, request, intervention_id))

    def wait_for_results(self) -> list[tuple[int, Output]]:
        results: list[tuple[int, Output]] = []
        while not results and (self._running or self._waiting):
            try:
                results = self._run_pass()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self._max_pass_tokens == 1:
                    raise VerdictsError(OUT_OF_MEMORY_MESSAGE) from None
                self._max_pass_tokens //= 2
                self._capacity = self._capacity * 3 // 4
                self._reset_cache()
        return results

    def _run_pass(self) -> list[tuple[int, Output]]:
        scheduled = self._schedule_pass()
        self._runner.compute_tokens(scheduled)
        ready = [sequence for sequence, _, _ in scheduled if not sequence.unscheduled_count]
        results = []
        for sequence, output in zip(ready, self._read_outputs(self._runner, ready) if ready else (), strict=True):
            if output is not None:
                results.append((sequence.episode_id, output))
                self._release_paths(sequence)
        if results:
            self._running = [sequence for sequence in self._running if sequence.branch_path]
        return results

    def _schedule_pass(self) -> list[ScheduledSequence]:
        """Select the sequences of the next pass, and extend their paths."""
        # The branch's labels refine the trunk's, so the trunk has a slot available whenever the branch has one.
        required_count = sum(sequence.unscheduled_count for sequence in self._running)
        while required_count > self._branch_cache.available_count:
            preempted = self._running.pop()
            required_count -= preempted.unscheduled_count
            self._release_paths(preempted)
            self._enqueue_sequence(preempted)

        scheduled: list[ScheduledSequence] = []
        token_budget = self._max_pass_tokens
        reserved_count = 0.0
        while token_budget and (len(scheduled) < len(self._running) or self._admit_next(reserved_count)):
            sequence = self._running[len(scheduled)]
            scheduled.append(self._extend_paths(sequence, token_budget))
            token_budget -= scheduled[-1].new_branch_count
            reserved_count += _estimate_future_slots(sequence)
        return scheduled

    def _admit_next(self, reserved_count: float) -> bool:
        """Start the first waiting sequence if it fits beside `reserved_count` slots, and return whether it did."""
        if not self._waiting or len(self._running) >= self._engine.max_batch_size:
            return False
        _, sequence = self._waiting[0]
        self._branch_cache.extend_path(sequence.branch_path, sequence.branch_labels, max_new_count=0)
        if self._running and reserved_count + _estimate_future_slots(sequence) > self._branch_cache.available_count:
            self._release_paths(sequence)
            return False
        heapq.heappop(self._waiting)
        self._running.append(sequence)
        return True

    def _extend_paths(self, sequence: SequenceState, max_new_count: int) -> ScheduledSequence:
        labels = sequence.branch_labels[len(sequence.branch_path) :]
        branch_count = self._branch_cache.extend_path(sequence.branch_path, labels, max_new_count)
        tokens = sequence.tokens[len(sequence.trunk_path) : len(sequence.branch_path)]
        trunk_count = self._trunk_cache.extend_path(sequence.trunk_path, tokens, len(tokens))
        return ScheduledSequence(sequence, trunk_count, branch_count)

    def _enqueue_sequence(self, sequence: SequenceState) -> None:
        # Older episodes go first. Among those of similar age, equal interventions run together, so that a small cache
        # need not hold the prefix of every condition at once.
        age_group = sequence.episode_id // self._engine.max_batch_size
        heapq.heappush(self._waiting, ((age_group, sequence.intervention_id, sequence.episode_id), sequence))

    def _release_paths(self, sequence: SequenceState) -> None:
        self._trunk_cache.release_path(sequence.trunk_path)
        self._branch_cache.release_path(sequence.branch_path)

    def _reset_cache(self) -> None:
        """Preempt all sequences, and start with an empty cache that holds at least the longest sequence."""
        for sequence in self._running:
            self._release_paths(sequence)
            self._enqueue_sequence(sequence)
        self._running = []
        self._capacity = max(self._capacity, self._max_sequence_length)
        self._trunk_cache = PrefixCache(self._capacity)
        self._branch_cache = PrefixCache(self._capacity)
        self._runner.reset_storage(self._capacity)


def _estimate_future_slots(sequence: SequenceState) -> float:
    request = sequence.request
    remaining_count = len(request.tokens) + request.max_tokens - len(sequence.tokens)
    return sequence.unscheduled_count + RESERVED_FRACTION * remaining_count
