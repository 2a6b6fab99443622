"""Identify the format and digest of a user-supplied vector. `vector_files` reads its values."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness._utils.hashing import compute_digest
from harness.datasets.files import check_file_size, compute_file_digest, open_data_file, read_file_bytes
from harness.directions.arrays import convert_to_float64, select_row
from harness.errors import VerdictsError
from harness.spec import Vector

MATRIX_SUFFIXES = (".safetensors", ".npz", ".npy", ".pt", ".pth")

# A file, in-memory vectors keyed by the block that they enter, or one in-memory vector for every layer.
VectorSource = Path | dict[int, list[float]] | NDArray[np.float64]


def resolve_vector(vector: Vector, base_directory: Path) -> tuple[Vector, VectorSource]:
    """Return `vector` in the form that a seal stores, and the source of its values.

    Args:
        base_directory: The directory that a path in `vector.source` is relative to.
    """
    if isinstance(vector.source, str | os.PathLike):
        path = base_directory / vector.source
        if vector.row is None:  # the whole file is read
            with open_data_file(path):
                check_file_size(path.name, path.stat().st_size)
        fields = _detect_format(path) if vector.row is None else _get_matrix_format(path)
        return vector.replace(source=None, sha256=compute_file_digest(path), **fields), path
    if hasattr(vector.source, "shape") or isinstance(vector.source, list | tuple):
        values = _convert_array(vector.source, vector.row)
        return vector.replace(source=None, format="array", sha256=compute_digest(repr(values.tolist()))), values
    if vector.row is not None:
        raise VerdictsError(f"Vector.row is valid only with a matrix or its file, got {type(vector.source).__name__}.")
    values_by_layer = _convert_steering_vector(vector.source)
    digest = compute_digest(repr(values_by_layer))
    return vector.replace(source=None, format="steering-vectors", sha256=digest), values_by_layer


def _get_matrix_format(path: Path) -> dict[str, Any]:
    if path.suffix.lower() not in MATRIX_SUFFIXES:
        raise VerdictsError(f"Vector.row needs a file that ends in {', '.join(MATRIX_SUFFIXES)}, got {path.name}.")
    return {"format": "matrix"}


def _convert_array(array: Any, row: int | None) -> NDArray[np.float64]:
    """Return `array`, or its `row`, as one vector. Dimensions of size 1 are dropped."""
    try:
        array = array if hasattr(array, "shape") else np.array(array)
        values = convert_to_float64(array if row is None else select_row(array, row, "Vector.source")).squeeze()
    except (TypeError, ValueError) as error:
        raise VerdictsError(f"Vector.source must hold real numbers: {error}") from None
    if values.ndim != 1:
        raise VerdictsError(f"Vector.source has shape {values.shape}. Pass one vector, or select one with row=.")
    return values


def _detect_format(path: Path) -> dict[str, Any]:
    """Return the `Vector` fields that the name of `path` implies: `format`, and `only` for a single-layer file."""
    suffix = path.suffix.lower()
    if suffix in (".gguf", ".safetensors"):
        return {"format": suffix.removeprefix(".")}
    if suffix == ".npy":
        return {"format": "numpy"}
    if suffix != ".pt":
        advice = " Select a row of its matrix with row=." if suffix in MATRIX_SUFFIXES else ""
        raise VerdictsError(f"Vector: {path.name} is not a .pt, .npy, .gguf or .safetensors file.{advice}")
    if name_match := re.match(r"vec_layer_(\d+)_", path.name):
        return {"format": "caa", "only": int(name_match[1]) + 1}
    if path.name == "direction.pt":
        return {"format": "refusal_direction", "only": _read_metadata_layer(path.with_name("direction_metadata.json"))}
    return {"format": "persona_vectors"}


def _read_metadata_layer(metadata_path: Path) -> int:
    try:
        return int(json.loads(read_file_bytes(metadata_path))["layer"])
    except (ValueError, KeyError, TypeError):
        raise VerdictsError(
            f'Vector: {metadata_path} must specify the layer of the direction, for example {{"layer": 14}}.'
        ) from None


def _convert_steering_vector(steering_vector: Any) -> dict[int, list[float]]:
    """Return the values of `steering_vector` by layer. Its key N is the output of block N, which is layer N + 1."""
    activations = getattr(steering_vector, "layer_activations", None)
    layer_type = getattr(steering_vector, "layer_type", "decoder_block")
    if not activations or min(activations) < 0 or layer_type != "decoder_block":
        raise VerdictsError(
            'Vector.source must be a file path, an array, or a SteeringVector with layer_type="decoder_block" and '
            "layers >= 0."
        )
    return {block_index + 1: activations[block_index].flatten().tolist() for block_index in sorted(activations)}
