"""Vectors from arrays, one-dimensional files and rows of a sparse autoencoder's decoder."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from harness import Vector
from harness.datasets import files
from harness.directions.vector_files import load_unit_vectors
from harness.directions.vector_source import resolve_vector
from harness.errors import VerdictsError

HIDDEN_SIZE = 8
ROW = 5
DECODER = torch.randn(40, HIDDEN_SIZE, generator=torch.Generator().manual_seed(0)).bfloat16().float()
EXPECTED = (DECODER[ROW] / DECODER[ROW].norm()).numpy()
ENCODER = torch.ones(HIDDEN_SIZE, 40)
MATRIX_WRITERS = {
    "decoder.npy": lambda path: np.save(path, DECODER.numpy()),
    "decoder.pt": lambda path: torch.save(torch.nn.Parameter(DECODER), path),
    "sae_weights.safetensors": lambda path: save_file({"W_dec": DECODER.bfloat16(), "W_enc": ENCODER}, path),
    "linear.safetensors": lambda path: save_file({"decoder.weight": DECODER.T.contiguous(), "b": ENCODER}, path),
    "params.npz": lambda path: np.savez(path, W_enc=ENCODER.numpy(), W_dec=DECODER.numpy()),
    "column_major.npz": lambda path: np.savez_compressed(path, W_dec=np.asfortranarray(DECODER.numpy())),
    "ae.pt": lambda path: torch.save({"encoder.weight": ENCODER.T, "decoder.weight": DECODER.T}, path),
}


def load_unit_vector(directory, vector):
    return load_unit_vectors(*resolve_vector(vector, directory), [3], HIDDEN_SIZE)[3]


@pytest.mark.parametrize(
    "vector",
    [
        Vector(DECODER[ROW]),
        Vector(DECODER[ROW].bfloat16().requires_grad_(), layer=15),
        Vector(DECODER[ROW].numpy()[None]),
        Vector(DECODER[ROW].tolist()),
        Vector(torch.nn.Parameter(DECODER), layer=15, row=ROW),
    ],
)
def test_array_gives_its_direction(tmp_path, vector):
    np.testing.assert_allclose(load_unit_vector(tmp_path, vector), EXPECTED, atol=1e-6)


def test_array_is_sealed_by_its_values(tmp_path):
    digests = [
        resolve_vector(Vector(each), tmp_path)[0].sha256 for each in (DECODER[0], DECODER[0].numpy(), DECODER[1])
    ]

    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("layer", [None, 15])
def test_one_dimensional_files_give_their_direction(tmp_path, layer):
    np.save(tmp_path / "v.npy", DECODER[ROW].numpy())
    torch.save(DECODER[ROW], tmp_path / "v.pt")

    for file_name in ("v.npy", "v.pt"):
        np.testing.assert_allclose(load_unit_vector(tmp_path, Vector(file_name, layer=layer)), EXPECTED, atol=1e-6)


@pytest.mark.parametrize("file_name", MATRIX_WRITERS)
def test_decoder_row_is_read_from_file_over_size_limit(tmp_path, monkeypatch, file_name):
    MATRIX_WRITERS[file_name](tmp_path / file_name)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 500)

    np.testing.assert_allclose(load_unit_vector(tmp_path, Vector(file_name, row=ROW)), EXPECTED, atol=1e-6)
    with pytest.raises(VerdictsError, match=r"Vector\.row: 40 is out of range.* 0 to 39"):
        load_unit_vector(tmp_path, Vector(file_name, row=40))


@pytest.mark.parametrize("file_name", ["decoder.npy", "sae_weights.safetensors", "params.npz", "ae.pt"])
def test_decoder_without_row_names_that_argument(tmp_path, file_name):
    MATRIX_WRITERS[file_name](tmp_path / file_name)

    with pytest.raises(VerdictsError, match="row="):
        load_unit_vector(tmp_path, Vector(file_name))


@pytest.mark.parametrize(
    ("vector", "expected_message"),
    [
        (Vector(DECODER), "row="),
        (Vector(DECODER[0], row=1), "Omit row"),
        (Vector(DECODER[0].to(torch.complex64)), "real numbers"),
        (Vector(["a", "b"]), "real numbers"),
        (Vector(np.zeros(HIDDEN_SIZE)), "is zero"),
        (Vector(np.ones(3)), "hidden size is 8"),
        (Vector("v.gguf", row=1), r"Vector\.row needs a file"),
    ],
)
def test_invalid_source_is_rejected(tmp_path, vector, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        load_unit_vector(tmp_path, vector)


@pytest.mark.parametrize("row", [None, 0])
@pytest.mark.parametrize("content", [b"", b"\x93NUMPY\x01\x00", b"1 2 3"])
def test_corrupt_file_is_reported_by_name(tmp_path, content, row):
    (tmp_path / "v.npy").write_bytes(content)

    with pytest.raises(VerdictsError, match=r"v\.npy cannot be read"):
        load_unit_vector(tmp_path, Vector("v.npy", row=row))
