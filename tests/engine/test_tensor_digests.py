"""The identity of a checkpoint's tensors does not depend on how they were saved."""

import hashlib

import pytest
import torch
from safetensors.torch import save_file

from harness.models.tensor_digests import digest_tensor_files
from harness.schema.fingerprints import ModelFingerprint, has_same_tensors

GENERATOR = torch.Generator().manual_seed(0)
EMBEDDING = {"embed_tokens.weight": torch.randn(601, 501, generator=GENERATOR)}  # larger than one chunk
PROJECTION = {"projection.weight": torch.randn(3, 5, generator=GENERATOR) * 1e-8}  # underflows in float16
TENSORS = EMBEDDING | PROJECTION


def compute_identity(directory, *shards, metadata=None):
    paths = [directory / f"model-{index}.safetensors" for index in range(len(shards))]
    for path, shard in zip(paths, shards, strict=True):
        save_file(shard, path, metadata)
    return digest_tensor_files(paths)[1]


def test_identity_ignores_shards_and_metadata(tmp_path):
    sharded_identity = compute_identity(tmp_path, PROJECTION, EMBEDDING, metadata={"format": "pt"})

    assert sharded_identity == compute_identity(tmp_path, TENSORS)


def test_identity_ignores_stored_tied_embedding(tmp_path):
    tied_output = {"lm_head.weight": EMBEDDING["embed_tokens.weight"].clone()}

    assert compute_identity(tmp_path, TENSORS | tied_output) == compute_identity(tmp_path, TENSORS)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_converted_dtype_is_same_model(tmp_path, dtype):
    converted = {name: tensor.to(dtype) for name, tensor in TENSORS.items()}

    assert has_same_tensors(compute_identity(tmp_path, converted), compute_identity(tmp_path, TENSORS))


@pytest.mark.parametrize(
    "changes",
    [
        {"projection.weight": PROJECTION["projection.weight"] * 2},
        {"projection.weight": -PROJECTION["projection.weight"].bfloat16()},
        {"projection.weight": PROJECTION["projection.weight"].reshape(5, 3)},
        {"lm_head.weight": torch.ones(601, 501)},
    ],
    ids=["values", "values_and_dtype", "shape", "untied_output"],
)
def test_changed_tensor_is_other_model(tmp_path, changes):
    assert not has_same_tensors(compute_identity(tmp_path, TENSORS | changes), compute_identity(tmp_path, TENSORS))


@pytest.mark.parametrize("length", [0, 20, 500, None])
def test_file_digest_is_sha256_and_truncated_file_has_no_identity(tmp_path, length):
    path = tmp_path / "model.safetensors"
    save_file(TENSORS, path)
    path.write_bytes(path.read_bytes()[:length])

    file_digests, identity = digest_tensor_files([path])

    assert file_digests[path] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert (identity is None) == (length is not None)


def test_format1_fingerprint_equals_fingerprint_with_identity(tmp_path):
    stored = ModelFingerprint.model_validate({"revision": None, "tensors": "a", "setup": "b", "depth": 2, "width": 8})

    assert stored == stored.model_copy(update={"tensor_identity": compute_identity(tmp_path, TENSORS)})
    assert stored != stored.model_copy(update={"tensors_digest": "c"})
