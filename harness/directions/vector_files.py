"""Read and write vector files. Each format's layers are renumbered so that layer L enters zero-based block L."""

import pickle
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.datasets.files import check_file_size
from harness.directions.arrays import convert_to_float64
from harness.directions.matrix_rows import read_matrix_row
from harness.directions.vector_source import VectorSource
from harness.errors import VerdictsError
from harness.spec import Vector

FloatArray = NDArray[np.float64]

GGUF_LAYER_OFFSET = 1  # the tensor direction.N is added to the output of block N
MIN_GGUF_LAYER = 2  # the format has no direction.0
ROW_ADVICE = "If it is a sparse autoencoder, select a feature with Vector(row=)."


def load_unit_vectors(
    vector: Vector, source: VectorSource, layers: Iterable[int], hidden_size: int | None
) -> dict[int, FloatArray]:
    """Return the unit vector to steer with at each of `layers`.

    Args:
        vector: The resolved spec. If `vector.layer` is set, that layer's vector is used at all of `layers`.
        source: The file, or the in-memory values.
        hidden_size: The model's hidden size, or None to accept any length.
    """
    source_name = source.name if isinstance(source, Path) else "Vector.source"
    content = _read_vector_file(vector, source) if isinstance(source, Path) else source
    unit_vectors = {}
    for layer in layers:
        source_layer = layer if vector.layer is None else vector.layer
        values_by_layer = content if isinstance(content, Mapping) else {source_layer: content}
        if source_layer not in values_by_layer:
            raise VerdictsError(
                f"{source_name} has no vector for layer {source_layer}. In the numbering of Study.layer, it has "
                f"{sorted(values_by_layer)}. Steer at one of those layers, or select one with Vector(layer=)."
            )
        values = np.asarray(values_by_layer[source_layer], dtype=np.float64)
        if values.shape != (hidden_size or values.size,):
            raise VerdictsError(
                f"{source_name} has vectors of shape {values.shape}, but the model's hidden size is {hidden_size}."
            )
        norm = np.linalg.norm(values)
        if norm == 0 or not np.isfinite(norm):
            raise VerdictsError(
                f"{source_name} is zero or not finite at layer {source_layer}, so it has no direction. "
                "Extract it again."
            )
        unit_vectors[layer] = values / norm
    return unit_vectors


def _read_vector_file(vector: Vector, path: Path) -> Mapping[int, Any] | FloatArray:
    """Return the vectors in `path` by layer, or its only vector if the format does not specify a layer."""
    try:
        if vector.row is not None:
            return read_matrix_row(path, vector.row)
        if vector.format == "gguf":
            return _read_gguf(path)
        if vector.format == "safetensors":
            return _read_safetensors(path)
        values = _read_numpy_array(path) if vector.format == "numpy" else _read_torch_tensor(path)
    except VerdictsError:
        raise
    except pickle.UnpicklingError:
        raise VerdictsError(
            f"{path.name} is not a plain tensor, and loading it could run code. Save only the tensor."
        ) from None
    except Exception as error:  # each library raises its own exception types
        raise VerdictsError(f"{path.name} cannot be read as a {vector.format} file: {error}") from None
    if vector.only is not None:
        return {vector.only: values}
    if values.squeeze().ndim == 1:
        return values.squeeze()
    if values.ndim != 2 or vector.format == "numpy":
        raise VerdictsError(f"{path.name} has shape {values.shape}. Save one vector, or select one with Vector(row=).")
    return dict(enumerate(values[:-1]))  # the last row is the output of the final norm


def _read_gguf(path: Path) -> dict[int, Any]:
    from gguf import GGUFReader, dequantize

    tensors = _index_by_layer({t.name: t for t in GGUFReader(path).tensors}, "direction", GGUF_LAYER_OFFSET)
    _check_value_count(path, sum(int(tensor.n_elements) for tensor in tensors.values()))
    # The data of a type that NumPy lacks, such as BF16, is raw bytes.
    return {
        layer: dequantize(tensor.data, tensor.tensor_type) if tensor.data.dtype == np.uint8 else np.array(tensor.data)
        for layer, tensor in tensors.items()
    }


def _read_safetensors(path: Path) -> dict[int, Any]:
    from safetensors.torch import load_file

    tensors = _index_by_layer(load_file(path), "layer", layer_offset=0)
    _check_value_count(path, sum(tensor.numel() for tensor in tensors.values()))
    return {layer: tensor.double().numpy() for layer, tensor in tensors.items()}


def _read_numpy_array(path: Path) -> FloatArray:
    array = np.load(path, mmap_mode="r")
    _check_value_count(path, array.size)
    return convert_to_float64(array)


def _read_torch_tensor(path: Path) -> FloatArray:
    import torch

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_file_size(f"{path.name}, once decompressed,", sum(entry.file_size for entry in archive.infolist()))
    tensor = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(tensor, torch.Tensor):
        raise ValueError(f"it holds a {type(tensor).__name__}, not a tensor. {ROW_ADVICE}")
    _check_value_count(path, tensor.numel())  # a view can have more values than its storage
    return convert_to_float64(tensor)


def _check_value_count(path: Path, value_count: int) -> None:
    check_file_size(f"{path.name}, as float64,", value_count * np.dtype(np.float64).itemsize)


def _index_by_layer(tensors: Mapping[str, Any], name_prefix: str, layer_offset: int) -> dict[int, Any]:
    """Return the `tensors` named `name_prefix`.N, keyed by N + `layer_offset`."""
    tensors_by_layer = {}
    for name, tensor in tensors.items():
        if name_match := re.fullmatch(rf"{name_prefix}\.(\d+)", name):
            tensors_by_layer[int(name_match[1]) + layer_offset] = tensor
    if not tensors_by_layer:
        raise ValueError(f"it has no tensor named {name_prefix}.N. {ROW_ADVICE}")
    return tensors_by_layer


def write_vector_file(path: Path, values_by_layer: Mapping[int, FloatArray], model_hint: str) -> None:
    """Write `values_by_layer` in the format that the suffix of `path` selects.

    Args:
        model_hint: The model's id, which is stored as metadata.
    """
    tensors = {layer: values.astype(np.float32) for layer, values in values_by_layer.items()}
    if path.suffix == ".safetensors":
        _write_safetensors(path, tensors, model_hint)
    elif path.suffix == ".gguf" and min(tensors) >= MIN_GGUF_LAYER:
        _write_gguf(path, tensors, model_hint)
    else:
        raise VerdictsError(
            f"Cannot export layer {min(tensors)} to {path.name}. "
            f"Export to a .safetensors file, or to a .gguf file if layer >= {MIN_GGUF_LAYER}."
        )


def _write_safetensors(path: Path, tensors: Mapping[int, NDArray[np.float32]], model_hint: str) -> None:
    from safetensors.numpy import save_file

    metadata = {"model": model_hint, "layer": "the stream entering this block, from 0"}
    save_file({f"layer.{layer}": tensor for layer, tensor in tensors.items()}, path, metadata)


def _write_gguf(path: Path, tensors: Mapping[int, NDArray[np.float32]], model_hint: str) -> None:
    from gguf import GGUFWriter

    writer = GGUFWriter(path, "controlvector")
    writer.add_string("controlvector.model_hint", model_hint)
    writer.add_uint32("controlvector.layer_count", len(tensors))
    for layer, tensor in tensors.items():
        writer.add_tensor(f"direction.{layer - GGUF_LAYER_OFFSET}", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
