"""Fingerprints that identify a model and a direction."""

import math
from collections.abc import Sequence
from typing import Annotated

from harness.schema.base import StoredModel, json_key

MAX_DIRECTION_DISTANCE = 0.15


class TensorIdentity(StoredModel):
    """Digests of a model's tensors that do not depend on shards, order, metadata or a stored tied embedding.

    Attributes:
        content_digest: Covers the tensors' names, dtypes, shapes and bytes.
        sign_digest: Covers their names, shapes and sign bits, which a conversion between float dtypes preserves.
        dtype_digest: Covers their dtypes.
    """

    content_digest: Annotated[str, json_key("content")]
    sign_digest: Annotated[str, json_key("signs")]
    dtype_digest: Annotated[str, json_key("dtypes")]


class ModelFingerprint(StoredModel):
    """What a model id resolved to.

    Attributes:
        tensors_digest: Covers the weight files.
        config_digest: Covers the config, the tokenizer and the chat template.
        tensor_identity: None in format 1. The weight files determine it, so equality ignores it.
    """

    revision: Annotated[str | None, json_key("revision")]
    tensors_digest: Annotated[str, json_key("tensors")]
    config_digest: Annotated[str, json_key("setup")]
    layer_count: Annotated[int, json_key("depth")]
    hidden_size: Annotated[int, json_key("width")]
    tensor_identity: Annotated[TensorIdentity | None, json_key("tensor_identity")] = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelFingerprint) and self._get_compared_values() == other._get_compared_values()

    def __hash__(self) -> int:
        return hash(self._get_compared_values())

    def _get_compared_values(self) -> tuple[object, ...]:
        return tuple(value for name, value in self if name != "tensor_identity")


def has_same_tensors(first: TensorIdentity | None, second: TensorIdentity | None) -> bool:
    """Return whether `first` and `second` are known to be the same weights, possibly in different dtypes."""
    if first is None or second is None:
        return False
    if first.dtype_digest == second.dtype_digest:
        return first.content_digest == second.content_digest
    return first.sign_digest == second.sign_digest


def is_same_direction(first: Sequence[float], second: Sequence[float]) -> bool:
    """Return whether the projection fingerprints `first` and `second` come from the same direction, up to rounding.

    The projections are on unit-variance probes, so their root-mean-square distance approximates the distance between
    the unit vectors.
    """
    return len(first) == len(second) and math.dist(first, second) <= MAX_DIRECTION_DISTANCE * math.sqrt(len(first))
