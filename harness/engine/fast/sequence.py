"""The state of one request, and the tokens of one forward pass."""

from array import array
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from harness.engine.protocols import GenerationRequest

TOKEN_BITS = 24


class SequenceState:
    """A request in progress.

    Keys and values at a position depend on the tokens up to it, and on the interventions applied to those tokens in
    lower blocks. So the trunk (the blocks below every intervention) is cached by token, and the branch (the other
    blocks) by token and intervention.

    Attributes:
        tokens: The prompt and the generated tokens. These are the labels in the trunk's `PrefixCache`.
        branch_labels: For each token, its id combined with the id of the intervention at its position.
        trunk_path: The trunk slots of the tokens that have been scheduled so far. `branch_path` is equally long.
    """

    def __init__(self, episode_id: int, request: GenerationRequest, intervention_id: int) -> None:
        self.episode_id = episode_id
        self.request = request
        self.intervention_id = intervention_id
        self.tokens = list(request.tokens)
        self.branch_labels = [self._compute_label(position, token) for position, token in enumerate(self.tokens)]
        self.trunk_path = array("i")
        self.branch_path = array("i")

    @property
    def unscheduled_count(self) -> int:
        return len(self.tokens) - len(self.branch_path)

    def append_token(self, token: int) -> None:
        self.branch_labels.append(self._compute_label(len(self.tokens), token))
        self.tokens.append(token)

    def _compute_label(self, position: int, token: int) -> int:
        return token | self.intervention_id << TOKEN_BITS if position in self.request.steered_positions else token


class ScheduledSequence(NamedTuple):
    """A sequence in a pass, with the number of slots at the end of each path that the pass must compute."""

    state: SequenceState
    new_trunk_count: int
    new_branch_count: int


class TokenBatch:
    """The packed tokens that the trunk or the branch computes in one pass: the last `new_counts` of each path.

    Attributes:
        path_slots: All paths, concatenated. `path_starts` and `path_lengths` locate each.
        token_indices: The index in `path_slots` of each packed token.
    """

    def __init__(self, paths: Sequence["array[int]"], labels: Sequence[list[int]], new_counts: Sequence[int]) -> None:
        self.path_slots = concatenate_paths(paths)
        self.path_lengths = np.array([len(path) for path in paths])
        self.path_starts = self.path_lengths.cumsum() - self.path_lengths
        self.new_counts = np.array(new_counts)
        self.positions = concatenate_ranges(self.path_lengths - self.new_counts, self.new_counts)
        self.token_indices = self.path_starts.repeat(self.new_counts) + self.positions
        self.slots = self.path_slots[self.token_indices].astype(np.int64)
        new_labels = (
            path_labels[len(path) - count : len(path)]
            for path, path_labels, count in zip(paths, labels, new_counts, strict=True)
        )
        packed_labels = np.fromiter(chain.from_iterable(new_labels), np.int64)
        self.intervention_ids, self.token_ids = np.divmod(packed_labels, 1 << TOKEN_BITS)


def concatenate_paths(paths: Sequence["array[int]"]) -> np.ndarray:
    return np.frombuffer(bytearray().join(paths), np.intc)


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `range(start, start + length)` for each of `starts` and `lengths`, as one array."""
    ranges: np.ndarray = (starts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(lengths.sum())
    return ranges
