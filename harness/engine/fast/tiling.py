"""Division of a pass's attention into tiles, so that a shared prefix is read once for all its queries."""

from typing import NamedTuple

import numpy as np

from harness.engine.fast.sequence import TokenBatch, concatenate_ranges

MIN_SHARING_PATHS = 2  # a separate tile costs about as much as reading the prefix this many times


class Tiles(NamedTuple):
    """Rectangles of queries and keys, with one entry per tile in each array but the first.

    Attributes:
        queries: Indices of packed tokens. A tile has `query_counts` of them, from index `query_starts`.
        path_starts: The start of the tile's path in `TokenBatch.path_slots`.
        key_starts: The position of the tile's first key in that path. `key_stops` is one past its last.
    """

    queries: np.ndarray
    query_starts: np.ndarray
    query_counts: np.ndarray
    path_starts: np.ndarray
    key_starts: np.ndarray
    key_stops: np.ndarray


def create_tiles(
    batch: TokenBatch, alignment: int, max_shared_queries: int, max_own_queries: int
) -> tuple[Tiles, Tiles]:
    """Return the tiles of the shared prefixes, and those of each path's remaining keys.

    Every token is in one tile of the second kind, and in at most one of the first.

    Args:
        alignment: The length of each shared prefix is a multiple of this.
    """
    shared_lengths = _select_shared_lengths(batch, alignment)
    first_tokens = batch.new_counts.cumsum() - batch.new_counts

    paths, starts, counts = _split_ranges(first_tokens, batch.new_counts, max_own_queries)
    key_stops = batch.positions[starts + counts - 1] + 1
    all_tokens = np.arange(len(batch.positions))
    own_tiles = Tiles(all_tokens, starts, counts, batch.path_starts[paths], shared_lengths[paths], key_stops)

    # The last slot of a prefix identifies the prefix.
    paths = np.flatnonzero(shared_lengths)
    last_slots = batch.path_slots[batch.path_starts[paths] + shared_lengths[paths] - 1]
    order = last_slots.argsort(kind="stable")
    paths = paths[order]
    _, group_starts = np.unique(last_slots[order], return_index=True)
    queries = concatenate_ranges(first_tokens[paths], batch.new_counts[paths])
    group_sizes = np.add.reduceat(batch.new_counts[paths], group_starts)
    groups, starts, counts = _split_ranges(group_sizes.cumsum() - group_sizes, group_sizes, max_shared_queries)
    paths = paths[group_starts[groups]]
    shared_tiles = Tiles(queries, starts, counts, batch.path_starts[paths], np.zeros_like(paths), shared_lengths[paths])
    return shared_tiles, own_tiles


def _select_shared_lengths(batch: TokenBatch, alignment: int) -> np.ndarray:
    """Return, for each path, the length of the prefix whose sharing saves the most reads. It precedes the queries."""
    cached_lengths = batch.path_lengths - batch.new_counts
    lengths = np.arange(0, cached_lengths.max() + 1, alignment)
    is_candidate = (lengths > 0) & (lengths <= cached_lengths[:, None])
    last_slots = batch.path_slots[(batch.path_starts[:, None] + lengths - 1)[is_candidate]]
    sharing_counts = np.ones(is_candidate.shape)
    sharing_counts[is_candidate] = np.bincount(last_slots)[last_slots]
    savings = lengths * (1 - MIN_SHARING_PATHS / sharing_counts)
    shared_lengths: np.ndarray = lengths[savings.argmax(axis=1)]
    return shared_lengths


def _split_ranges(
    starts: np.ndarray, lengths: np.ndarray, max_length: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split ranges into parts of at most `max_length`, and return each part's range index, start and length."""
    part_counts = -(-lengths // max_length)
    indices = np.arange(len(starts)).repeat(part_counts)
    offsets = max_length * concatenate_ranges(np.zeros_like(starts), part_counts)
    return indices, starts[indices] + offsets, np.minimum(lengths[indices] - offsets, max_length)
