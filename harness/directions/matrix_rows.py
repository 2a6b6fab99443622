"""Read one row of a matrix, such as a sparse autoencoder's decoder, without loading the file into memory."""

import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from harness.datasets.files import check_file_size
from harness.directions.arrays import check_row, convert_to_float64, select_row
from harness.errors import VerdictsError

# The decoder's name in SAELens, sparsify and Gemma Scope, where its shape is [features, hidden_size].
DECODER_NAMES = ("W_dec", "w_dec")
# The weight of a torch.nn.Linear has the shape [hidden_size, features].
TRANSPOSED_DECODER_NAMES = ("decoder.weight", "decoder_linear.weight")


def read_matrix_row(path: Path, row: int) -> NDArray[np.float64]:
    """Return `row` of the matrix in `path`. In a file of several tensors, it is a feature of the decoder."""
    match path.suffix.lower():
        case ".npy":
            values = select_row(np.load(path, mmap_mode="r"), row, path.name)
        case ".npz":
            values = _read_npz_row(path, row)
        case ".safetensors":
            values = _read_safetensors_row(path, row)
        case _:
            values = _read_torch_row(path, row)
    check_file_size(f"A row of {path.name}, as float64,", len(values) * np.dtype(np.float64).itemsize)
    return convert_to_float64(values)


def _select_decoder_name(names: Collection[str], source_name: str) -> str:
    known_names = (*DECODER_NAMES, *TRANSPOSED_DECODER_NAMES)
    candidates = [name for name in known_names if name in names] or list(names)
    if len(candidates) != 1:
        raise VerdictsError(
            f"Vector.row needs exactly one of {', '.join(known_names)}, but {source_name} has {sorted(names)!r:.200}. "
            "Load the decoder yourself, and save its row as a .npy file."
        )
    return candidates[0]


def _read_safetensors_row(path: Path, row: int) -> Any:
    from safetensors import safe_open

    with safe_open(path, framework="pt") as file:
        name = _select_decoder_name(file.keys(), path.name)
        return _select_feature(name, file.get_tensor(name), row, path.name)  # the tensor is memory-mapped


def _read_torch_row(path: Path, row: int) -> Any:
    import torch

    content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if not isinstance(content, dict):
        return select_row(content, row, path.name)
    name = _select_decoder_name(content, path.name)
    return _select_feature(name, content[name], row, path.name)


def _select_feature(name: str, decoder: Any, row: int, source_name: str) -> Any:
    return select_row(decoder.T if name in TRANSPOSED_DECODER_NAMES else decoder, row, source_name)


def _read_npz_row(path: Path, row: int) -> Any:
    """NumPy cannot map a member of an archive, so the member is read as a stream."""
    with zipfile.ZipFile(path) as archive:
        name = _select_decoder_name([name.removesuffix(".npy") for name in archive.namelist()], path.name)
        with archive.open(f"{name}.npy") as file:
            npy_format.read_magic(file)
            shape, is_column_major, dtype = npy_format.read_array_header_1_0(file)
            if name in TRANSPOSED_DECODER_NAMES:
                shape, is_column_major = shape[::-1], not is_column_major
            check_row(shape, row, path.name)
            row_count, column_count = shape
            check_file_size(f"A row of {path.name}", max(shape) * dtype.itemsize)
            if is_column_major:
                columns = (np.frombuffer(file.read(row_count * dtype.itemsize), dtype) for _ in range(column_count))
                return np.array([column[row] for column in columns])
            file.seek(file.tell() + row * column_count * dtype.itemsize)
            return np.frombuffer(file.read(column_count * dtype.itemsize), dtype)
