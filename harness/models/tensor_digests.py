"""Digest safetensors files, both as files and by their tensors, in one pass and without torch."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness._utils.hashing import compute_digest
from harness.schema.fingerprints import TensorIdentity

CHUNK_BYTES = 1 << 20  # a multiple of 8 elements of every dtype, so that a chunk's sign bits fill whole bytes
HEADER_LENGTH_BYTES = 8
MAX_HEADER_BYTES = 100_000_000  # the limit of the safetensors format
FLOAT_BYTES_BY_DTYPE = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}
OUTPUT_EMBEDDING_SUFFIX = "lm_head.weight"

ReadFunction = Callable[[int], bytes]


class TensorDigest(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    bytes_digest: str
    sign_digest: str


def digest_tensor_files(paths: Sequence[Path]) -> tuple[dict[Path, str], TensorIdentity | None]:
    """Return the SHA-256 of each of `paths`, and the identity of their tensors, or None if a file is malformed."""
    results = {path: _digest_file(path) for path in paths}
    file_digests = {path: file_digest for path, (file_digest, _) in results.items()}
    if not all(tensors for _, tensors in results.values()):
        return file_digests, None
    return file_digests, _build_identity({tensor for _, tensors in results.values() for tensor in tensors})


def _build_identity(all_tensors: set[TensorDigest]) -> TensorIdentity:
    # A tied output embedding is a copy of the input embedding, which a checkpoint may or may not store.
    outputs = {tensor for tensor in all_tensors if tensor.name.endswith(OUTPUT_EMBEDDING_SUFFIX)}
    other_digests = {tensor.bytes_digest for tensor in all_tensors - outputs}
    tensors = sorted(all_tensors - {tensor for tensor in outputs if tensor.bytes_digest in other_digests})
    return TensorIdentity(
        content_digest=compute_digest([[item.name, item.dtype, item.shape, item.bytes_digest] for item in tensors]),
        sign_digest=compute_digest([[item.name, item.shape, item.sign_digest] for item in tensors]),
        dtype_digest=compute_digest([item.dtype for item in tensors]),
    )


def _digest_file(path: Path) -> tuple[str, list[TensorDigest]]:
    """Return the SHA-256 of the file at `path`, and its tensors. A malformed file has none; loading it reports why."""
    file_hash = hashlib.sha256()
    with path.open("rb") as file:

        def read_bytes(count: int) -> bytes:
            data = file.read(count)
            file_hash.update(data)
            return data

        try:
            tensors = _digest_tensors(read_bytes)
        except (ValueError, TypeError, LookupError, AttributeError):
            tensors = []
        while read_bytes(CHUNK_BYTES):
            pass
    return file_hash.hexdigest(), tensors


def _digest_tensors(read_bytes: ReadFunction) -> list[TensorDigest]:
    """Read a safetensors stream, whose format requires that the tensors follow the header without gaps."""
    header_length = int.from_bytes(read_bytes(HEADER_LENGTH_BYTES), "little")
    if header_length > MAX_HEADER_BYTES:
        raise ValueError(f"header_length is {header_length}")
    header = json.loads(read_bytes(header_length))
    header.pop("__metadata__", None)
    tensors = []
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, end = entry["data_offsets"]
        digests = _digest_values(read_bytes, end - start, entry["dtype"])
        tensors.append(TensorDigest(name, entry["dtype"], tuple(entry["shape"]), *digests))
    return tensors


def _digest_values(read_bytes: ReadFunction, byte_count: int, dtype: str) -> tuple[str, str]:
    """Return the digests of the next `byte_count` bytes and of their sign bits. Only float dtypes have the second."""
    bytes_hash, sign_hash = hashlib.sha256(), hashlib.sha256()
    element_bytes = FLOAT_BYTES_BY_DTYPE.get(dtype)
    for offset in range(0, byte_count, CHUNK_BYTES):
        if not (chunk := read_bytes(min(CHUNK_BYTES, byte_count - offset))):
            raise ValueError("the file is truncated")
        bytes_hash.update(chunk)
        if element_bytes:
            sign_hash.update(np.packbits(np.frombuffer(chunk, f"<i{element_bytes}") < 0).tobytes())
    return bytes_hash.hexdigest(), (sign_hash if element_bytes else bytes_hash).hexdigest()
