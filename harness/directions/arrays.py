"""Operations on a user's array or tensor. This module does not import torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import VerdictsError


def select_row(matrix: Any, row: int, source_name: str) -> Any:
    check_row(tuple(matrix.shape), row, source_name)
    return matrix[row]


def convert_to_float64(values: Any) -> NDArray[np.float64]:
    """Copy an array, or a tensor of any dtype on any device. Raise `TypeError` unless its values are real."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values  # NumPy has no bfloat16
    return np.asarray(values).astype(np.float64, casting="same_kind")


def check_row(shape: tuple[int, ...], row: int, source_name: str) -> None:
    if len(shape) != 2:
        raise VerdictsError(f"Vector.row selects from a matrix, but {source_name} has shape {shape}. Omit row.")
    if row >= shape[0]:
        raise VerdictsError(f"Vector.row: {row} is out of range. {source_name} has rows 0 to {shape[0] - 1}.")
