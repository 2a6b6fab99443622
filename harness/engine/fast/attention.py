"""Attention over cached keys and values with torch's kernels, on any device.

Tiles of similar shape are gathered into padded batches. The results for a token's shared prefix and for its remaining
keys are merged by their log-sum-exp, which equals one softmax over both.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.engine.fast.kernels import compute_attention, create_mask
from harness.engine.fast.patching import AttentionOptions
from harness.engine.fast.sequence import TokenBatch
from harness.engine.fast.slot_storage import SlotStorage
from harness.engine.fast.tiling import Tiles, create_tiles
from harness.engine.intervention_hooks import DeviceArrayCache

MAX_TILE_QUERIES = 256


class BucketLimits(NamedTuple):
    """Limits on one call of the kernel.

    Attributes:
        key_alignment: Key counts are padded to a multiple of this. CUDA's kernel requires it of a mask's rows.
        max_key_count: The number of keys gathered at once. On a CPU they should stay in its cache.
        max_padding_ratio: The largest ratio between two tiles' query counts, or key counts.
    """

    key_alignment: int
    max_key_count: int
    max_padding_ratio: float


CPU_LIMITS = BucketLimits(key_alignment=8, max_key_count=2048, max_padding_ratio=1.3)
ACCELERATOR_LIMITS = BucketLimits(key_alignment=16, max_key_count=32768, max_padding_ratio=2)


class Bucket:
    """The tiles at `indices`, padded to one shape by repeating each tile's last query and key.

    Attributes:
        tokens: The packed token of each query, with shape [tiles, queries]. `is_query` is false at padding.
    """

    def __init__(self, batch: TokenBatch, tiles: Tiles, indices: np.ndarray, key_alignment: int) -> None:
        query_counts, key_starts, key_stops = (
            column[indices, None] for column in (tiles.query_counts, tiles.key_starts, tiles.key_stops)
        )
        query_offsets = np.arange(query_counts.max())
        self.tokens = tiles.queries[tiles.query_starts[indices, None] + np.minimum(query_offsets, query_counts - 1)]
        self.is_query = query_offsets < query_counts
        key_count = -(-(key_stops - key_starts).max() // key_alignment) * key_alignment
        key_positions = key_starts + np.arange(key_count)
        key_slots = batch.path_slots[tiles.path_starts[indices, None] + np.minimum(key_positions, key_stops - 1)]
        self._key_slots = DeviceArrayCache(key_slots.ravel())
        self._query_positions = batch.positions[self.tokens]
        self._key_positions = np.where(key_positions < key_stops, key_positions, -1)
        self._masks: dict[tuple[object, ...], Tensor] = {}

    def attend(self, queries: Tensor, storage: SlotStorage, options: AttentionOptions) -> tuple[Tensor, Tensor]:
        """Return the output and log-sum-exp of `queries`, this bucket's part of a `RowLayout`, in the same layout."""
        tile_count, (_, group_size, head_size) = len(self.tokens), queries.shape
        mask_key = options.sliding_window, group_size, queries.device
        if mask_key not in self._masks:
            query_positions = self._query_positions.repeat(group_size, axis=1)
            self._masks[mask_key] = create_mask(query_positions, self._key_positions, options.sliding_window, queries)
        keys, values = storage.read_rows(self._key_slots).unflatten(0, (tile_count, -1)).permute(2, 0, 3, 1, 4)
        # The heads that share a key head are passed as further queries, so that no key is repeated.
        queries = queries.view(tile_count, keys.shape[1], -1, head_size)
        output, logsumexp = compute_attention(queries, keys, values, self._masks[mask_key], options)
        return output.reshape(-1, group_size, head_size), logsumexp.reshape(-1, group_size, 1)


class RowLayout(NamedTuple):
    """The order in which buckets read queries: by bucket, tile, key head and query. A row is one group of heads.

    Attributes:
        source_rows: For each row, its index among the packed tokens' rows.
        bucket_sizes: The number of rows of each bucket.
        result_rows: For each packed row, the row of its own tile and that of its shared tile, with shape [2, rows].
            Both are the former if the token has no shared prefix.
    """

    source_rows: DeviceArrayCache
    bucket_sizes: list[int]
    result_rows: DeviceArrayCache


class TiledAttention:
    """The attention of the tokens in `batch`, whose keys and values are in `storages` by layer."""

    def __init__(self, batch: TokenBatch, storages: Mapping[int, SlotStorage], device: torch.device) -> None:
        self._storages = storages
        self._slots = DeviceArrayCache(batch.slots)
        limits = CPU_LIMITS if device.type == "cpu" else ACCELERATOR_LIMITS
        shared_buckets, self._own_buckets = (
            [Bucket(batch, tiles, indices, limits.key_alignment) for indices in _group_tiles(tiles, limits)]
            for tiles in create_tiles(batch, limits.key_alignment, MAX_TILE_QUERIES, MAX_TILE_QUERIES)
        )
        self._buckets = self._own_buckets + shared_buckets
        self._layouts_by_key_head_count: dict[int, RowLayout] = {}

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, options: AttentionOptions) -> Tensor:
        storage, device = self._storages[layer], queries.device
        storage.write_rows(self._slots, torch.stack([keys, values], dim=1))
        token_count, key_head_count, head_size = keys.shape
        if key_head_count not in self._layouts_by_key_head_count:
            self._layouts_by_key_head_count[key_head_count] = self._create_layout(key_head_count)
        layout = self._layouts_by_key_head_count[key_head_count]

        rows = queries.reshape(token_count * key_head_count, -1, head_size)
        parts = rows.index_select(0, layout.source_rows.to_device(device)).split(layout.bucket_sizes)
        results = [bucket.attend(part, storage, options) for bucket, part in zip(self._buckets, parts, strict=True)]
        outputs, logsumexps = (torch.cat(tensors) for tensors in zip(*results, strict=True))
        own_rows, shared_rows = layout.result_rows.to_device(device)
        shared_weights = (logsumexps.index_select(0, shared_rows) - logsumexps.index_select(0, own_rows)).sigmoid_()
        own_outputs, shared_outputs = outputs.index_select(0, own_rows), outputs.index_select(0, shared_rows)
        return own_outputs.lerp_(shared_outputs, shared_weights.to(outputs.dtype)).view(queries.shape)

    def _create_layout(self, key_head_count: int) -> RowLayout:
        source_rows = []
        result_rows = np.empty((2, len(self._slots.array) * key_head_count), np.int64)
        first_row = 0
        for index, bucket in enumerate(self._buckets):
            rows = (bucket.tokens[:, None] * key_head_count + np.arange(key_head_count)[:, None]).ravel()
            query_rows = np.flatnonzero(bucket.is_query.repeat(key_head_count, axis=0))
            kinds = slice(0 if index < len(self._own_buckets) else 1, None)
            result_rows[kinds, rows[query_rows]] = first_row + query_rows
            source_rows.append(rows)
            first_row += len(rows)
        bucket_sizes = [len(rows) for rows in source_rows]
        return RowLayout(DeviceArrayCache(np.concatenate(source_rows)), bucket_sizes, DeviceArrayCache(result_rows))


def _group_tiles(tiles: Tiles, limits: BucketLimits) -> Iterator[np.ndarray]:
    """Yield the indices of the tiles in each bucket."""
    key_counts = np.maximum(tiles.key_stops - tiles.key_starts, limits.key_alignment)
    query_classes = np.ceil(np.log(tiles.query_counts) / np.log(limits.max_padding_ratio))
    for query_class in np.unique(query_classes):
        indices = np.flatnonzero(query_classes == query_class)
        indices = indices[np.argsort(-key_counts[indices], kind="stable")]
        while len(indices):
            largest_count = key_counts[indices[0]]
            candidates = indices[: max(1, limits.max_key_count // largest_count)]
            size = np.count_nonzero(key_counts[candidates] * limits.max_padding_ratio >= largest_count)
            yield indices[:size]
            indices = indices[size:]
